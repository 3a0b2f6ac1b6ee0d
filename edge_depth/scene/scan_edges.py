"""Where the floor's look ends in the picture.

The network misses legs, low boxes and drops, but most of them show an edge, and the mount gives that edge's distance.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edge_depth.compiled import (
    Bools1,
    Bools2,
    Bytes2,
    Bytes3,
    Floats1,
    Floats2,
    Floats3,
    Ints2,
    Ints3,
    compiled,
    inlined,
)
from edge_depth.geometry import Size
from edge_depth.resize import size_of
from edge_depth.scene.scan_fan import FLOOR_ROWS, Fan
from edge_depth.scene.scan_posts import feet_m
from edge_depth.scene.scan_rays import LEVEL_SHARE

GAP = 2  # rows on each side of an edge, which the lens blurs
# Limits are in log brightness and in two log ratios of colour. They grow with what the floor's own pattern gives.
LEAST_STEP, OVER_TEXTURE = np.array([0.045, 0.04, 0.04], np.float32), 5.0
LEAST_STRANGE, OVER_SPREAD = np.array([0.5, 0.12, 0.12], np.float32), 4.0  # light and gloss vary across a floor
THINNEST_M, MOST_BEARINGS = 0.026, 7  # a thinner line is a joint or a crack
VOTING_BEARINGS, VOTING_ROWS = 5, 3  # to each side of a ray: what is one edge with it
# Nothing that lies on the floor reaches the horizon. An upright thing changes on the way by at most this share of
# its difference from the floor, and by at most so many of the least steps.
UPRIGHT_CHANGE, MOST_CHANGE = 0.5, 2.0
WAY = 0.4, 0.7, 1.0  # shares of the rows from an edge to the horizon
SIDE_WAY, SIDE_BEARINGS = (0.15, 0.3, 0.5), (2, 5, 11)  # where a post differs from what is beside it
LEG_SHARE, LEG_REACH_M = 0.8, 1.3  # a leg's foot counts if it is this much nearer than the first edge, and this near
_SAMPLES = 200
_LOG = np.log(np.arange(256, dtype=np.float32) + 8)  # the offset keeps the noise of dark pixels small
_THREE_ROWS, _SQUARE = np.ones((3, 1), np.uint8), np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Edges:
    """Each bearing's first edge."""

    range_m: np.ndarray  # inf if there is none
    is_below_view: np.ndarray  # the lowest ray already shows something other than the floor
    is_upright: np.ndarray  # the look past it reaches the horizon
    is_post: np.ndarray  # upright, and with a side nearby, as a leg has


@dataclass(frozen=True)
class _Tables:
    top: int  # the picture's first row that matters
    pixels: np.ndarray  # the flat index of each ray, from that row on
    sides: np.ndarray  # 2xRxN rows: those that an obstacle's height puts on either side of each edge
    bearings: np.ndarray  # uint8: how many the thinnest obstacle fills there


