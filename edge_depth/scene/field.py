"""Spreads the errors at a few known places over the picture.

A plane in x, y and log depth takes the overall trend. What it leaves is averaged over the places that are near and
alike in depth and colour, so that an error stays on its own surface. Far from all places, only the plane is left.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.compiled import Floats1, Floats2, compiled
from edge_depth.scene.curve import as_floats
from edge_depth.scene.grid import cell_places

# From log RGB to brightness, red over green and blue over green, each in units of how far an error spreads.
_COLOUR_AXES = np.array([[0.3, 0.6, 0.1], [1, -1, 0], [0, -1, 1]], np.float32) * np.array(
    [[0.9], [1.8], [1.8]], np.float32
)
_PLANE_NOISE = 0.1  # in log depth. It does not fall with more places, since their errors are alike
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 10)


@dataclass(frozen=True)
class Spread:
    """How far errors spread. The values were fitted to measured depth."""

    slopes: tuple[float, float, float]  # the plane's usual slope along x, y and log depth
    reach: tuple[float, float, float]  # of one place, along the same axes
    least_weight: float  # where the places together weigh less, their errors fade out


def features(log_depth: np.ndarray, rgb: np.ndarray | None = None) -> np.ndarray:
    """A column for each cell: x and y as shares of the picture, log depth, and three rows of colour if there is any."""
    rows = [cell_places(*log_depth.shape), log_depth.reshape(1, -1)]
    if rgb is not None:
        height, width = log_depth.shape
        small = cv2.resize(cv2.resize(rgb, (2 * width, 2 * height)), (width, height))  # faster than INTER_AREA
        rows.append(_COLOUR_AXES @ cv2.LUT(small, _LOG_LEVELS).reshape(-1, 3).T)
    return np.concatenate(rows)


def likeness(known: np.ndarray, cells: np.ndarray, spread: Spread, widening: float = 1.0) -> np.ndarray:
    """A row for each known place and a column for each cell: 1 where their features are equal, and falling quickly."""
    reaches = np.array([*spread.reach, 1, 1, 1][: len(known)], np.float32) * widening
    return _likeness(as_floats(known), as_floats(cells), 1 / reaches)


@compiled
def _likeness(known: Floats2, cells: Floats2, scales: Floats1) -> Floats2:
    weights = np.ones((known.shape[1], cells.shape[1]), np.float32)
    for place in range(len(weights)):
        row = weights[place]
        for axis in range(len(scales)):
            centre, scale, values = known[axis, place], scales[axis], cells[axis]
            for cell in range(len(row)):
                row[cell] += ((values[cell] - centre) * scale) ** 2
        for cell in range(len(row)):
            row[cell] = (np.float32(1) / row[cell]) ** 4
    return weights


class Field:
    """A linear map from errors at the known places to errors at the cells. Both are given by their `features`.

    `trust` weighs each place in the local average, and `plane_trust` in the plane.
    """

    def __init__(
        self, known: np.ndarray, cells: np.ndarray, spread: Spread, trust: np.ndarray, plane_trust: np.ndarray
    ) -> None:
        shares = plane_trust / plane_trust.sum()
        self._cells, self._centre = cells[:3], known[:3] @ shares
        self._known = known[:3] - self._centre[:, None]
        weighted = self._known * shares
        self._shares, self._trust = shares, trust
        ridge = np.diag((_PLANE_NOISE / np.array(spread.slopes, np.float32)) ** 2)
        self._slopes = cv2.solve(weighted @ self._known.T + ridge, weighted)[1]
        self._likeness = likeness(known, cells, spread)
        self.support = trust @ self._likeness  # at each cell: about 1 on a known place, and 0 far from all
        self._divisor = self.support + spread.least_weight

    def __call__(self, errors: np.ndarray) -> np.ndarray:
        """Takes one row of errors, or several."""
        mean, slopes = (errors @ self._shares)[..., None], errors @ self._slopes.T
        field = self.average(errors - mean - slopes @ self._known)
        field += slopes @ self._cells
        field += mean - slopes @ self._centre[:, None]
        return field

    def average(self, values: np.ndarray) -> np.ndarray:
        """The local average alone."""
        return (values * self._trust) @ self._likeness / self._divisor
