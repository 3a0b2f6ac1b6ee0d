"""What one frame shows at each bearing: the nearest obstacle, and how far the floor before it is free.

There are three kinds of evidence. Parallax measures. The picture shows where the floor's look ends. The network
guesses, and counts only where a thing is much higher than its error.
"""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from edge_depth.compiled import Bools1, Floats1, compiled
from edge_depth.resize import size_of
from edge_depth.scene.scan_anchors import anchors_in_band
from edge_depth.scene.scan_edges import find_edges
from edge_depth.scene.scan_fan import FLOOR_ROWS, Fan
from edge_depth.scene.scan_floor import drops_m, flat_past, measured_floor_m, own_floor_m, seen_floor
from edge_depth.scene.scan_hits import Hits, find_hits
from edge_depth.scene.scan_rays import cast_rays

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

MIN_HEIGHT_M, MAX_HEIGHT_M = 0.05, 1.0
AGREEING = 1.15  # two kinds of evidence show one thing if their ranges are within this ratio
EDGE_REACH_M = 1.15  # nearer than this, an edge alone is an obstacle. Farther, it only ends the free floor
SAME_RATIO = 1.4  # up to this many times an edge's range, the network's obstacle is the thing at that edge
ANCHOR_RADIUS_M = 0.06  # an anchor speaks for the bearings that pass this near it
MOST_CORRECTED = 0.6  # of the network's range
HIDDEN_FOOT = 0.8  # a thing whose foot is below the view is put at this share of the nearest floor in view
POST_RATIO = 1.8  # parallax can measure a moving leg this many times too near
UNPLACED_RATIO = 1.8  # a wall beside the way reads nearer than its foot, but not by this much
# Legs that look like the floor have no edge, and parallax cannot measure them while they walk. They show as an upright
# thing with unmeasured floor before it, though the floor beside it is measured for most of the way.
UPRIGHT_RATIO, BESIDE_BEARINGS, MEASURED_SHARE, WALKING_RATIO = 1.7, 10, 0.8, 2.0
HANGING_M, HANGING_RATIO = 0.12, 1.4  # a plain beam above this height blends with what is behind it
PAST_A_GUESS = 3.0  # the network's range for an obstacle refutes only what is this many times nearer
OVER_ERROR = 3.0  # standard deviations
_FAR = np.float32(np.inf)