def find_edges(rgb: np.ndarray, fan: Fan, heights_m: np.ndarray, flat: np.ndarray, min_height_m: float) -> Edges:
    """`heights_m` are the depth's, on the fan's rays. `flat` marks the floor rows' rays that are no obstacle."""
    tables, count = _tables(fan, size_of(rgb), min_height_m), len(fan.angles)
    near = np.flatnonzero(np.abs(heights_m[: FLOOR_ROWS // 2]) < LEVEL_SHARE * fan.height_m)
    if not len(near):
        return Edges(np.full(count, np.inf, np.float32), *np.zeros((3, count), bool))
    near = near[:: len(near) // _SAMPLES + 1]
    smooth = cv2.blur(cv2.morphologyEx(rgb[tables.top :], cv2.MORPH_CLOSE, _SQUARE), (3, 3))  # without dark joints
    looks = _looks(smooth, tables.pixels)
    listed = looks.reshape(3, -1)
    floor = listed.take(near, axis=1)
    texture = _quantile(np.abs(listed.take(near + 2 * GAP * count, axis=1) - floor), 0.7)
    least = np.hypot(OVER_TEXTURE * texture, LEAST_STEP)
    edges = _lasting_steps(looks, tables.sides, least)

    # What has no edge up to the horizon may be no floor, whatever the depth says.
    is_ending = edges.max(axis=0)[near % count] > 0
    if np.count_nonzero(is_ending) > len(near) / 5:
        floor = floor.compress(is_ending, axis=1)
    usual = _quantile(floor, 0.5)
    strange = np.hypot(OVER_SPREAD * _quantile(np.abs(floor - usual[:, None]), 0.6), LEAST_STRANGE)
    edges[0] = (np.abs(looks[:, GAP] - usual[:, None]) > strange[:, None]).any(axis=0)
    widths = cv2.boxFilter(cv2.dilate(edges, _THREE_ROWS), -1, (MOST_BEARINGS, 1), normalize=False)
    edges &= widths >= tables.bearings
    sees_horizon = fan.reach_m == np.inf
    first = Edges(*_first_edges(edges, flat, looks, least, usual, fan.floor_m, sees_horizon))
    if sees_horizon:
        foot_m = feet_m(looks, fan.floor_m)
        if (is_leg := (foot_m < LEG_SHARE * first.range_m) & (foot_m < LEG_REACH_M) & ~fan.cut).any():
            first.range_m[is_leg], first.is_upright[is_leg], first.is_post[is_leg] = foot_m[is_leg], True, True
            first.is_below_view[is_leg] = (foot_m <= fan.floor_m[1])[is_leg]
    return first


@lru_cache(16)
def _tables(fan: Fan, size: Size, min_height_m: float) -> _Tables:
    slopes = fan.slopes[:FLOOR_ROWS]
    rise = -slopes[GAP:-GAP] * (0.6 * min_height_m / fan.height_m)
    climb = np.maximum(2 * GAP * rise / np.maximum(slopes[2 * GAP :] - slopes[: -2 * GAP], 1e-6), 2 * GAP)
    rows = (np.arange(GAP, FLOOR_ROWS - GAP)[:, None] + np.stack([-climb, climb])).clip(0, FLOOR_ROWS - 1)
    x, y = np.minimum(fan.places[:FLOOR_ROWS] * size, np.subtract(size, 1)).astype(np.int64).transpose(2, 0, 1)
    top = max(int(y.min()) - 3, 0)
    return _Tables(
        top,
        (y - top) * size[0] + x,
        rows.astype(np.int64),
        np.rint(THINNEST_M / (fan.floor_m[:FLOOR_ROWS] * fan.step_rad)).clip(1, MOST_BEARINGS).astype(np.uint8),
    )


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    return np.sort(values, axis=1)[:, int(share * values.shape[1])].copy()


@compiled
def _looks(rgb: Bytes3, pixels: Ints2) -> Floats3:
    """3xRxN: each ray's log brightness, its red over green, and its blue over both."""
    looks, levels = np.empty((3, pixels.shape[0], pixels.shape[1]), np.float32), rgb.ravel()
    for row in range(pixels.shape[0]):
        for column in range(pixels.shape[1]):
            at = 3 * pixels[row, column]
            red, green, blue = _LOG[levels[at]], _LOG[levels[at + 1]], _LOG[levels[at + 2]]
            looks[0, row, column] = (red + green + blue) * np.float32(1 / 3)
            looks[1, row, column] = red - green
            looks[2, row, column] = blue - (red + green) * np.float32(0.5)
    return looks


@inlined
def _difference(looks: Floats3, first: tuple[int, int], second: tuple[int, int], least: Floats1) -> np.float32:
    """Of two rays, in least steps."""
    most = np.float32(0)
    for part in range(3):
        most = max(most, abs(looks[part, first[0], first[1]] - looks[part, second[0], second[1]]) / least[part])
    return most


@compiled
def _lasting_steps(looks: Floats3, sides: Ints3, least: Floats1) -> Bytes2:
    """1 where the look changes sharply, and stays changed for as many rows as the lowest obstacle fills."""
    _, rows, columns = looks.shape
    edges = np.zeros((rows, columns), np.uint8)
    for row in range(GAP, rows - GAP):
        for part in range(3):
            below, above, step = looks[part, row - GAP], looks[part, row + GAP], least[part]
            for column in range(columns):
                edges[row, column] |= abs(above[column] - below[column]) > step
        for column in range(columns):
            if edges[row, column]:
                before, after = sides[0, row - GAP, column], sides[1, row - GAP, column]
                edges[row, column] = _difference(looks, (before, column), (after, column), least) > 1
    return edges


@compiled
def _first_edges(
    edges: Bytes2, flat: Bools2, looks: Floats3, least: Floats1, usual: Floats1, floor_m: Floats2, sees_horizon: bool
) -> tuple[Floats1, Bools1, Bools1, Bools1]:
    """An edge counts unless most of it is flat. Parallax can miss a thin or moving leg, so a post always counts."""
    rows, columns = edges.shape
    range_m, is_below = np.full(columns, np.float32(np.inf)), np.zeros(columns, np.bool_)
    is_upright, is_post = np.zeros(columns, np.bool_), np.zeros(columns, np.bool_)
    for column in range(columns):
        for row in range(rows - GAP - 1):
            if not edges[row, column]:
                continue
            upright = sees_horizon and _is_upright(looks, row, column, least, usual)
            post = upright and _has_side(looks, row, column, least)
            if post or not (flat[row, column] or _is_mostly_flat(edges, flat, row, column)):
                range_m[column], is_below[column] = floor_m[row + 1, column], row == 0
                is_upright[column], is_post[column] = upright, post
                break
    return range_m, is_below, is_upright, is_post


@inlined
def _on_the_way(looks: Floats3, row: int, share: float) -> int:
    return int(row + share * (looks.shape[1] - GAP - row))


@inlined
def _is_upright(looks: Floats3, row: int, column: int, least: Floats1, usual: Floats1) -> bool:
    thing, contrast, change = row + GAP + 1, np.float32(0), np.float32(0)
    for part in range(3):
        contrast = max(contrast, abs(looks[part, thing, column] - usual[part]) / least[part])
    for share in WAY:
        change = max(change, _difference(looks, (thing, column), (_on_the_way(looks, row, share), column), least))
    return bool(change < UPRIGHT_CHANGE * contrast and change < MOST_CHANGE)


@inlined
def _has_side(looks: Floats3, row: int, column: int, least: Floats1) -> bool:
    for bearings in SIDE_BEARINGS:
        for beside in (max(column - bearings, 0), min(column + bearings, looks.shape[2] - 1)):
            differing = 0
            for share in SIDE_WAY:
                above = _on_the_way(looks, row, share)
                differing += int(_difference(looks, (above, column), (above, beside), least) > 1)
            if differing == len(SIDE_WAY):
                return True
    return False


@inlined
def _is_mostly_flat(edges: Bytes2, flat: Bools2, row: int, column: int) -> bool:
    votes = 0
    for near_row in range(max(row - VOTING_ROWS, 0), min(row + VOTING_ROWS + 1, edges.shape[0])):
        for near in range(max(column - VOTING_BEARINGS, 0), min(column + VOTING_BEARINGS + 1, edges.shape[1])):
            votes += edges[near_row, near] * (2 * flat[near_row, near] - 1)
    return votes > 0
