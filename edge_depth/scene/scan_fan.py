"""A camera's view, resampled so that each column is one bearing and the rows climb from its lowest ray."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.compiled import Floats1, Floats2, Ints1, compiled

FLOOR_ROWS, UPPER_ROWS = 72, 36  # below and above the horizon
_STEEPEST = 12.0
_NEAR_SLOPE = 0.35  # rows spread out past this slope, where the floor is near and things are large
_LEAST_SPAN = 0.05  # of slope: a bearing that only clips a corner of the picture is left out


@dataclass(frozen=True, eq=False)
class Fan:
    """Its maps are float32, with a row for each ray of a bearing and a column for each bearing."""

    height_m: float
    step_rad: float
    rotation: np.ndarray  # float32, the mount's
    angles: np.ndarray
    directions: np.ndarray  # 2xN: the angles' cosines and sines
    columns: np.ndarray  # 0 to N - 1
    cut: np.ndarray  # bool: the bearing leaves the picture at a side, well before the middle one does
    ahead: int  # the column of the robot's heading, or -1 if the camera does not see that way
    reach_m: float  # how far the middle bearing's floor is in view

    slopes: np.ndarray  # metres of rise for each metre along the floor
    floor_m: np.ndarray  # where the ray meets the floor; inf if it never does
    places: np.ndarray  # (x, y) as shares of the picture
    pixels: np.ndarray  # int16 (x, y): the nearest pixel of the depth map
    range_per_depth: np.ndarray  # of that pixel
    rise_per_depth: np.ndarray

    def sample(self, values: np.ndarray) -> np.ndarray:
        """From a map of the depth's size. It picks pixels, and never blends them across an edge."""
        return cv2.remap(values, self.pixels, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For float32 rows that begin with (ahead, left): each one's column, or -1 outside the fan, and its range."""
        return _locate(places, self.angles, self.step_rad)

    def nearest_m(self, places: np.ndarray, radius_m: float) -> np.ndarray:
        """For each bearing, the range of the nearest of some discs at Nx2 (ahead, left); inf if none is on it."""
        return _nearest_m(places, radius_m, self.angles, self.step_rad)


@compiled
def _locate(places: Floats2, angles: Floats1, step_rad: float) -> tuple[Ints1, Floats1]:
    columns, ranges_m = np.empty(len(places), np.int64), np.empty(len(places), np.float32)
    for index in range(len(places)):
        ahead, left = places[index, 0], places[index, 1]
        column = (math.atan2(left, ahead) - angles[0]) / step_rad + 0.5
        columns[index] = int(column) if 0 <= column < len(angles) else -1
        ranges_m[index] = math.sqrt(ahead * ahead + left * left)
    return columns, ranges_m


@compiled
def _nearest_m(places: Floats2, radius_m: float, angles: Floats1, step_rad: float) -> Floats1:
    nearest_m = np.full(len(angles), np.float32(np.inf))
    for index in range(len(places)):
        ahead, left = places[index, 0], places[index, 1]
        range_m = max(math.sqrt(ahead * ahead + left * left), 1e-3)
        middle = (math.atan2(left, ahead) - angles[0]) / step_rad
        half = max(min(radius_m / range_m, 1) / step_rad, 0.5)
        for column in range(max(math.ceil(middle - half), 0), min(math.floor(middle + half) + 1, len(angles))):
            nearest_m[column] = min(nearest_m[column], range_m)
    return nearest_m


@lru_cache(16)
def make_fan(pinhole: Intrinsics, mount: Mount, step_rad: float) -> Fan:
    angles, lowest, highest = _bearings_in_view(pinhole, mount, step_rad)
    horizon = np.clip(0, lowest, highest)
    slopes = _spread(lowest, horizon, FLOOR_ROWS)
    if highest.max() > 0:
        slopes = np.vstack([slopes, _spread(horizon, highest, UPPER_ROWS + 1)[1:]])
    with np.errstate(divide="ignore"):
        floor_m = mount.height_m / np.abs(np.minimum(slopes, 0))

    directions, rotation = np.array([np.cos(angles), np.sin(angles)], np.float32), mount.rotation.astype(np.float32)
    x, y, z = (axis[:2] @ directions + axis[2] * slopes for axis in rotation.T)
    z = np.maximum(z, 1e-3)
    x = (x / z * pinhole.fx + pinhole.cx).clip(0, pinhole.width - 1)
    y = (y / z * pinhole.fy + pinhole.cy).clip(0, pinhole.height - 1)
    across, down = (np.rint(x) - pinhole.cx) / pinhole.fx, (np.rint(y) - pinhole.cy) / pinhole.fy
    ahead, left, up = (axis[0] * across + axis[1] * down + axis[2] for axis in rotation)
    up[:, highest <= lowest] = np.nan

    heading = math.remainder(-math.radians(mount.yaw_deg), math.tau)
    middle, front = (int(np.abs(angles - angle).argmin()) for angle in (0, heading))
    cut = horizon < 1.1 * horizon[middle] - 0.01
    return Fan(
        mount.height_m,
        step_rad,
        rotation,
        angles.astype(np.float32),
        directions,
        np.arange(len(angles)),
        cut,
        ahead=front if abs(angles[front] - heading) <= step_rad and not cut[front] else -1,
        reach_m=float(floor_m[-1, middle]),
        slopes=slopes,
        floor_m=floor_m,
        places=cv2.merge([(x + 0.5) / pinhole.width, (y + 0.5) / pinhole.height]),
        pixels=np.rint(cv2.merge([x, y])).astype(np.int16),
        range_per_depth=np.hypot(ahead, left),
        rise_per_depth=up,
    )


def _bearings_in_view(pinhole: Intrinsics, mount: Mount, step_rad: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their angles, and their lowest and highest slopes.

    Each side of the picture is a plane through the lens, which bounds a bearing's slopes from below or from above.
    """
    half_turn = math.floor(math.pi / step_rad)
    angles = np.arange(-half_turn, half_turn + 1) * step_rad
    inwards = [
        (pinhole.fx, 0, pinhole.cx),
        (-pinhole.fx, 0, pinhole.width - 1 - pinhole.cx),
        (0, pinhole.fy, pinhole.cy),
        (0, -pinhole.fy, pinhole.height - 1 - pinhole.cy),
    ]
    ahead, left, up = (mount.rotation @ np.transpose(inwards))[..., None]
    bounds = -(ahead * np.cos(angles) + left * np.sin(angles)) / np.where(np.abs(up) < 1e-6, 1e-6, up)
    lowest = np.where(up > -1e-6, bounds, -np.inf).max(axis=0).clip(-_STEEPEST, _STEEPEST)
    highest = np.where(up <= -1e-6, bounds, np.inf).min(axis=0).clip(-_STEEPEST, _STEEPEST)
    seen = np.flatnonzero(highest - lowest >= min(_LEAST_SPAN, (highest - lowest).max()))
    kept = slice(seen[0], seen[-1] + 1)
    return angles[kept], lowest[kept], np.maximum(highest, lowest)[kept]


def _spread(lowest: np.ndarray, highest: np.ndarray, count: int) -> np.ndarray:
    ends = np.arcsinh(np.array([lowest, highest], np.float32) / _NEAR_SLOPE)
    return np.sinh(np.linspace(ends[0], ends[1], count, dtype=np.float32)) * _NEAR_SLOPE
