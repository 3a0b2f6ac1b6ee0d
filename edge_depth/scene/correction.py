"""Corrects a network's depth by what the robot knows: where the floor is, and a few ranges.

Both give places of known depth. A curve fitted to them corrects the map by depth alone, and a field spreads the rest.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.scene.anchor_correction import are_in_metres, by_anchors_alone, by_anchors_and_floor, rule_out_floor
from edge_depth.scene.anchor_travel import TravelCheck
from edge_depth.scene.anchors import MOST_USED, Anchors, are_in_other_axes, place_anchors, read_points
from edge_depth.scene.curve import Curve, prior_for
from edge_depth.scene.estimate import Estimate
from edge_depth.scene.floor import find_floor
from edge_depth.scene.floor_correction import FloorCorrection
from edge_depth.scene.grid import Grid, grid_from_depth
from edge_depth.scene.warnings import ANCHORS_REJECTED, NO_FLOOR

GRID_CELLS = 40 * 30
FRAMES_A_FIT = 12  # at most; the floor is sought again sooner if it has changed
MEMORY_S, REMEMBERED_INTERVAL = 2.0, 0.6


@dataclass(frozen=True)
class Correction:
    """One frame's corrected maps.

    Attributes:
        scale_known: this frame's floor or anchors fixed the metres.
        anchors: Nx3 metres: the points in view, the nearest in each degree. None if they were rejected, or none is.
        floor_mask: bool, on a coarse grid over the same view: the cells taken for floor. None if there are none.
    """

    depth: np.ndarray
    uncertainty: np.ndarray | None
    in_metres: bool
    warnings: tuple[str, ...]
    scale_known: bool = False
    anchors: np.ndarray | None = None
    floor_mask: np.ndarray | None = None


class Corrector:
    """Corrects one camera's frames, given in order. Make a new one when its lens or its height changes.

    For `MEMORY_S` after the floor leaves the view, the last curve keeps the depth from jumping. Such frames still have
    `no_floor`, since a network's scale drifts quickly as a wall or a box fills the picture.
    """

    def __init__(self) -> None:
        self._floor: FloorCorrection | None = None
        self._frames_of_fit = 0
        self._last_curve: Curve | None = None
        self._last_curve_s = -math.inf
        self._axes_are_right = False  # of the anchors, as is the unit
        self._unit_is_right: bool | None = None
        self._travel = TravelCheck()
        self._points: np.ndarray | None = None  # the last frame's anchors, accepted or not

    def __call__(
        self,
        depth: np.ndarray,
        uncertainty: np.ndarray | None,
        rgb: np.ndarray,
        pinhole: Intrinsics,
        *,
        relative: bool,
        mount: Mount | None = None,
        anchors: ArrayLike | None = None,
        time_s: float | None = None,
    ) -> Correction:
        """Takes float32 maps of the pinhole's size. With nothing to correct by, the result holds the same arrays."""
        placed, rejected = self._place_anchors(anchors, depth, pinhole, mount)
        by_floor = self._by_floor(depth, uncertainty, pinhole, mount, relative) if mount else None
        fit = self._floor if by_floor else None
        on_a_table = fit is not None and fit.looks_like_a_table and not relative
        estimate, accepted = None if on_a_table else by_floor, None

        if placed:
            ranges, grid = placed.ranges, _grid(depth, pinhole)
            overruled = bool(fit and by_floor and rule_out_floor(ranges, by_floor, fit.floor, on_a_table))
            if fit and by_floor and not overruled:
                self._unit_is_right = are_in_metres(ranges, by_floor, self._unit_is_right)
                by_anchors = by_anchors_and_floor(ranges, grid, rgb, by_floor, fit.floor)
            else:
                by_anchors = by_anchors_alone(ranges, grid, rgb, uncertainty, relative)
            rejected = by_anchors is None or self._unit_is_right is False
            if not rejected:
                estimate, accepted, on_a_table, self._axes_are_right = by_anchors, placed.points, overruled, True

        scale_known = estimate is not None
        no_floor = on_a_table or (mount is not None and not scale_known)
        warnings = (NO_FLOOR,) * no_floor + (ANCHORS_REJECTED,) * rejected
        if mount and time_s is not None:
            estimate = self._bridge_gaps(estimate, time_s)
        if estimate is None:
            return Correction(depth, uncertainty, not relative, warnings)
        depth = estimate.corrected(depth)
        uncertainty = None if uncertainty is None else estimate.uncertainty(depth)
        floor_mask = fit.floor.mask if fit and not on_a_table else None
        return Correction(depth, uncertainty, True, warnings, scale_known, accepted, floor_mask)

    def follow(self, pose: np.ndarray | None) -> None:
        """Takes the last frame's pose, to check its anchors by. It comes later, since finding it needs the depth."""
        self._travel.add(self._points, pose)

    def _place_anchors(
        self, anchors: ArrayLike | None, depth: np.ndarray, pinhole: Intrinsics, mount: Mount | None
    ) -> tuple[Anchors | None, bool]:
        """The anchors in view, and whether they were left out for wrong axes. A shape that was once right stays so."""
        self._points = points = None if anchors is None else read_points(anchors)
        if points is None:
            return None, False
        placed = place_anchors(points, depth, pinhole)
        few_in_view = placed is None or len(placed.ranges) < min(len(points) / 4, MOST_USED / 2)
        if few_in_view and not self._axes_are_right and are_in_other_axes(points, pinhole, mount):
            return None, True
        return (None, True) if self._travel.is_reversed else (placed, False)

    def _bridge_gaps(self, estimate: Estimate | None, time_s: float) -> Estimate | None:
        """This frame's estimate, or else a recent one's curve."""
        if estimate:
            self._last_curve, self._last_curve_s = estimate.curve, time_s
        elif self._last_curve and 0 <= time_s - self._last_curve_s <= MEMORY_S:
            no_gain = np.zeros((1, 1), np.float32)
            return Estimate(self._last_curve, no_gain, no_gain + REMEMBERED_INTERVAL)
        return estimate

    def _by_floor(
        self, depth: np.ndarray, uncertainty: np.ndarray | None, pinhole: Intrinsics, mount: Mount, relative: bool
    ) -> Estimate | None:
        """The correction by the floor. A fit's age is counted in frames, so a file always gives one result."""
        self._frames_of_fit += 1
        if self._floor and self._frames_of_fit < FRAMES_A_FIT and (estimate := self._floor.estimate(depth, mount)):
            return estimate
        grid = _grid(depth, pinhole)
        prior = prior_for(grid, relative)
        floor = find_floor(grid, mount, prior)
        self._floor = FloorCorrection(floor, grid, uncertainty, mount, prior) if floor else None
        self._frames_of_fit = 0
        return self._floor.estimate(depth, mount) if self._floor else None


def _grid(depth: np.ndarray, pinhole: Intrinsics) -> Grid:
    return grid_from_depth(depth, pinhole, min(math.sqrt(GRID_CELLS / depth.size), 1))
