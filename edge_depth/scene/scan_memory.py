"""Obstacles that a moving camera has seen, kept while they pass below or beside its view."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edge_depth.camera.mount import Mount
from edge_depth.scene.scan_fan import make_fan
from edge_depth.scene.scan_hits import HEIGHT_SLACK_M
from edge_depth.scene.scan_points import (
    BOTTOM,
    CELL_M,
    COLOUR,
    NO_POINTS,
    REACH_M,
    SAME_PLACE,
    SIGHTINGS,
    TESTING_M,
    TOP,
    are_alone,
    are_patterns,
    as_points,
    believed,
    compared,
    moved,
    seen_past,
    thinned,
)
from edge_depth.scene.scan_sight import HANGING_M, MAX_HEIGHT_M, MIN_HEIGHT_M, Sight

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

MOST_POINTS = 1024
STRIDE_M = 0.06  # a frame counts once for each such step, as a fast robot or a slow camera sees a thing fewer times
SURE_SIGHTINGS, SAME_COLOUR = 5, 20
# A thing this near the picture's bottom or top is too cut off to be judged. A drop needs floor in view before it.
RIM_ROWS = 12, -4
JUST_BELOW = 0.85  # of the nearest floor in view: the top of a low box that stands this near still shows
# Without odometry, a lower floor passes for the robot's own, and its flow gives too short a step.
FLOOR_FLOW_MARGIN = 0.7


@dataclass(frozen=True, eq=False)
class Remembered:
    """What the memory gives one frame.

    places_m: Nx2 (ahead, left) from the lens.
    heights_m: Nx2 (bottom, top), as a `Sight` has them.
    sight: what the frame shows in the default band, if its `depth` is still this one. It saves a scan that work.
    """

    places_m: np.ndarray
    heights_m: np.ndarray
    sight: Sight | None
    depth: np.ndarray

    def in_band(self, lowest_m: float, highest_m: float) -> np.ndarray:
        bottom_m, top_m = self.heights_m.T
        is_in_band = (bottom_m <= highest_m) & ((top_m >= lowest_m - HEIGHT_SLACK_M) | (top_m == 0))
        return self.places_m.compress(is_in_band, axis=0)


class ObstacleMemory:
    """One camera's obstacles, as points on the floor around it.

    Time alone forgets nothing, since a robot may stand before a stair for any time. A point goes when the camera
    sees past it, which is how a person who walks on leaves no trace.
    """

    def __init__(self) -> None:
        self._points = NO_POINTS
        self._pose: np.ndarray | None = None
        self._sight: Sight | None = None  # of the last frame

    def __call__(self, prediction: "Prediction", mount: Mount | None) -> Remembered | None:
        """Takes every frame, in order."""
        if prediction.pose is None and prediction.has_depth:
            self._pose = None  # the way is lost, and the next pose may be in a new world
        last_sight, self._sight = self._sight, None
        if mount is None or prediction.intrinsics is None or (prediction.pose is None and not len(self._points)):
            return None
        moved_m = 0.0 if prediction.pose is None else self._follow(prediction.pose, mount, prediction.motion == "floor")
        if prediction.has_depth and prediction.scale_known:
            fan = make_fan(prediction.intrinsics, mount, math.radians(1))
            still_holds = prediction.is_unchanged and last_sight is not None and last_sight.fan is fan
            self._sight = (still_holds and last_sight) or Sight(prediction, fan, MIN_HEIGHT_M, MAX_HEIGHT_M)
            self._look(self._sight, prediction, moved_m)
        return Remembered(*believed(self._points), self._sight, prediction.depth)

    def _follow(self, pose: np.ndarray, mount: Mount, by_floor: bool) -> float:
        """Moves the points into the camera's new place, and gives the length of its step."""
        before, self._pose = pose if self._pose is None else self._pose, pose
        into_level = mount.rotation[:2] @ pose[:3, :3].T
        cos, sin = (into_level @ before[:3, :3] @ mount.rotation[0]).tolist()
        ahead_m, left_m = (into_level @ (before[:3, 3] - pose[:3, 3])).tolist()
        moved_m = math.hypot(ahead_m, left_m)
        self._points = moved(
            self._points, math.atan2(sin, cos), ahead_m, left_m, FLOOR_FLOW_MARGIN * moved_m * by_floor
        )
        return moved_m

    def _look(self, sight: Sight, prediction: "Prediction", moved_m: float) -> None:
        """Takes away what the frame refutes, and adds what it shows."""
        points, fan, lens_m = self._points, sight.fan, np.float32(sight.fan.height_m)
        columns, ranges_m = fan.locate(points)
        lowest, highest = fan.slopes[RIM_ROWS[0]], fan.slopes[RIM_ROWS[1]]
        in_view, passed, gone = seen_past(points, columns, ranges_m, sight.empty_m, lowest, highest, lens_m)
        # Free floor says nothing of what hangs over it. A sure such point goes if its place changes, or is measured.
        if len(hanging := np.flatnonzero(in_view & (points[:, BOTTOM] > HANGING_M))):
            colours, least_m = _look_at(points[hanging], sight)
            is_unsure = points[hanging, SIGHTINGS] < SURE_SIGHTINGS
            passed[hanging] &= is_unsure | (np.abs(colours - points[hanging, COLOUR]).max(axis=1) > SAME_COLOUR)
            passed[hanging] |= least_m > (1 + SAME_PLACE) * ranges_m[hanging] + CELL_M
        nearest_share = JUST_BELOW if prediction.motion == "poses" else 1
        points[are_patterns(points, columns, ranges_m, sight.flat_m, fan.floor_m[0], nearest_share), SIGHTINGS] = 0

        seen, alone = _seen(sight, points, gone & passed)
        sightings = 0 if prediction.pose is None else max(moved_m // STRIDE_M, 1)
        travel_m = np.where(sight.is_edge & ~sight.is_drop & (sight.top_m == 0), np.float32(moved_m), TESTING_M)
        points, seen = compared(
            points, columns, ranges_m, in_view, passed, seen, alone, lowest, lens_m, sightings, travel_m
        )
        self._points = points = thinned(np.concatenate([seen, points]))
        if len(points) > MOST_POINTS:
            self._points = points[np.argpartition(fan.locate(points)[1], MOST_POINTS)[:MOST_POINTS]]


def _seen(sight: Sight, earlier: np.ndarray, gone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point for each bearing, and whether it is alone."""
    fan, is_tall = sight.fan, sight.top_m >= np.float32(sight.fan.height_m)
    seen = as_points(sight.placed_m, fan.directions, sight.bottom_m, sight.top_m)
    if len(hanging := np.flatnonzero((sight.bottom_m > HANGING_M) & (sight.placed_m < REACH_M))):
        seen[hanging, COLOUR] = _look_at(seen[hanging], sight)[0]
    nearest = as_points(sight.obstacle_m, fan.directions, sight.bottom_m, sight.top_m)
    return seen, are_alone(seen, sight.is_drop, is_tall, nearest, sight.is_too_near, earlier, gone)


def _look_at(points: np.ndarray, sight: Sight) -> tuple[np.ndarray, np.ndarray]:
    columns, ranges = sight.fan.locate(points)
    return sight.towards(columns, ((points[:, BOTTOM] + points[:, TOP]) / 2 - sight.fan.height_m) / ranges)
