"""The obstacle memory's points, and the rules by which they come and go. Each is a row of float32."""

import math

import numpy as np

from edge_depth.compiled import Bools1, Floats1, Floats2, Ints1, compiled, inlined

REACH_M = 2.5  # odometry drifts, so what is farther than this is forgotten
CELL_M = 0.02
# Each frame that shows a point adds to its sightings, and each that sees past it takes some away.
BELIEVED, MOST_SIGHTINGS, REFUTED = 3, 7, 2
SAME_PLACE = 0.1  # of the range
# Around a walking person, the depth shows low things and drops that are not there. And an edge beside any tall thing
# may be its shadow or reflection. A point that was seen only this near to such things is taken as this share of the
# lens's height, so that it stays in view and goes when they do.
BESIDE_M, BESIDE_SHARE = 0.35, 0.95
GONE_BEARINGS = 2  # a tall point has walked on if the camera sees past it this far to each side
# Before a robot moves, each edge of a floor's pattern may be an obstacle. Parallax needs this much travel to tell.
TESTING_M, FLAT_PAST_M = np.float32(0.125), 0.2

# A point's columns. It is alone in the sightings that were not beside such a thing. Its travel is the camera's while
# it was seen. Its margin is how much nearer it may be than its place says.
_AHEAD, _LEFT, BOTTOM, TOP, SIGHTINGS, _ALONE, _TRAVEL, _MARGIN, _RED, _GREEN, _BLUE = _COLUMNS = range(11)
COLOUR, _WIDTH = slice(_RED, None), len(_COLUMNS)
NO_POINTS = np.empty((0, _WIDTH), np.float32)
_CELLS = 2 * math.ceil(REACH_M / CELL_M) + 1  # along each side


@compiled
def moved(points: Floats2, turn_rad: float, ahead_m: float, left_m: float, margin_m: float) -> Floats2:
    result, cos, sin = points.copy(), math.cos(turn_rad), math.sin(turn_rad)
    for index in range(len(points)):
        ahead, left = points[index, _AHEAD], points[index, _LEFT]
        result[index, _AHEAD] = cos * ahead - sin * left + ahead_m
        result[index, _LEFT] = sin * ahead + cos * left + left_m
        if points[index, TOP] == 0:
            result[index, _MARGIN] += margin_m
    return result


@inlined
def _margin_m(range_m: float) -> float:
    return SAME_PLACE * range_m + CELL_M


@compiled
def seen_past(
    points: Floats2,
    columns: Ints1,
    ranges_m: Floats1,
    free_m: Floats1,
    lowest: Floats1,
    highest: Floats1,
    lens_m: np.float32,
) -> tuple[Bools1, Bools1, Bools1]:
    """Which points are between the view's lowest and highest slopes, which it sees past, and which have walked on."""
    in_view, passed = np.zeros(len(points), np.bool_), np.zeros(len(points), np.bool_)
    gone = np.zeros(len(points), np.bool_)
    for index, column in enumerate(columns):
        range_m, top_m = ranges_m[index], points[index, TOP]
        if points[index, _ALONE] < BELIEVED:
            top_m = max(top_m, BESIDE_SHARE * lens_m)
        if column < 0 or top_m <= lens_m + lowest[column] * range_m:
            continue
        in_view[index] = points[index, BOTTOM] < lens_m + highest[column] * range_m
        passed[index] = in_view[index] and free_m[column] > range_m + _margin_m(range_m)
        gone[index] = passed[index] and points[index, TOP] >= lens_m
        for beside in range(max(column - GONE_BEARINGS, 0), min(column + GONE_BEARINGS + 1, len(free_m))):
            gone[index] &= free_m[beside] > range_m + _margin_m(range_m)
    for index, column in enumerate(columns):
        if column < 0 and points[index, _ALONE] < BELIEVED:  # a person's trail leads out of the view
            passed[index] = _is_beside_any(points, index, points, gone)
    return in_view, passed, gone


@compiled
def are_patterns(
    points: Floats2, columns: Ints1, ranges_m: Floats1, flat_m: Floats1, first_m: Floats1, nearest_share: float
) -> Bools1:
    """The edges that were seen before parallax could test them, where it now finds the floor flat."""
    patterns = np.zeros(len(points), np.bool_)
    for index, column in enumerate(columns):
        if column >= 0 and points[index, _TRAVEL] < TESTING_M:
            range_m = ranges_m[index]
            patterns[index] = nearest_share * first_m[column] < range_m < flat_m[column] - FLAT_PAST_M
    return patterns


@compiled
def as_points(placed_m: Floats1, directions: Floats2, bottom_m: Floats1, top_m: Floats1) -> Floats2:
    """One for each bearing. Its place is not finite where nothing is placed."""
    points = np.zeros((len(placed_m), _WIDTH), np.float32)
    for column, range_m in enumerate(placed_m):
        points[column, _AHEAD], points[column, _LEFT] = range_m * directions[0, column], range_m * directions[1, column]
        points[column, BOTTOM], points[column, TOP] = bottom_m[column], top_m[column]
    return points


