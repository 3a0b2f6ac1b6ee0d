"""The nearest obstacle at each bearing, as a laser scanner would give it, and how far the floor is free."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edge_depth.camera.intrinsics import finite_number
from edge_depth.camera.mount import Mount
from edge_depth.compiled import Bools1, Floats1, Floats2, compiled
from edge_depth.errors import EdgeDepthError
from edge_depth.scene.scan_anchors import anchors_in_band
from edge_depth.scene.scan_fan import Fan, make_fan
from edge_depth.scene.scan_points import CELL_M
from edge_depth.scene.scan_sight import MAX_HEIGHT_M, MIN_HEIGHT_M, Sight
from edge_depth.scene.warnings import NO_FLOOR

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

SLICE_M = 0.2  # above and below the lens, where the floor's place is unknown
SAME_BRINK = 1.1  # what is remembered within this ratio of a drop's nearest ray is its brink
_LEVEL = Mount(10.0)  # stands in for an unknown mount
_HALF_DEGREE = 0.009


@dataclass(frozen=True, eq=False)
class Scan:
    """The obstacles and the free floor around a camera, from `result.scan()`.

    Distances are from the lens, along the floor.

    Attributes:
        angles_rad: the bearings in view, evenly spaced and rising. 0 is where the camera faces, and left is positive.
        ranges_m: the nearest obstacle, or the edge of a drop. inf is clear to `max_range_m`. NaN is unknown
            past `clear_m`.
        max_range_m: less than was asked for, if the camera looks steeply down.
        clear_m: how far there is evidence of free floor; 0 if there is none.
        stops_m: Nx2 places where the known free floor ends, with remembered obstacles beside the view: ahead of the
            lens along the robot's heading, and left of the robot's centre line.

    Example:
        >>> ahead_m = scan.clear_m[np.abs(scan.angles_rad).argmin()]
    """

    angles_rad: np.ndarray
    ranges_m: np.ndarray
    max_range_m: float
    clear_m: np.ndarray
    stops_m: np.ndarray

    def clearance_m(self, width_m: float) -> float:
        """How far a robot of this width can go straight ahead, measured from the lens. NaN if that is unknown.

        >>> may_drive = scan.clearance_m(width_m=0.4) > 0.5
        """
        if finite_number("width_m", width_m) < 0:
            raise EdgeDepthError(f"width_m is {width_m}. Give the robot's width in metres.")
        ahead, left = self.stops_m.T
        nearest = ahead[(ahead >= 0) & (np.abs(left) <= width_m / 2 + _HALF_DEGREE * ahead)].min(initial=np.inf)
        return float(nearest) if 0 < nearest < np.inf else math.nan


def scan_from_prediction(
    prediction: "Prediction",
    mount: Mount | None,
    min_height_m: float | None = None,
    max_height_m: float | None = None,
    *,
    max_range_m: float = 10.0,
    step_deg: float = 1.0,
) -> Scan:
    """As `Depth.scan`. Without a mount, the camera is taken as level, and the scan is a slice at its lens."""
    band = _band(mount, min_height_m, max_height_m)
    if not (0 < max_range_m < math.inf and 0.25 <= step_deg <= 45):
        raise EdgeDepthError(
            f"max_range_m is {max_range_m} and step_deg is {step_deg}. Give a range above 0, and a step of 0.25 to 45."
        )
    if not (prediction.had_references or prediction.scale_known):
        raise EdgeDepthError(
            "a scan needs something that fixes the metres: from a low camera, one picture reads 3 to 7 times too far.\n"
            "Give the camera's height and pitch (--height and --pitch; height_m= and pitch_deg= in Python), "
            "or anchors, poses or a scale."
        )
    assert prediction.intrinsics
    pooled = math.ceil(step_deg) // 2 * 2 + 1 if step_deg > 1 else 1  # a thin leg must not fall between wide steps
    fan = make_fan(prediction.intrinsics, mount or _LEVEL, math.radians(step_deg) / pooled)
    obstacle_m, clear_m, cut, hides_brink = _in_view(prediction, fan, band, has_floor=mount is not None)
    others = anchors_in_band(prediction.anchors if prediction.has_depth else None, fan, *band)
    if len(others):  # what a range sensor measured is an obstacle, whatever the picture says
        (columns, ranges_m), obstacle_m = fan.locate(others), obstacle_m.copy()
        np.minimum.at(obstacle_m, columns[columns >= 0], ranges_m[columns >= 0])
    if prediction.has_depth and prediction.remembered:
        places = prediction.remembered.in_band(*band)
        remembered_m, others = fan.nearest_m(places, CELL_M), np.concatenate([others, places])
        obstacle_m, hides_brink = (
            np.minimum(obstacle_m, remembered_m),
            hides_brink & (remembered_m > SAME_BRINK * obstacle_m),
        )

    max_range_m = min(max_range_m, 0.9 * fan.reach_m)
    clear_m = np.minimum(np.minimum(clear_m, obstacle_m), np.float32(max_range_m))
    clear_m[hides_brink] = 0
    stops_m = _stops(fan, clear_m, ~cut | (obstacle_m <= clear_m), others, mount or _LEVEL)
    angles, obstacle_m, clear_m = _pool(fan, pooled, obstacle_m, clear_m)
    no_obstacle = np.where(clear_m >= np.float32(max_range_m), np.float32(np.inf), np.float32(np.nan))
    return Scan(angles, np.where(obstacle_m <= max_range_m, obstacle_m, no_obstacle), max_range_m, clear_m, stops_m)


def _band(mount: Mount | None, lowest_m: float | None, highest_m: float | None) -> tuple[float, float]:
    if mount is None:
        if (lowest_m, highest_m) != (None, None):
            raise EdgeDepthError(
                "heights above the floor need the camera's own height.\n"
                "Give height_m (--height) and pitch_deg (--pitch), or leave the heights out for a slice at the lens."
            )
        return _LEVEL.height_m - SLICE_M, _LEVEL.height_m + SLICE_M
    lowest_m = MIN_HEIGHT_M if lowest_m is None else lowest_m
    highest_m = MAX_HEIGHT_M if highest_m is None else highest_m
    if not lowest_m < highest_m:
        raise EdgeDepthError(f"min_height_m is {lowest_m} and max_height_m is {highest_m}. Give the lower one first.")
    return lowest_m, highest_m


def _in_view(
    prediction: "Prediction", fan: Fan, band: tuple[float, float], has_floor: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """This frame's `obstacle_m`, `clear_m`, `cut` and `hides_brink`, as in `Sight`."""
    nothing = np.zeros(len(fan.angles), np.float32)
    if not (prediction.has_depth and prediction.scale_known):
        return nothing + np.inf, nothing, fan.cut, nothing > 0
    remembered = prediction.remembered
    sight = remembered.sight if remembered and remembered.depth is prediction.depth else None
    if not (sight and sight.fan is fan and band == (MIN_HEIGHT_M, MAX_HEIGHT_M)):
        sight = Sight(prediction, fan, *band, has_floor)
    return sight.obstacle_m, nothing if NO_FLOOR in prediction.warnings else sight.clear_m, sight.cut, sight.hides_brink


