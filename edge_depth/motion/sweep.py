"""The heavy part of depth from parallax: try depths for each pixel, and keep the one at which the pictures agree.

The depths tried are multiples of a base surface, the network's own. So a sloping floor needs no change of level, and a
plain wall keeps the network's shape at the distance that its edges give. Costs are whole numbers, so that the GPU's
kernels can give the same result.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.compiled import Bytes2, Bytes3, Floats1, Floats2, Floats3, Shorts2, Shorts3, compiled, inlined

# The log of inverse depth over the base's, at each level: fine near the base, from 3 times as far to 7 times as near.
LEVELS = (0.3 * np.sinh(np.arange(-14, 18) * 0.15)).astype(np.float32)
MAX_DIFFERENCE = 28  # of two pixels; what is hidden in one view costs no more than this
STEP_COST = 40  # for neighbours that are one level apart
MAX_PULL_LEVELS = 8
RIVAL_LEVELS = 4  # a level farther than this from the best is a rival to it
_OUT_OF_REACH = np.int16(1 << 14)
_ZERO, _NEAREST_Z = np.float32(0), np.float32(1e-3)


@dataclass(frozen=True)
class SweepTask:
    """All maps are HxW and contiguous."""

    reference: np.ndarray  # uint8: the newest picture's texture
    views: np.ndarray  # uint8 KxHxW: that of earlier pictures
    transfers: np.ndarray  # float32 Kx3x4: `pixel_transfer` from the reference to each view
    limits: np.ndarray  # uint8 KxHxW: MAX_DIFFERENCE, or 0 where that view does not see the pixel
    base: np.ndarray  # float32 inverse depth
    wanted: np.ndarray  # uint8: the level that is expected
    pull: np.ndarray  # uint8: a quarter of this is the cost of each level away from it, up to MAX_PULL_LEVELS
    jump_cost: np.ndarray  # int16: for being over a level from a neighbour; lower at the picture's edges


# The best level of each pixel (uint8), and how much more its best rival costs (int16).
Sweep = Callable[[SweepTask], tuple[np.ndarray, np.ndarray]]


def sweep_on_cpu(task: SweepTask) -> tuple[np.ndarray, np.ndarray]:
    """Volumes are LxHxW, so that each inner loop runs along a row. Paths along rows are followed in the transpose."""
    differences = _differences(task.reference, task.views, task.transfers, task.limits, task.base, np.exp(LEVELS))
    costs = _costs(differences, task.wanted, task.pull)
    across = _transposed(_along_columns(_transposed(costs), cv2.transpose(task.jump_cost)))
    return _best_levels(_along_columns(costs, task.jump_cost), across)


def _transposed(volume: np.ndarray) -> np.ndarray:
    count, height, width = volume.shape
    result = np.empty((count, width, height), volume.dtype)
    for level, target in zip(volume, result, strict=True):
        cv2.transpose(level, target)
    return result


@compiled
def _differences(
    reference: Bytes2, views: Bytes3, transfers: Floats3, limits: Bytes3, base: Floats2, factors: Floats1
) -> np.ndarray:
    """uint8: how much the views differ from the reference. Only the fetch from a view cannot be vectorised."""
    count, height, width = views.shape
    sums = np.zeros((len(factors), height, width), np.uint8)
    squares, places = np.empty(height * width, np.uint32), np.empty(width, np.uint32)
    across, down = np.empty(width, np.float32), np.empty(width, np.float32)
    for view in range(count):
        _pack_squares(views[view], squares)
        for y in range(height):
            for level in range(len(factors)):
                _land(transfers[view], base[y], factors[level], y, height, places, across, down)
                for x in range(width):
                    places[x] = squares[places[x]]
                for x in range(width):
                    difference = abs(_interpolated(places[x], across[x], down[x]) - np.float32(reference[y, x]))
                    sums[level, y, x] += np.int32(min(difference, np.float32(limits[view, y, x])))
    return sums


@inlined
def _pack_squares(picture: np.ndarray, squares: np.ndarray) -> None:
    """Each pixel with its neighbours to the right and below in one word, so that an interpolation needs one fetch."""
    height, width = picture.shape
    for y in range(height):
        above, below = picture[y], picture[min(y + 1, height - 1)]
        for x in range(width):
            right = min(x + 1, width - 1)
            squares[y * width + x] = above[x] | above[right] << 8 | below[x] << 16 | below[right] << 24


@inlined
def _land(
    transfer: np.ndarray,
    base: np.ndarray,
    factor: np.float32,
    y: int,
    height: int,
    places: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
) -> None:
    """Where row y lands in a view: the index of a pixel, and the fractions beyond it."""
    width, row = len(base), np.float32(y)
    x_by_x, x_start, x_by_base = transfer[0, 0], transfer[0, 1] * row + transfer[0, 2], transfer[0, 3] * factor
    y_by_x, y_start, y_by_base = transfer[1, 0], transfer[1, 1] * row + transfer[1, 2], transfer[1, 3] * factor
    z_by_x, z_start, z_by_base = transfer[2, 0], transfer[2, 1] * row + transfer[2, 2], transfer[2, 3] * factor
    for x in range(width):
        column = np.float32(np.int32(x))
        zoom = np.float32(1) / max(z_by_x * column + z_start + z_by_base * base[x], _NEAREST_Z)
        to_x = _inside((x_by_x * column + x_start + x_by_base * base[x]) * zoom, width)
        to_y = _inside((y_by_x * column + y_start + y_by_base * base[x]) * zoom, height)
        left, top = np.floor(to_x), np.floor(to_y)
        places[x], across[x], down[x] = np.int32(top * np.float32(width) + left), to_x - left, to_y - top


@inlined
def _inside(place: np.float32, length: int) -> np.float32:
    """NaN gives 0."""
    place, last = place if place > _ZERO else _ZERO, np.float32(length - 1)
    return place if place < last else last


@inlined
def _interpolated(square: np.uint32, across: np.float32, down: np.float32) -> np.float32:
    top_left, top_right = np.float32(np.uint8(square)), np.float32(np.uint8(square >> 8))
    low_left, low_right = np.float32(np.uint8(square >> 16)), np.float32(np.uint8(square >> 24))
    above, below = top_left + (top_right - top_left) * across, low_left + (low_right - low_left) * across
    return np.rint(above + (below - above) * down)


@compiled
def _costs(differences: Bytes3, wanted: Bytes2, pull: Bytes2) -> np.ndarray:
    """int16: the differences summed over 3x3 pixels and halved, and the pull towards the wanted level."""
    count, height, width = differences.shape
    costs, columns = np.empty((count, height, width), np.int16), np.empty(width + 2, np.int16)
    for level in range(count):
        for y in range(height):
            above, below = min(abs(y - 1), height - 1), y + 1 if y + 1 < height else max(y - 1, 0)  # mirrored
            for x in range(width):
                columns[x + 1] = differences[level, above, x] + differences[level, y, x] + differences[level, below, x]
            columns[0], columns[width + 1] = columns[min(2, width)], columns[max(width - 1, 1)]
            for x in range(width):
                away = min(abs(np.int16(level - wanted[y, x])), np.int16(MAX_PULL_LEVELS))
                around = np.int16(columns[x] + columns[x + 1] + columns[x + 2])
                costs[level, y, x] = (around >> 1) + (np.int16(away * pull[y, x]) >> 2)
    return costs


@compiled
def _along_columns(costs: Shorts3, jump_cost: Shorts2) -> np.ndarray:
    """Semi-global matching: the sum of the cheapest path from above and the cheapest from below."""
    count, height, width = costs.shape
    totals = np.zeros((count, height, width), np.int16)
    for is_upwards in range(2):
        before, here = np.zeros((count, width), np.int16), np.empty((count, width), np.int16)
        lowest = np.empty(width, np.int16)
        for step in range(height):
            y = height - 1 - step if is_upwards else step
            for x in range(width):
                lowest[x] = _OUT_OF_REACH
            for level in range(count):
                farther, nearer = max(level - 1, 0), min(level + 1, count - 1)
                for x in range(width):
                    stepped = np.int16(min(before[farther, x], before[nearer, x]) + STEP_COST)
                    here[level, x] = costs[level, y, x] + min(before[level, x], stepped, jump_cost[y, x])
                    lowest[x] = min(lowest[x], here[level, x])
            for level in range(count):
                for x in range(width):
                    totals[level, y, x] += here[level, x]
                    before[level, x] = here[level, x] - lowest[x]
    return totals


@compiled
def _best_levels(down: Shorts3, across: Shorts3) -> tuple[np.ndarray, np.ndarray]:
    count, height, width = down.shape
    best, margins = np.zeros((height, width), np.uint8), np.empty((height, width), np.int16)
    lowest, rival = np.empty(width, np.int16), np.empty(width, np.int16)
    for y in range(height):
        for x in range(width):
            lowest[x] = rival[x] = _OUT_OF_REACH
        for level in range(count):
            for x in range(width):
                total, so_far = np.int16(down[level, y, x] + across[level, y, x]), best[y, x]
                best[y, x] = np.uint8(level) if total < lowest[x] else so_far
                lowest[x] = min(lowest[x], total)
        for level in range(count):
            for x in range(width):
                total = np.int16(down[level, y, x] + across[level, y, x])
                is_rival = abs(np.int16(level - best[y, x])) > RIVAL_LEVELS
                rival[x] = min(rival[x], total if is_rival else _OUT_OF_REACH)
        for x in range(width):
            margins[y, x] = rival[x] - lowest[x]
    return best, margins
