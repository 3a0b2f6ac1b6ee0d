"""What the depth shows of the floor at each bearing: where it is flat, where it drops, and where it is unknown."""

import cv2
import numpy as np

from edge_depth.compiled import Bools2, Bytes2, Floats1, Floats2, compiled
from edge_depth.scene.scan_fan import FLOOR_ROWS, Fan
from edge_depth.scene.scan_rays import Rays

WIDE_RAD = 0.5  # past this bearing, missing depth is the rim of a distorted lens
HOLE_ROWS = 7

# How far a drop must seem to sink, or this share of the lens's height if that is less, since parallax shows a low
# camera only a part of it. Where parallax has measured to within DROP_ERROR, less is enough.
MIN_DROP_M, MIN_DROP_SHARE, MEASURED_DROP_M, MEASURED_DROP_SHARE, DROP_ERROR = 0.06, 0.35, 0.05, 0.2, 0.15
DROP_TILT = 0.5  # the share of the camera's possible tilt that is allowed for
BRINK_M, BRINK_ROWS, NARROWEST_M = 0.02, 8, 0.06
DROP_PATCH, DROP_FILL = (7, 7), 0.75  # bearings and rows. Reflections also lie below the floor, but in smaller patches

FLAT_M, FLAT_ROWS = 0.018, 10  # the mean height of the rows past an edge, if it is only a pattern
PROOF_M, PROOF_ERROR, EDGE_ROWS = 0.025, 0.3, 6  # and the next measurement, past the rows that the edge's own spoils
SCALE_SHARE, SCALE_M = 0.12, 0.04  # of the lens's height, and at most: what an error of scale does to the whole floor
ROUGH_ERROR, MEASURED_ROWS = 0.5, 3  # fewer in a row are a false match
# A drop between two plain floors shows only where things stand on the lower one: their feet are this far down.
SUNK_FEET_M, FOOT_ROWS, FOOT_HEIGHTS_M = 0.04, 3, (-0.2, 0.1)
MOST_FOOT_WEIGHT, LEVEL_WEIGHT = 200.0, 100.0  # 1 / a variance: of one ray, and of the belief that the floor is whole
LEVEL_M, LEVEL_ERROR, BEFORE_FEET, _LEVEL_BESIDE = 0.02, 0.3, 0.7, np.ones((1, 9), np.uint8)
_BESIDE, _FAR_BESIDE = np.ones((1, 7), np.uint8), np.ones((1, 15), np.uint8)  # how far a measurement counts
_FAR = np.float32(np.inf)


def seen_floor(rays: Rays, fan: Fan, highest_m: float) -> tuple[np.ndarray, np.ndarray]:
    """How far each bearing's floor has depth, and whether the picture's side ends it.

    A hole in the depth could be anything, and so could what a thing above the band hides.
    """
    hole_m = _first_hole_m(rays.heights_m[:FLOOR_ROWS], fan.floor_m, np.float32(highest_m))
    cut = fan.cut | ((hole_m < np.inf) & (np.abs(fan.angles) > WIDE_RAD))
    return np.minimum(hole_m, fan.floor_m[FLOOR_ROWS - 1]), cut


