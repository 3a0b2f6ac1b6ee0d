"""The full-size step of carrying a key frame's depth. It goes row by row, to stay in the CPU's cache."""

import cv2
import numpy as np

from edge_depth.compiled import Floats2, Floats3, compiled, inlined

SAME_ENOUGH = np.float32(0.8)  # for a pixel to keep its weight
_MAPS = 3
_ZERO, _ONE, _TWO, _QUARTER = np.float32(0), np.float32(1), np.float32(2), np.float32(0.25)


def rimmed(log_depth: np.ndarray, error: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The key frame's maps for `blend`: side by side, and with one more row and column to interpolate with."""
    return cv2.copyMakeBorder(cv2.merge([log_depth, error, weight]), 0, 1, 0, 1, cv2.BORDER_REPLICATE)


@compiled
def blend(
    key_maps: Floats3, origins: Floats3, sameness: Floats2, log_change: Floats2, log_network: Floats2, new_error: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log depth, its error and its weight: the key frame's as far as the scene is the same, and else the network's.

    `origins`, which are places in the key frame, `sameness`, and `log_change`, which is added, are at half size.
    """
    (height, width), half_width, error = log_network.shape, sameness.shape[1], np.float32(new_error)
    key_height, key_width, flat = key_maps.shape[0] - 1, key_maps.shape[1] - 1, key_maps.reshape(-1)
    halves = np.empty((4, len(sameness), half_width), np.float32)
    for y in range(len(sameness)):
        for x in range(half_width):  # shifts can be enlarged up to the picture's edge, and places cannot
            halves[0, y, x] = _TWO * (origins[0, y, x] - np.float32(np.int32(x)))
            halves[1, y, x] = _TWO * (origins[1, y, x] - np.float32(y))
            halves[2, y, x], halves[3, y, x] = sameness[y, x], log_change[y, x]

    maps, places = np.empty((_MAPS, height, width), np.float32), np.empty(width, np.uint32)
    rows, line = np.zeros((4, max(width, 2 * half_width + 2)), np.float32), np.empty(half_width + 3, np.float32)
    across, down, same, change = rows[0], rows[1], rows[2], rows[3]  # the shifts then give way to fractions
    for y in range(height):
        for number in range(4):
            _enlarge_row(halves[number], y, line, rows[number])
        for x in range(width):
            left, across[x] = _split(np.float32(np.int32(x)) + across[x], key_width)
            top, down[x] = _split(np.float32(y) + down[x], key_height)
            places[x] = _MAPS * (top * (key_width + 1) + left)
        for x in range(width):  # the only loop that cannot be vectorised
            above, below, right, low = places[x], places[x] + np.uint32(_MAPS * (key_width + 1)), across[x], down[x]
            for number in range(_MAPS):
                first, second = np.uint32(number), np.uint32(number + _MAPS)
                upper = flat[above + first] + (flat[above + second] - flat[above + first]) * right
                lower = flat[below + first] + (flat[below + second] - flat[below + first]) * right
                maps[number, y, x] = upper + (lower - upper) * low
        for x in range(width):
            maps[0, y, x] = log_network[y, x] + same[x] * (maps[0, y, x] - log_network[y, x]) + change[x]
            maps[1, y, x] = error + same[x] * (maps[1, y, x] - error)
            maps[2, y, x] *= _ONE if same[x] > SAME_ENOUGH else _ZERO
    return maps[0], maps[1], maps[2]


@inlined
def _enlarge_row(half: np.ndarray, y: int, line: np.ndarray, row: np.ndarray) -> None:
    """Row y of a map that is enlarged to twice its size, linearly. `line` is room to work in."""
    height, width = half.shape
    near, far = min(y // 2, height - 1), min(max(y // 2 + (1 if y % 2 else -1), 0), height - 1)
    for x in range(width):
        line[x + 1] = half[near, x] + (half[far, x] - half[near, x]) * _QUARTER
    line[0], line[width + 1], line[width + 2] = line[1], line[width], line[width]
    for x in range(width + 1):  # an odd width needs one more
        row[2 * x] = line[x + 1] + (line[x] - line[x + 1]) * _QUARTER
        row[2 * x + 1] = line[x + 1] + (line[x + 2] - line[x + 1]) * _QUARTER


@inlined
def _split(place: np.float32, length: int) -> tuple[np.int32, np.float32]:
    """The pixel before a place inside the picture, and the fraction beyond that pixel. NaN gives 0."""
    place, last = place if place > _ZERO else _ZERO, np.float32(length - 1)
    place = place if place < last else last
    return np.int32(place), place - np.floor(place)
