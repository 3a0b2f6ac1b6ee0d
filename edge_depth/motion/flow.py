"""Lucas-Kanade optical flow for corners. For a few corners OpenCV's is slow: it makes all slopes at each call."""

import math

import cv2
import numpy as np

from edge_depth.compiled import Bytes2, Floats2, compiled, inlined

WINDOW = 9  # pixels each way
MAX_STEPS = 12
SETTLED_PIXELS, SETTLED_IF_COARSE = 0.02, 0.1  # a smaller step is the last one
LEAST_SLOPE = 0.1  # grey levels a pixel, in the window's plainest direction
# A patch holds a window, a rim for its slopes, and one more row and column to interpolate with. It is a flat array, so
# that a loop over it is long enough to be vectorised. So a window's rows are _SIDE apart, with unused places between.
_SIDE = WINDOW + 3
_SPAN = WINDOW * _SIDE
_ZERO, _ONE = np.float32(0), np.float32(1)

Pyramid = list[np.ndarray]  # a grey picture, and its halves


def pyramid_of(grey: np.ndarray, halvings: int) -> Pyramid:
    pyramid = [grey]
    while len(pyramid) <= halvings and min(pyramid[-1].shape) > 2 * WINDOW:
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    return pyramid


def flow(before: Pyramid, after: Pyramid, corners: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Where the Nx2 corners of `before` are in `after`, or NaN. All places are float32."""
    for level in reversed(range(len(before))):
        guesses = _refined(before[level], after[level], corners, guesses, level)
    return guesses


@compiled
def _refined(before: Bytes2, after: Bytes2, corners: Floats2, guesses: Floats2, level: int) -> np.ndarray:
    """A corner that cannot be followed keeps its guess at a coarse level, and is lost at the finest."""
    found, zoom = guesses.copy(), 0.5**level
    patch, template = np.zeros(_SIDE * _SIDE + 1, np.float32), np.empty((_SIDE - 1) * _SIDE, np.float32)
    slopes = np.zeros((2, _SPAN), np.float32)
    for n in range(len(corners)):
        x, y, is_lost = corners[n, 0] * zoom, corners[n, 1] * zoom, True
        if _is_near(before, x, y):
            across, down = _fetch(before, x - WINDOW // 2 - 1, y - WINDOW // 2 - 1, _SIDE, patch)
            for place in range(len(template)):
                template[place] = _interpolated(patch, place, across, down)
            xx, xy, yy = _fill_slopes(template, x, y, before, slopes)
            is_lost = (xx + yy - math.hypot(xx - yy, 2 * xy)) / 2 < (LEAST_SLOPE * WINDOW) ** 2

        x, y, last_x, last_y = guesses[n, 0] * zoom, guesses[n, 1] * zoom, 0.0, 0.0
        for _ in range(MAX_STEPS):
            if is_lost := is_lost or not _is_near(after, x, y):
                break
            across, down = _fetch(after, x - WINDOW // 2, y - WINDOW // 2, WINDOW + 1, patch)
            by_x = by_y = _ZERO
            for place in range(_SPAN):
                miss = _interpolated(patch, place, across, down) - template[place + _SIDE + 1]
                by_x, by_y = by_x + miss * slopes[0, place], by_y + miss * slopes[1, place]
            step_x = (xy * np.float64(by_y) - yy * np.float64(by_x)) / (xx * yy - xy * xy)
            step_y = (xy * np.float64(by_x) - xx * np.float64(by_y)) / (xx * yy - xy * xy)
            # A step that undoes the last one swings about the answer, which is then halfway.
            swings = (step_x + last_x) ** 2 + (step_y + last_y) ** 2 < (SETTLED_PIXELS / 2) ** 2
            x, y, last_x, last_y = x + step_x / (1 + swings), y + step_y / (1 + swings), step_x, step_y
            if swings or step_x**2 + step_y**2 < (SETTLED_IF_COARSE if level else SETTLED_PIXELS) ** 2:
                break
        found[n, 0], found[n, 1] = (np.nan, np.nan) if is_lost and level == 0 else (x / zoom, y / zoom)
    return found


@inlined
def _is_near(picture: np.ndarray, x: float, y: float) -> bool:
    """Whether a window at this place touches the picture. Not so for NaN."""
    return -WINDOW / 2 < x < picture.shape[1] + WINDOW / 2 and -WINDOW / 2 < y < picture.shape[0] + WINDOW / 2


@inlined
def _fetch(picture: np.ndarray, x: float, y: float, side: int, patch: np.ndarray) -> tuple[np.float32, np.float32]:
    """Fills the patch from the pixel before this place on, and gives the fractions of a pixel that are left."""
    (height, width), left, top = picture.shape, math.floor(x), math.floor(y)
    for row in range(side):
        line = np.uint32(min(max(top + row, 0), height - 1))
        if 0 <= left <= width - _SIDE:  # unsigned indices spare the test for a negative one
            for column in range(_SIDE):
                patch[row * _SIDE + column] = picture[line, np.uint32(left) + np.uint64(column)]
        else:
            for column in range(_SIDE):
                patch[row * _SIDE + column] = picture[line, np.uint32(min(max(left + column, 0), width - 1))]
    return np.float32(x - left), np.float32(y - top)


@inlined
def _interpolated(patch: np.ndarray, place: int, across: np.float32, down: np.float32) -> np.float32:
    above = patch[place] + (patch[place + 1] - patch[place]) * across
    below = patch[place + _SIDE] + (patch[place + _SIDE + 1] - patch[place + _SIDE]) * across
    return above + (below - above) * down


@inlined
def _fill_slopes(
    template: np.ndarray, x: float, y: float, picture: np.ndarray, slopes: np.ndarray
) -> tuple[float, float, float]:
    """Scharr's slopes in the window at this place, and 0 outside it or the picture. Gives their products' sums."""
    (height, width), left, top = picture.shape, x - WINDOW // 2, y - WINDOW // 2
    first_column, end_column = np.int32(0.5 - left), np.int32(min(width - left, WINDOW))
    first_row, end_row = np.int32(0.5 - top), np.int32(height - top)
    xx = xy = yy = _ZERO
    for place in range(_SPAN - 2):
        row, column = np.int32(np.uint32(place) // np.uint32(_SIDE)), np.int32(np.uint32(place) % np.uint32(_SIDE))
        is_inside = (column >= first_column) & (column < end_column) & (row >= first_row) & (row < end_row)
        counts = _ONE if is_inside else _ZERO
        falling = template[place + 2 * _SIDE + 2] - template[place]
        rising = template[place + 2] - template[place + 2 * _SIDE]
        across = template[place + _SIDE + 2] - template[place + _SIDE]
        down = template[place + 2 * _SIDE + 1] - template[place + 1]
        slopes[0, place] = by_x = counts * (np.float32(3 / 32) * (falling + rising) + np.float32(10 / 32) * across)
        slopes[1, place] = by_y = counts * (np.float32(3 / 32) * (falling - rising) + np.float32(10 / 32) * down)
        xx, xy, yy = xx + by_x * by_x, xy + by_x * by_y, yy + by_y * by_y
    return np.float64(xx), np.float64(xy), np.float64(yy)
