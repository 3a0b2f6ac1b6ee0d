"""The nearest thing that the depth itself shows at each bearing."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.compiled import Bools1, Floats1, Floats2, compiled, inlined
from edge_depth.scene.scan_fan import FLOOR_ROWS
from edge_depth.scene.scan_rays import Rays

HEIGHT_SLACK_M = 0.015  # so that a thing just as high as the band's lower end is found
SURE_HEIGHT_M, SURE_SHARE = 0.15, 0.6  # of the lens's height. Anything above either counts, however unsure the depth
MEASURED_ERROR = 0.07  # parallax with a larger relative error places nothing
ONE_THING = 1.15  # ranges within this ratio
# False matches leave small, near specks, but a near thing looks large. Within so many rows and bearings, it fills
# this many rays at 1 m, and more when it is nearer.
LARGE_ROWS, LARGE_BEARINGS, LARGE_RATIO, RAYS_AT_1_M, MOST_RAYS, LARGE_REACH_M = 7, 6, 1.3, 14, 36, 1.5
# Parallax flattens a low box. So nearby, a patch of (bearings, rows) counts if it is this little under the band.
RAISED_REACH_M, RAISED_PATCH, RAISED_SLACK_M, LEAST_RAISED_M = 1.5, (5, 3), 0.026, 0.018
RAISED_ERROR, _AROUND = 0.15, np.ones((5, 5), np.uint8)  # parallax must have measured something there
RAISED_FROM_ROW = 16  # the nearest floor moves so fast in the picture that false matches raise it as much
ROW_ERROR_M = 0.025  # the most by which tilt and scale lift or sink a whole row of floor
# The (rows, bearings) that must agree. Fewer are a stray pixel, or the blur of an edge.
_LOW, _HIGH = np.ones((3, 3), np.uint8), np.ones((3, 1), np.uint8)
_FAR = np.float32(np.inf)
_NO_ROWS = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Hits:
    """A value for each bearing."""

    range_m: np.ndarray  # inf if there is nothing
    bottom_m: np.ndarray
    top_m: np.ndarray
    is_measured: np.ndarray  # by parallax
    is_low_in_view: np.ndarray  # it reaches into the nearer half of the floor's rows


def find_hits(rays: Rays, height_m: float, lowest_m: float, highest_m: float) -> Hits:
    sure_m = max(min(SURE_HEIGHT_M, SURE_SHARE * height_m), lowest_m)
    raised_m = _raised_m(rays, lowest_m) if rays.has_parallax else _NO_ROWS
    limits = np.array([lowest_m, sure_m, highest_m], np.float32)
    in_band, high = _ranges_in_band(rays.ranges_m, rays.heights_m, rays.doubt_m, rays.tilt_m, raised_m, limits)
    hit_m = cv2.min(cv2.dilate(in_band, _LOW), cv2.dilate(high, _HIGH))
    range_m = _nearest_m(hit_m, in_band)
    return Hits(range_m, *_extents(hit_m, range_m, rays.heights_m, rays.parallax_error, FLOOR_ROWS // 2))


def _raised_m(rays: Rays, most_m: float) -> np.ndarray:
    """How far each measured patch of the floor rows is above the rest of its row, which shares its error of scale."""
    heights_m = rays.heights_m[:FLOOR_ROWS]
    across = np.sort(heights_m[:, ::4], axis=1)
    above_m = _above(heights_m, across[:, across.shape[1] * 2 // 5].copy(), np.float32(most_m))
    return cv2.blur(above_m, RAISED_PATCH) * (cv2.erode(rays.parallax_error[:FLOOR_ROWS], _AROUND) < RAISED_ERROR)


@compiled
def _above(heights_m: Floats2, rows_m: Floats1, most_m: np.float32) -> Floats2:
    above_m = np.empty_like(heights_m)
    for row in range(heights_m.shape[0]):
        floor_m = np.float32(min(ROW_ERROR_M, max(-ROW_ERROR_M, rows_m[row])))
        for column in range(heights_m.shape[1]):
            height_m = heights_m[row, column] - floor_m
            above_m[row, column] = np.float32(0) if np.isnan(height_m) else min(height_m, most_m)
    return above_m


@compiled
def _ranges_in_band(
    ranges_m: Floats2, heights_m: Floats2, doubt_m: Floats2, tilt_m: Floats2, raised_m: Floats2, limits_m: Floats1
) -> tuple[Floats2, Floats2]:
    """The range of each ray that ends in the band, with inf for the others; and the same for the sure height."""
    lowest_m, sure_m, highest_m = limits_m[0], limits_m[1], limits_m[2]
    least_m = lowest_m - np.float32(HEIGHT_SLACK_M)
    least_raised_m = np.float32(max(lowest_m - RAISED_SLACK_M, LEAST_RAISED_M))
    in_band, high = np.empty_like(ranges_m), np.empty_like(ranges_m)
    for row in range(ranges_m.shape[0]):
        for column in range(ranges_m.shape[1]):
            ray = row, column
            counts = heights_m[ray] > min(max(doubt_m[ray], least_m), sure_m) + tilt_m[ray]
            if RAISED_FROM_ROW <= row < len(raised_m):
                counts |= (raised_m[ray] > least_raised_m) & (ranges_m[ray] < np.float32(RAISED_REACH_M))
            in_band[ray] = ranges_m[ray] if counts & (heights_m[ray] <= highest_m) else _FAR
            high[ray] = in_band[ray] if heights_m[ray] > sure_m else _FAR
    return in_band, high


@compiled
def _nearest_m(hit_m: Floats2, in_band_m: Floats2) -> Floats1:
    rows, columns = hit_m.shape
    range_m = np.empty(columns, np.float32)
    for column in range(columns):
        speck_m = np.float32(0)
        while True:
            nearest, nearest_m = 0, _FAR
            for row in range(rows):
                if speck_m < hit_m[row, column] < nearest_m:
                    nearest, nearest_m = row, hit_m[row, column]
            if nearest_m > LARGE_REACH_M or _is_large(in_band_m, nearest, column, nearest_m):
                break
            speck_m = nearest_m
        range_m[column] = nearest_m
    return range_m


@inlined
def _is_large(in_band_m: Floats2, row: int, column: int, range_m: np.float32) -> bool:
    count, least_m, most_m = 0, range_m / np.float32(LARGE_RATIO), range_m * np.float32(LARGE_RATIO)
    for near_row in range(max(row - LARGE_ROWS, 0), min(row + LARGE_ROWS + 1, in_band_m.shape[0])):
        for near_m in in_band_m[near_row, max(column - LARGE_BEARINGS, 0) : column + LARGE_BEARINGS + 1]:
            count += (near_m > least_m) & (near_m < most_m)
    return bool(count >= min(RAYS_AT_1_M / float(range_m), MOST_RAYS))


@compiled
def _extents(
    hit_m: Floats2, range_m: Floats1, heights_m: Floats2, error: Floats2, low_rows: int
) -> tuple[Floats1, Floats1, Bools1, Bools1]:
    rows, columns = hit_m.shape
    bottom_m, top_m = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
    is_measured, is_low = np.zeros(columns, np.bool_), np.zeros(columns, np.bool_)
    for column in range(columns):
        farthest_m, is_first = np.float32(ONE_THING) * range_m[column], True
        for row in range(rows):
            if range_m[column] <= hit_m[row, column] < farthest_m:
                if is_first:
                    bottom_m[column], is_low[column], is_first = heights_m[row, column], row < low_rows, False
                top_m[column] = heights_m[row, column]
                is_measured[column] |= error[row, column] < MEASURED_ERROR
    return bottom_m, top_m, is_measured, is_low