class Sight:
    """One frame's findings between two heights above the floor. Each attribute has a value for each bearing.

    obstacle_m: inf if there is none.
    clear_m: how far there is evidence of free floor.
    cut: the picture ends at its side before the floor does.
    hides_brink: the lowest ray already shows a drop, so its brink may be much nearer than `obstacle_m`.

    With `has_floor`, also:
    placed_m: the nearest thing whose range is more than the network's guess; inf if there is none.
    bottom_m, top_m: of that thing. Both are 0 for a drop, and for an edge that may be one.
    empty_m: how far the frame refutes what earlier ones showed.
    flat_m: and how far of that parallax has measured the floor.
    is_edge: the picture's edge places it.
    is_drop: the depth itself shows that drop.
    is_too_near: something stands with its foot below the view.
    """

    def __init__(
        self, prediction: "Prediction", fan: Fan, lowest_m: float, highest_m: float, has_floor: bool = True
    ) -> None:
        """Without `has_floor`, the fan's height is a stand-in, and only the depth is used."""
        self.fan, self._rays, self._rgb = fan, cast_rays(prediction, fan), prediction.rgb
        hits = find_hits(self._rays, fan.height_m, lowest_m, highest_m)
        self.obstacle_m = hits.range_m
        self.clear_m, self.cut = seen_floor(self._rays, fan, highest_m)
        self.hides_brink = np.zeros_like(self.cut)
        if has_floor:
            ranged_m = fan.nearest_m(anchors_in_band(prediction.anchors, fan, lowest_m, highest_m), ANCHOR_RADIUS_M)
            self._add_floor(hits, ranged_m, lowest_m)
        self.clear_m = np.minimum(self.clear_m, self.obstacle_m)

    def towards(self, columns: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Nx3 colours of some rays, and the least ranges that parallax allows them."""
        rays, rows = self._rays, np.abs(self.fan.slopes[:, columns] - slopes).argmin(axis=0)
        x, y = (self.fan.places[rows, columns] * size_of(self._rgb)).astype(np.intp).T
        least_m = rays.ranges_m[rows, columns] / (1 + OVER_ERROR * rays.parallax_error[rows, columns])
        return cv2.blur(self._rgb, (5, 5))[y, x], least_m

    def _add_floor(self, hits: Hits, ranged_m: np.ndarray, lowest_m: float) -> None:
        rays, fan, hit_m, horizon = self._rays, self.fan, hits.range_m, FLOOR_ROWS - 1
        edges = find_edges(self._rgb, fan, rays.heights_m, flat_past(rays, fan), lowest_m)
        edge_m, drop_m, stands = edges.range_m, drops_m(rays, fan), hits.is_low_in_view | edges.is_upright
        self.hides_brink = drop_m <= fan.floor_m[0]
        self.obstacle_m, self.placed_m, self.is_too_near = _place(
            hit_m, hits.is_measured, rays.share[horizon], ranged_m, edge_m, edges.is_below_view, stands, drop_m
        )
        self.placed_m[self.hides_brink] = np.inf
        self.bottom_m, self.top_m, self.is_drop = _heights(
            self.placed_m,
            hit_m,
            hits.bottom_m,
            hits.top_m,
            edge_m,
            edges.is_upright,
            edges.is_post,
            drop_m,
            fan.height_m,
        )
        self.clear_m = np.minimum(np.minimum(self.clear_m, edge_m), hit_m)
        self.clear_m[self.is_too_near] = 0
        floor_m = measured_floor_m(rays, fan, hit_m)
        if rays.has_parallax:
            free_m = _surely_free_m(
                hit_m, hits.bottom_m, rays.ranges_m[horizon], self.placed_m, fan.floor_m[0], floor_m
            )
            self.clear_m = np.minimum(np.minimum(self.clear_m, free_m), own_floor_m(rays, fan, edge_m))
        is_guess, short_of_guess_m = self.obstacle_m < self.placed_m, np.maximum(floor_m, hit_m / PAST_A_GUESS)
        self.empty_m = np.minimum(np.where(is_guess, short_of_guess_m, self.obstacle_m), self.clear_m)
        self.flat_m, self.is_edge = np.minimum(self.empty_m, floor_m), self.placed_m == edge_m


@compiled
def _place(
    hit_m: Floats1,
    is_measured: Bools1,
    hit_share: Floats1,
    ranged_m: Floats1,
    edge_m: Floats1,
    is_below_view: Bools1,
    stands: Bools1,
    drop_m: Floats1,
) -> tuple[Floats1, Floats1, Bools1]:
    """An edge places what the network guesses at, and is an obstacle itself when it is near.

    Where an anchor has `ranged_m` the same thing, that is no guess, and a nearer edge is not its foot.
    """
    obstacle_m, placed_m, is_too_near = np.empty_like(hit_m), np.empty_like(hit_m), np.zeros(len(hit_m), np.bool_)
    for column in range(len(hit_m)):
        hit, ranged, edge = hit_m[column], ranged_m[column], edge_m[column]
        is_ranged = hit / AGREEING < ranged < SAME_RATIO * hit
        is_at_edge = edge < np.inf and (ranged < AGREEING * edge if is_ranged else hit < SAME_RATIO * edge)
        if is_measured[column] and hit < 1.1 * edge:
            obstacle, placed = hit, hit
        elif is_below_view[column]:
            obstacle, placed, is_too_near[column] = min(hit, HIDDEN_FOOT * edge), _FAR, stands[column]
        elif is_at_edge or edge < EDGE_REACH_M:
            # The network's nearer range may be its error, or an overhang. So only a far one gives way, and not fully.
            correction = min(MOST_CORRECTED, hit_share[column]) if hit > EDGE_REACH_M else 0
            obstacle, placed = min(edge, hit * (1 + correction)), edge
        else:
            obstacle, placed = hit, edge
        obstacle_m[column], placed_m[column] = min(obstacle, drop_m[column]), min(placed, drop_m[column])
    return obstacle_m, placed_m, is_too_near


@compiled
def _heights(
    placed_m: Floats1,
    hit_m: Floats1,
    hit_bottom_m: Floats1,
    hit_top_m: Floats1,
    edge_m: Floats1,
    is_upright: Bools1,
    is_post: Bools1,
    drop_m: Floats1,
    lens_m: float,
) -> tuple[Floats1, Floats1, Bools1]:
    bottom_m, top_m, is_drop = np.zeros_like(hit_m), np.zeros_like(hit_m), np.zeros(len(hit_m), np.bool_)
    for column, placed in enumerate(placed_m):
        is_hit = hit_m[column] < AGREEING * placed
        if is_post[column] and edge_m[column] < POST_RATIO * placed:
            top_m[column] = max(lens_m, hit_top_m[column] if is_hit else 0)
        elif drop_m[column] < AGREEING * placed:
            is_drop[column] = True
        elif is_hit:
            bottom_m[column], top_m[column] = hit_bottom_m[column] * (hit_m[column] == placed), hit_top_m[column]
        elif is_upright[column]:
            top_m[column] = lens_m
    return bottom_m, top_m, is_drop


@compiled
def _surely_free_m(
    hit_m: Floats1, bottom_m: Floats1, horizon_m: Floats1, placed_m: Floats1, first_m: Floats1, measured_m: Floats1
) -> Floats1:
    """How near a thing may be that nothing places. The floor shows from `first_m`, and is measured to `measured_m`."""
    free_m = np.full(len(hit_m), _FAR)
    for column, hit in enumerate(hit_m):
        if not UNPLACED_RATIO * hit < placed_m[column]:
            continue
        beside_m = np.float32(0)
        for beside in range(max(column - BESIDE_BEARINGS, 0), min(column + BESIDE_BEARINGS + 1, len(hit_m))):
            beside_m = max(beside_m, measured_m[beside])
        is_upright = horizon_m[column] < UPRIGHT_RATIO * hit
        if is_upright and max(first_m[column], measured_m[column]) < MEASURED_SHARE * hit < beside_m:
            free_m[column] = max(measured_m[column], hit / WALKING_RATIO)
        if bottom_m[column] > HANGING_M:
            free_m[column] = min(free_m[column], hit / HANGING_RATIO)
    return free_m
