"""A correction on the coarse grid, and how it is applied to a whole map."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.resize import size_of
from edge_depth.scene.curve import Curve
from edge_depth.scene.grid import Grid

EDGE_SHARE = 0.25
USUAL_INTERVAL = 0.45  # of the bundled networks before any correction, as a share of depth
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Estimate:
    """Corrected depth is the curve of the network's depth, times the gain."""

    curve: Curve
    log_gain: np.ndarray  # float32, on the grid
    interval: np.ndarray  # likewise: half the width of the 90% interval, as a share of depth

    def corrected(self, depth: np.ndarray) -> np.ndarray:
        """The corrected map. The curve takes each pixel's own depth, so edges stay sharp."""
        return self.curve.apply_with_gain(depth, cv2.resize(np.exp(self.log_gain), size_of(depth)))

    def uncertainty(self, corrected: np.ndarray) -> np.ndarray:
        """Half the width of the 90% interval, in metres."""
        return cv2.resize(self.interval, size_of(corrected)) * corrected


def log_depth_by(curve: Curve, grid: Grid) -> np.ndarray:
    """The log of the grid's depth after the curve. A cell without a value gets 0, to keep NaN out of sums."""
    return cv2.patchNaNs(np.log(curve.apply(grid.depth)), 0)


def edge_interval(log_depth: np.ndarray) -> np.ndarray:
    """The part of each cell's interval that is due to a step in depth beside it, which networks blur."""
    return EDGE_SHARE * cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, _NEIGHBOURS)


def relative_doubt(grid: Grid, uncertainty: np.ndarray | None) -> np.ndarray | float:
    """A factor around 1 for each cell's interval.

    The network's own interval is mostly doubt about the scale. Once that is known, only its square root counts.
    """
    if uncertainty is None:
        return 1.0
    own = uncertainty.take(grid.pixels) / (grid.depth * USUAL_INTERVAL)
    return np.sqrt(np.fmin(np.fmax(own, 0.25), 4))