@compiled
def _first_hole_m(heights_m: Floats2, floor_m: Floats2, highest_m: np.float32) -> Floats1:
    rows, columns = heights_m.shape
    hole_m = np.full(columns, _FAR)
    for column in range(columns):
        # A distorted lens leaves the rim of its pinhole without depth. That only puts the first floor farther away.
        rim = 0
        while rim < rows // 2 and np.isnan(heights_m[rim, column]):
            rim += 1
        start = rim % (rows // 2)
        for row in range(start, rows):
            if heights_m[row, column] <= highest_m:
                start = row + 1
            elif row - start + 1 == HOLE_ROWS:
                break
        if start < rows:
            hole_m[column] = floor_m[min(start, rows - 2), column] if start else 0
    return hole_m


def drops_m(rays: Rays, fan: Fan) -> np.ndarray:
    """The range of each bearing's brink; inf if it has none."""
    heights_m, tilt_m = rays.heights_m[:FLOOR_ROWS], rays.tilt_m[:FLOOR_ROWS]
    if rays.has_parallax:  # which is least sure on a floor that has sunk, and doubt must not clear a drop
        sunk = _sunk(heights_m, tilt_m, rays.parallax_error, fan.height_m)
    else:
        sunk = (-heights_m > np.maximum(rays.doubt_m[:FLOOR_ROWS], MIN_DROP_M) + tilt_m).view(np.uint8)
    counts = cv2.boxFilter(
        sunk, -1, DROP_PATCH, anchor=(DROP_PATCH[0] // 2, 0), normalize=False, borderType=cv2.BORDER_REPLICATE
    )
    return _without_narrow(_brinks_m(counts, heights_m, tilt_m, fan.floor_m), fan.step_rad)


@compiled
def _sunk(heights_m: Floats2, tilt_m: Floats2, error: Floats2, lens_m: float) -> Bytes2:
    sunk = np.empty(heights_m.shape, np.uint8)
    measured_m = np.float32(min(MEASURED_DROP_M, MEASURED_DROP_SHARE * lens_m))
    unmeasured_m = np.float32(min(MIN_DROP_M, MIN_DROP_SHARE * lens_m))
    for row in range(heights_m.shape[0]):
        for column in range(heights_m.shape[1]):
            least_m = measured_m if error[row, column] < np.float32(DROP_ERROR) else unmeasured_m
            sunk[row, column] = -heights_m[row, column] > least_m + np.float32(DROP_TILT) * tilt_m[row, column]
    return sunk


@compiled
def _brinks_m(sunk_counts: Bytes2, heights_m: Floats2, tilt_m: Floats2, floor_m: Floats2) -> Floats1:
    """The depth rounds a drop's edge off, so the edge is where the floor begins to sink."""
    rows, columns = sunk_counts.shape
    brinks_m, enough = np.full(columns, _FAR), int(DROP_FILL * DROP_PATCH[0] * DROP_PATCH[1])
    for column in range(columns):
        deep = rows + BRINK_ROWS
        for row in range(rows - 1, -1, -1):
            if sunk_counts[row, column] > enough:
                deep = row
            if deep - row < BRINK_ROWS and -heights_m[row, column] > BRINK_M + tilt_m[row, column]:
                brinks_m[column] = floor_m[max(row - 1, 0), column]
    return brinks_m


@compiled
def _without_narrow(brinks_m: Floats1, step_rad: float) -> Floats1:
    kept_m, start, width_m = brinks_m.copy(), 0, 0.0
    for column in range(len(brinks_m) + 1):
        if column < len(brinks_m) and brinks_m[column] < _FAR:
            width_m += brinks_m[column] * step_rad
            continue
        for narrow in range(start, column if width_m < NARROWEST_M else start):
            kept_m[narrow] = _FAR
        start, width_m = column + 1, 0.0
    return kept_m


def flat_past(rays: Rays, fan: Fan) -> np.ndarray:
    """bool for the floor rows: the depth just past this ray is flat, and so is the next thing that parallax measured.

    The edge's own parallax proves nothing, because the edge of a drop also lies on the floor.
    """
    heights_m, error = rays.heights_m[:FLOOR_ROWS], rays.parallax_error[:FLOOR_ROWS]
    if not rays.has_parallax:
        return np.zeros(heights_m.shape, bool)
    level_m = _level_m(heights_m[: FLOOR_ROWS // 2], error, np.float32(min(SCALE_SHARE * fan.height_m, SCALE_M)))
    measured = cv2.dilate((error < PROOF_ERROR).view(np.uint8), _BESIDE)
    proven = cv2.dilate(_next_measured_is_floor(measured, heights_m, rays.tilt_m, level_m), _FAR_BESIDE)
    return _flat(heights_m, rays.tilt_m, proven, level_m)


@compiled
def _level_m(heights_m: Floats2, error: Floats2, most_m: np.float32) -> np.float32:
    """The mean height of the measured floor."""
    total_m, count = np.float32(0), 0
    for row in range(heights_m.shape[0]):
        for column in range(heights_m.shape[1]):
            is_floor = (abs(heights_m[row, column]) < most_m) & (error[row, column] < np.float32(PROOF_ERROR))
            total_m += heights_m[row, column] if is_floor else np.float32(0)
            count += is_floor
    return np.float32(total_m / (count + heights_m.shape[1]))  # a few rays leave it near 0


@compiled
def _next_measured_is_floor(measured: Bytes2, heights_m: Floats2, tilt_m: Floats2, level_m: np.float32) -> Bytes2:
    rows, columns = measured.shape
    proven, latest = np.empty((rows, columns), np.uint8), np.zeros(columns, np.uint8)
    for row in range(rows - 1, -1, -1):
        for column in range(columns):
            is_floor = abs(heights_m[row, column] - level_m) < np.float32(PROOF_M) + tilt_m[row, column]
            latest[column] = np.uint8(is_floor) if measured[row, column] else latest[column]
            proven[row, column] = latest[column]
    return proven


@compiled
def _flat(heights_m: Floats2, tilt_m: Floats2, proven: Bytes2, level_m: np.float32) -> Bools2:
    rows, columns = heights_m.shape
    past_m, flat = np.zeros((rows, columns), np.float32), np.zeros((rows, columns), np.bool_)
    for row in range(rows - EDGE_ROWS):
        for later in range(row, row + FLAT_ROWS):
            heights = heights_m[min(later, rows - 1)]
            for column in range(columns):
                past_m[row, column] += heights[column] / np.float32(FLAT_ROWS)
        for column in range(columns):
            # A small error of the floor before the ray is no step.
            before_m = past_m[row - FLAT_ROWS, column] if row >= FLAT_ROWS else level_m
            before_m = min(np.float32(PROOF_M), max(np.float32(-PROOF_M), before_m))
            most_m, height_m = np.float32(FLAT_M) + tilt_m[row, column], past_m[row, column]
            is_flat = (abs(height_m - level_m) < most_m) | (abs(height_m - before_m) < most_m)
            flat[row, column] = is_flat & (proven[row + EDGE_ROWS, column] > 0)
    return flat


def measured_floor_m(rays: Rays, fan: Fan, before_m: np.ndarray) -> np.ndarray:
    """How far parallax has measured each bearing's floor, short of these ranges; 0 if it has measured none."""
    return _last_measured_m(rays.parallax_error[:FLOOR_ROWS], fan.floor_m, before_m, ROUGH_ERROR)


@compiled
def _last_measured_m(error: Floats2, floor_m: Floats2, before_m: Floats1, most_error: float) -> Floats1:
    last_m = np.zeros(error.shape[1], np.float32)
    for column in range(error.shape[1]):
        run = 0
        for row in range(error.shape[0]):
            if floor_m[row, column] > before_m[column]:
                break
            run = run + 1 if error[row, column] < most_error else 0
            if run >= MEASURED_ROWS:
                last_m[column] = floor_m[row, column]
    return last_m


def own_floor_m(rays: Rays, fan: Fan, edge_m: np.ndarray) -> np.ndarray:
    """How far the floor is the robot's own. If the feet at its edges have sunk, only as far as it is measured."""
    heights_m, error = rays.heights_m[:FLOOR_ROWS], rays.parallax_error[:FLOOR_ROWS]
    if _feet_height_m(heights_m, error, fan.floor_m, edge_m) > -SUNK_FEET_M:
        return np.full_like(edge_m, np.inf)
    level_error = cv2.erode(np.where(np.abs(heights_m) < LEVEL_M, error, _FAR), _LEVEL_BESIDE)
    return _last_measured_m(level_error, fan.floor_m, BEFORE_FEET * edge_m, LEVEL_ERROR)


@compiled
def _feet_height_m(heights_m: Floats2, error: Floats2, floor_m: Floats2, edge_m: Floats1) -> float:
    """Their mean. Far ones count for less, since the camera's tilt moves them."""
    rows, columns = heights_m.shape
    total_m, weights = 0.0, LEVEL_WEIGHT
    for column in range(columns):
        foot = 0
        while foot < rows and floor_m[foot, column] < edge_m[column]:
            foot += 1
        for row in range(foot, min(foot + FOOT_ROWS, rows)):
            if not np.isnan(heights_m[row, column]):
                weight = min(1 / error[row, column] ** 2, MOST_FOOT_WEIGHT) / max(edge_m[column], 1)
                total_m += weight * min(max(heights_m[row, column], FOOT_HEIGHTS_M[0]), FOOT_HEIGHTS_M[1])
                weights += weight
    return total_m / weights
