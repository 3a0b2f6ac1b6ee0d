"""Corrects depth so that the floor lies where the mount says."""

import numpy as np

from edge_depth.camera.mount import Mount
from edge_depth.compiled import Floats1, compiled
from edge_depth.scene.curve import Curve, KnownDepths, Prior, as_floats, fit_curve, median
from edge_depth.scene.estimate import Estimate, edge_interval, log_depth_by, relative_doubt
from edge_depth.scene.field import Field, Spread, features
from edge_depth.scene.floor import MIN_DIP, Floor
from edge_depth.scene.grid import Grid

SPREAD = Spread(slopes=(1.0, 1.0, 0.3), reach=(0.25, 0.35, 0.45), least_weight=0.02)
# The 90% interval as a share of depth: on the floor, far from it, and for each unit of log depth past its far end.
ON_FLOOR, OFF_FLOOR, PAST_FLOOR = 0.06, 0.33, 0.35
HALF_SUPPORT = 0.16  # where the interval is midway between the first two
NOISE, PITCH_NOISE_RAD = 0.05, 0.01  # of a patch's log depth, and of the mount
# Since the fit: the relative standard deviation of the floor's cells and of all cells, and the change of tilt.
MAX_CHANGE, MAX_SCENE_CHANGE, MAX_TURN_DEG = 0.045, 0.15, 3
TABLE_GAIN = 1.65  # tables give about 2.2, and real floors seldom more than 1.5
TABLE_REACH_M = 7.0  # by the network, which reads a desk several times too far through a long lens
TABLE_HEIGHT_M = 0.7
LOWER_DEPTH, LOWER_SHARE = 1.8, 0.04  # a lower surface's depth over the table's, and its share of the picture


class FloorCorrection:
    """A fit to one frame's floor. It also serves the next frames, while the floor and the scene stay alike."""

    def __init__(self, floor: Floor, grid: Grid, uncertainty: np.ndarray | None, mount: Mount, prior: Prior) -> None:
        self.floor, self._mount, self._pixels = floor, mount, grid.pixels.take(floor.cells)
        self._fitted_to = grid.depth.take(floor.cells)
        has_depth = grid.depth > 0
        self._scene_pixels, self._scene = grid.pixels[has_depth], grid.depth[has_depth]
        self._floor_m = floor.depths_m(mount)
        noise = np.hypot(NOISE, self._floor_m * (PITCH_NOISE_RAD / mount.height_m))
        patches = KnownDepths(floor.places, self._patch_depths(self._fitted_to), self._floor_m, noise)
        self._curve = fit_curve(patches, prior)
        self.looks_like_a_table = _looks_like_a_table(patches, self._curve, grid, mount)

        known = np.concatenate([patches.places.T, np.log(self._curve.apply(patches.predicted))[None]])
        log_depth = log_depth_by(self._curve, grid)
        field = Field(known, features(log_depth), SPREAD, np.ones_like(noise), noise**-2)
        self._gain_by_error = field(np.eye(len(patches), dtype=np.float32))
        unsupported = HALF_SUPPORT / (field.support.reshape(log_depth.shape) + HALF_SUPPORT)
        interval = OFF_FLOOR * unsupported + PAST_FLOOR * np.maximum(log_depth - known[2].max(), 0)
        self._interval = (ON_FLOOR + interval) * relative_doubt(grid, uncertainty) + edge_interval(log_depth)

    def estimate(self, depth: np.ndarray, mount: Mount) -> Estimate | None:
        """For one frame's whole map, pitch and roll. None if the map has changed in more than its scale."""
        on_floor, scene = as_floats(depth.take(self._pixels)), as_floats(depth.take(self._scene_pixels))
        if not (_is_even(self._fitted_to, on_floor, MAX_CHANGE) and _is_even(scene, self._scene, MAX_SCENE_CHANGE)):
            return None
        floor_m = self._floor_m
        if mount != self._mount:
            if abs(mount.pitch_deg - self._mount.pitch_deg) + abs(mount.roll_deg - self._mount.roll_deg) > MAX_TURN_DEG:
                return None
            floor_m = self.floor.depths_m(mount)
        errors = np.log(floor_m / self._curve.apply(self._patch_depths(on_floor)))
        return Estimate(self._curve, (errors @ self._gain_by_error).reshape(self._interval.shape), self._interval)

    def _patch_depths(self, cell_depths: np.ndarray) -> np.ndarray:
        """On a plane, it is inverse depth that can be averaged."""
        return 1 / self.floor.means(1 / cell_depths[None])[0]


@compiled
def _is_even(numerators: Floats1, denominators: Floats1, most: float) -> bool:
    """Whether the ratios' standard deviation is below this share of their mean."""
    total = squares = 0.0
    for i in range(len(numerators)):
        ratio = np.float64(numerators[i] / denominators[i])
        total += ratio
        squares += ratio * ratio
    return total > 0 and len(numerators) * squares < (1 + most**2) * total**2


def _looks_like_a_table(patches: KnownDepths, curve: Curve, grid: Grid, mount: Mount) -> bool:
    """A table or a bed that passed for the floor would make everything too far, and leave a clear way through it.

    By a metric network's own scale, such a surface lies well above the floor and ends nearby. That scale can be as far
    off on a true floor, so from a lens that is too low to look down on a table, the floor must also show behind it.
    """
    if patches.predicted.max() > TABLE_REACH_M or median(patches.true_m / patches.predicted) < TABLE_GAIN:
        return False
    if mount.height_m > TABLE_HEIGHT_M:
        return True
    dip = grid.along(-mount.rotation[2])
    is_lower = (dip > 2 * MIN_DIP) & (dip * curve.apply(grid.depth) > LOWER_DEPTH * mount.height_m)
    return bool(np.count_nonzero(is_lower) > LOWER_SHARE * dip.size)