def _stops(fan: Fan, clear_m: np.ndarray, counts: np.ndarray, others: np.ndarray, mount: Mount) -> np.ndarray:
    """No camera sees the floor just beside it, so a bearing that leaves the picture's side is not in `counts`."""
    if fan.ahead < 0:
        return np.zeros((1, 2), np.float32)
    return _on_robot(clear_m, counts, fan.floor_m[0], fan.directions, others, math.radians(mount.yaw_deg), mount.left_m)


@compiled
def _on_robot(
    clear_m: Floats1,
    counts: Bools1,
    first_m: Floats1,
    directions: Floats2,
    others: Floats2,
    yaw_rad: float,
    left_m: float,
) -> Floats2:
    """The ends of the bearings that count, and the other places, along the robot's heading and from its centre line."""
    stops, count = np.empty((len(clear_m) + len(others), 2), np.float32), 0
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    for column in range(len(clear_m)):
        if counts[column]:
            x, y, range_m = directions[0, column], directions[1, column], clear_m[column]
            # Whatever is on an unknown bearing may reach back to the robot, from where the floor would begin.
            aside_m = range_m if range_m else min(first_m[column], 1)
            stops[count, 0], stops[count, 1] = range_m * (cos * x - sin * y), aside_m * (sin * x + cos * y) + left_m
            count += 1
    for index in range(len(others)):
        x, y = others[index, 0], others[index, 1]
        stops[count + index, 0], stops[count + index, 1] = cos * x - sin * y, sin * x + cos * y + left_m
    return stops[: count + len(others)]


def _pool(fan: Fan, count: int, *ranges_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """The angles and the least of each `count` bearings."""
    if count == 1:
        return fan.angles.copy(), *ranges_m
    step_rad = fan.step_rad * count
    steps, starts = np.unique(np.rint(fan.angles / step_rad), return_index=True)
    return (steps * step_rad).astype(np.float32), *(np.minimum.reduceat(each, starts) for each in ranges_m)
