"""One frame's depth on the rays of a fan, as ranges and heights, each with its doubt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from edge_depth.compiled import Floats2, compiled
from edge_depth.scene.curve import median
from edge_depth.scene.scan_fan import FLOOR_ROWS, Fan

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

TILT_RAD = 0.008  # a mount is never known better, and a body rocks
LEVEL_SHARE = 0.3  # of the lens's height: a ray that ends this near the floor may be floor
MOST_LIFT_M, LIFT_ERROR, LIFT_RAYS = 0.07, 0.2, 25
OVER_UNCERTAINTY = 2.0
OVER_SCATTER = 20.0  # for a model without an uncertainty: what it is taken as, over the floor's lower quartile of error


@dataclass(frozen=True)
class Rays:
    """float32 maps of the fan's shape, with NaN where the depth has no value."""

    ranges_m: np.ndarray
    heights_m: np.ndarray
    share: np.ndarray  # the depth's uncertainty, over the depth
    doubt_m: np.ndarray  # of the heights, by that
    tilt_m: np.ndarray  # and by the camera's
    parallax_error: np.ndarray  # inf where parallax measured nothing
    has_parallax: bool


def cast_rays(prediction: "Prediction", fan: Fan) -> Rays:
    depth, has_parallax = fan.sample(prediction.depth), prediction.parallax_error is not None
    if prediction.uncertainty is None:
        uncertainty = depth * _floor_scatter(depth * fan.rise_per_depth / fan.height_m + 1)
    else:
        uncertainty = fan.sample(prediction.uncertainty)
    error = np.full_like(depth, np.inf) if prediction.parallax_error is None else fan.sample(prediction.parallax_error)
    maps = _resolve(depth, uncertainty, error, fan.range_per_depth, fan.rise_per_depth, np.float32(fan.height_m))
    rays = Rays(*maps, error, has_parallax)
    if has_parallax and prediction.motion == "floor":
        rays.heights_m[:] -= _lift_m(rays.heights_m[: FLOOR_ROWS // 2 : 2], error[: FLOOR_ROWS // 2 : 2])
    return rays


def _lift_m(heights_m: np.ndarray, error: np.ndarray) -> float:
    """Without poses, the scale puts the floor and what it reflects at 0 on average. That lifts the floor itself."""
    measured_m = heights_m[(error < LIFT_ERROR) & (np.abs(heights_m) < MOST_LIFT_M)]
    return max(float(median(measured_m)), 0) if len(measured_m) > LIFT_RAYS else 0


@compiled
def _resolve(
    depth: Floats2,
    uncertainty: Floats2,
    error: Floats2,
    range_per_depth: Floats2,
    rise_per_depth: Floats2,
    height_m: np.float32,
) -> tuple[Floats2, Floats2, Floats2, Floats2, Floats2]:
    ranges, heights, share = np.empty_like(depth), np.empty_like(depth), np.empty_like(depth)
    doubt, tilt = np.empty_like(depth), np.empty_like(depth)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            ray = row, column
            depth_m = depth[ray] if (depth[ray] > 0) & (depth[ray] < np.float32(np.inf)) else np.float32(np.nan)
            rise_m = depth_m * rise_per_depth[ray]
            ranges[ray], heights[ray] = depth_m * range_per_depth[ray], rise_m + height_m
            share[ray] = min(np.float32(1), uncertainty[ray] / depth_m, error[ray])
            doubt[ray] = np.float32(OVER_UNCERTAINTY) * share[ray] * abs(rise_m)
            tilt[ray] = np.float32(TILT_RAD) * ranges[ray]
    return ranges, heights, share, doubt, tilt


def _floor_scatter(heights: np.ndarray) -> float:
    """For a model that gives no uncertainty: how uneven its nearest floor is, with heights as shares of the lens's."""
    errors = np.abs(heights[: FLOOR_ROWS // 4 : 2, ::3])
    errors = errors[errors < LEVEL_SHARE]
    return OVER_SCATTER * float(np.sort(errors)[len(errors) // 4]) if len(errors) else 0.0
