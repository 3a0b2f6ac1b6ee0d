"""Spreads measured depths over the picture: along surfaces, and not across edges.

What is spread is the log of the measured depth over the network's, so the network gives the shape between measurements.
"""

import cv2
import numpy as np

from edge_depth.compiled import Floats2, compiled, inlined
from edge_depth.resize import size_of

CELL = 6  # pixels
# The standard deviation of the correction's change from one cell to the next: anywhere, and for each unit by which
# their lightness, their colour and their log depth differ.
STEP, LIGHTNESS_STEP, COLOUR_STEP, DEPTH_STEP = 0.025, 0.01, 0.02, 1.0
BREAK = 0.05  # where the correction changes by this much between two cells, their tie is halved
# A value that misses the map by this much has half of its weight. An edge moves with the nearer of its two surfaces,
# so the farther one often measures too near, and seldom too far.
NEARER_MISS, FARTHER_MISS = 0.1, 0.35
ROUNDS = 3


class Surfaces:
    """One picture's cells, each tied to its neighbours as firmly as they look like one surface."""

    def __init__(self, rgb: np.ndarray, log_depth: np.ndarray) -> None:
        self._size = size_of(log_depth)
        self._cells = max(round(self._size[0] / CELL), 2), max(round(self._size[1] / CELL), 2)
        looks = np.dstack([cv2.cvtColor(self._shrink(rgb), cv2.COLOR_RGB2LAB), self._shrink(log_depth)])
        looks *= np.array([LIGHTNESS_STEP, COLOUR_STEP, COLOUR_STEP, DEPTH_STEP], np.float32)
        self._ties = [1 / (STEP**2 + (np.diff(looks, axis=axis) ** 2).sum(axis=2)) for axis in (0, 1)]

    def spread(self, values: np.ndarray, weights: np.ndarray, to_zero: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The most likely smooth map near the values, and its variance. `to_zero` weighs the value 0 at each pixel.

        A cell's weight is the mean of its pixels', in units of 1 / variance.
        """
        kept, (down, across) = weights, self._ties
        for _ in range(ROUNDS - 1):
            mean, _ = _solve(down, across, self._shrink(kept + to_zero), self._shrink(kept * values), False)
            miss = values - cv2.resize(mean, self._size)
            kept = weights / (1 + np.maximum(miss / FARTHER_MISS, miss / -NEARER_MISS) ** 2)
            down, across = (tie / (1 + (np.diff(mean, axis=axis) / BREAK) ** 2) for axis, tie in enumerate(self._ties))
        mean, variance = _solve(down, across, self._shrink(kept + to_zero), self._shrink(kept * values), True)
        return cv2.resize(mean, self._size), cv2.resize(variance, self._size)

    def _shrink(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._cells, interpolation=cv2.INTER_AREA)


@compiled
def _solve(
    down: Floats2, across: Floats2, weights: Floats2, weighted: Floats2, with_variance: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of a Gaussian field on a grid. Taken column by column, its matrix is a band."""
    height, width = weights.shape
    count = height * width
    band = np.zeros((count + height, height + 1))  # each row from the diagonal on; then rows that are left unused
    means = np.zeros(count + height)
    for x in range(width):
        for y in range(height):
            cell = x * height + y
            below, beside = down[y, x] if y + 1 < height else 0.0, across[y, x] if x + 1 < width else 0.0
            band[cell, 0] += below + beside + weights[y, x]
            band[cell + 1, 0] += below
            band[cell + height, 0] += beside
            band[cell, 1] -= below
            band[cell, height] -= beside
            means[cell] = weighted[y, x]
    _eliminate(band, means, count, height)

    mean, variance = np.empty((height, width), np.float32), np.zeros((height, width), np.float32)
    inverse = np.zeros((count + height if with_variance else 0, 2 * height + 1))
    for cell in range(count - 1, -1, -1):
        total = means[cell]
        for step in range(height):
            total -= band[cell, step + 1] * means[cell + step + 1]
        mean[cell % height, cell // height] = means[cell] = total / band[cell, 0]
        if with_variance:
            variance[cell % height, cell // height] = _invert_row(band[cell], inverse[cell:], height)
    return mean, variance


@inlined
def _eliminate(band: np.ndarray, vector: np.ndarray, count: int, reach: int) -> None:
    """Gaussian elimination of a symmetric band, which leaves the upper triangle."""
    for cell in range(count):
        for step in range(1, reach + 1):
            pivots, row, factor = band[cell, step:], band[cell + step], band[cell, step] / band[cell, 0]
            vector[cell + step] -= factor * vector[cell]
            for column in range(len(pivots)):
                row[column] -= factor * pivots[column]


@inlined
def _invert_row(triangle: np.ndarray, inverse: np.ndarray, reach: int) -> float:
    """Takahashi's recurrence: the first row of the inverse's band, from the later rows. Gives its diagonal element.

    A row of `inverse` has its diagonal element in the middle.
    """
    diagonal = 1.0
    for step in range(1, reach + 1):
        later, total = inverse[step, reach - step :], 0.0
        for column in range(reach):
            total -= triangle[column + 1] * later[column + 1]
        inverse[0, reach + step] = inverse[step, reach - step] = total / triangle[0]
        diagonal -= triangle[step] * total / triangle[0]
    inverse[0, reach] = diagonal / triangle[0]
    return diagonal / triangle[0]