@inlined
def _is_beside_any(points: Floats2, index: int, others: Floats2, chosen: Bools1) -> bool:
    for other in range(len(others)):
        if chosen[other]:
            ahead_m, left_m = points[index, _AHEAD] - others[other, _AHEAD], points[index, _LEFT] - others[other, _LEFT]
            if ahead_m * ahead_m + left_m * left_m < BESIDE_M**2:
                return True
    return False


@compiled
def are_alone(
    seen: Floats2,
    is_drop: Bools1,
    is_tall: Bools1,
    nearest: Floats2,
    is_too_near: Bools1,
    earlier: Floats2,
    gone: Bools1,
) -> Bools1:
    alone = np.zeros(len(seen), np.bool_)
    for column in range(len(seen)):
        is_edge = seen[column, TOP] == 0 and not is_drop[column]
        alone[column] = seen[column, _AHEAD] < REACH_M and not (
            _is_beside_any(seen, column, earlier, gone)
            or (not is_tall[column] and _is_beside_any(seen, column, nearest, is_too_near))
            or (is_edge and _is_beside_any(seen, column, seen, is_tall))
        )
    return alone


@compiled
def compared(
    points: Floats2,
    columns: Ints1,
    ranges_m: Floats1,
    in_view: Bools1,
    passed: Bools1,
    seen: Floats2,
    alone: Bools1,
    lowest: Floats1,
    lens_m: np.float32,
    sightings: float,
    travel_m: Floats1,
) -> tuple[Floats2, Floats2]:
    """The earlier points, and the seen ones with the sightings of those that they agree with.

    `sightings` and `travel_m` are what this frame adds to them.
    """
    earlier, counted = points.copy(), seen.copy()
    for index, column in enumerate(columns):
        range_m = ranges_m[index]
        earlier[index, SIGHTINGS] -= REFUTED * passed[index]
        earlier[index, _MARGIN] *= not in_view[index]
        for near in range(max(column - 1, 0), min(column + 2, len(seen)) if column >= 0 else 0):
            if abs(math.sqrt(seen[near, _AHEAD] ** 2 + seen[near, _LEFT] ** 2) - range_m) < _margin_m(range_m):
                counted[near, SIGHTINGS] = max(counted[near, SIGHTINGS], points[index, SIGHTINGS])
                counted[near, _TRAVEL] = max(counted[near, _TRAVEL], points[index, _TRAVEL])
                if (seen[near, TOP] < lens_m) == (points[index, TOP] < lens_m):
                    counted[near, _ALONE] = max(counted[near, _ALONE], points[index, _ALONE])
                if near == column and lens_m + lowest[column] * range_m < 0:  # the new point replaces it
                    earlier[index, SIGHTINGS] = 0
    for column in range(len(seen)):
        counted[column, SIGHTINGS] = min(counted[column, SIGHTINGS] + sightings, MOST_SIGHTINGS) * (sightings > 0)
        counted[column, _ALONE] = min(counted[column, _ALONE] + sightings * alone[column], MOST_SIGHTINGS)
        counted[column, _TRAVEL] = min(counted[column, _TRAVEL] + travel_m[column], TESTING_M)
        if seen[column, TOP] >= lens_m and not alone[column]:  # or a person would carry their count along
            counted[column, _ALONE] = 0
    return earlier, counted


@compiled
def thinned(points: Floats2) -> Floats2:
    """Of the points within reach that have any sightings, the best seen one of each cell."""
    kept, count = np.empty_like(points), 0
    slots = np.zeros((_CELLS, _CELLS), np.int16)  # in `kept`, from 1
    for index in range(len(points)):
        ahead, left = points[index, _AHEAD], points[index, _LEFT]
        if not (points[index, SIGHTINGS] > 0 and ahead * ahead + left * left < REACH_M**2):
            continue
        cell = int(ahead / CELL_M + _CELLS / 2), int(left / CELL_M + _CELLS / 2)
        if not slots[cell]:
            slots[cell] = count = count + 1
        elif points[index, SIGHTINGS] <= kept[slots[cell] - 1, SIGHTINGS]:
            continue
        for part in range(_WIDTH):
            kept[slots[cell] - 1, part] = points[index, part]
    return kept[:count]


@compiled
def believed(points: Floats2) -> tuple[Floats2, Floats2]:
    """Their nearest likely places, and their heights."""
    places_m, heights_m, count = np.empty((len(points), 2), np.float32), np.empty((len(points), 2), np.float32), 0
    for index in range(len(points)):
        if points[index, SIGHTINGS] >= BELIEVED:
            ahead_m = points[index, _AHEAD]
            places_m[count, 0] = ahead_m - min(points[index, _MARGIN], max(ahead_m - CELL_M, 0))
            places_m[count, 1] = points[index, _LEFT]
            heights_m[count, 0], heights_m[count, 1] = points[index, BOTTOM], points[index, TOP]
            count += 1
    return places_m[:count], heights_m[:count]
