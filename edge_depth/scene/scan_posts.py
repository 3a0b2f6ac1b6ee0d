"""Finds legs by their sides, on a floor whose bold pattern or like colour hides their feet.

A leg stays on one bearing and crosses the horizon, which no line on the floor does. Straight ahead, parallax cannot
measure it, because its sides hardly move in the picture.
"""

import numpy as np

from edge_depth.compiled import Floats1, Floats2, Floats3, compiled, inlined

TOLERANCE = 0.2, 0.06, 0.06  # of one look, in log brightness and in two log ratios of colour
SIDE_BEARINGS = 2, 4, 8
HORIZON_ROWS, STRAY_ROWS = 4, 2
# Each row that shows both sides scores 1. Where what is behind the leg has its look, the score falls by this much.
LEAST_SCORE, NO_SIDES = 10.0, 0.5


@compiled
def feet_m(looks: Floats3, floor_m: Floats2) -> Floats1:
    """For each bearing, the floor's range where a leg ends; inf if there is none. `looks` end at the horizon."""
    _, rows, columns = looks.shape
    ranges_m = np.full(columns, np.float32(np.inf))
    for column in range(columns):
        score, best, strays = 0.0, LEAST_SCORE, 0
        for row in range(rows - 1, -1, -1):
            is_same = not _differs(looks, row, column, column)
            has_sides = is_same and _has_side(looks, row, column, -1) and _has_side(looks, row, column, 1)
            strays = 0 if is_same else strays + 1
            if strays > STRAY_ROWS or (row >= rows - HORIZON_ROWS and not has_sides):
                break
            score += 1 if has_sides else -NO_SIDES * is_same
            if score > best:
                best, ranges_m[column] = score, floor_m[row, column]
    return ranges_m


@inlined
def _has_side(looks: Floats3, row: int, leg: int, way: int) -> bool:
    has_side = False
    for bearings in SIDE_BEARINGS:
        has_side |= _differs(looks, row, min(max(leg + way * bearings, 0), looks.shape[2] - 1), leg)
    return has_side


@inlined
def _differs(looks: Floats3, row: int, column: int, leg: int) -> bool:
    """From the look of the leg's bearing at the horizon."""
    differs = False
    for part in range(3):
        differs |= abs(looks[part, row, column] - looks[part, -1, leg]) > TOLERANCE[part]
    return differs
