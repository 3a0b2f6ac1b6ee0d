"""Corrects depth by a range sensor's points, alone or on top of the floor's correction."""

import math
from dataclasses import replace

import numpy as np

from edge_depth.scene.curve import INDEPENDENT_PLACES, KnownDepths, fit_curve, median, prior_for
from edge_depth.scene.estimate import Estimate, edge_interval, log_depth_by, relative_doubt
from edge_depth.scene.field import Field, Spread, features, likeness
from edge_depth.scene.floor import Floor
from edge_depth.scene.grid import Grid

ALONE = Spread(slopes=(0.25, 0.33, 0.15), reach=(0.12, 0.2, 0.16), least_weight=0.0005)
WITH_FLOOR = Spread(slopes=(0.1, 0.1, 0.1), reach=(0.06, 0.25, 0.12), least_weight=0.003)
FLOOR_TRUST, FLOOR_PLANE_TRUST = 0.5, 6.0  # of a patch of floor, against an anchor
# In log depth, an anchor is doubted if it is about this far from the curve, or from what its neighbours say.
CURVE_GATE, PLANE_GATE, NEIGHBOUR_GATE = 1.2, 0.5, 0.37
NEIGHBOURHOOD = 1.6  # times the reach
MAX_MISS = 0.26  # of the median anchor. Real ones miss their neighbours by about 0.05, and random ones by 0.4
STRETCH_SPREAD = 0.2  # half the usual, since a line of anchors says little about a metric model's curve
LEAST_GAIN, MAX_GAIN = 1 / 25, 8  # a metric model is never further off, but anchors in inches or centimetres are
MAX_MEDIAN_M = 100  # all that can be checked with a relative model
SURELY_METRES, LIKELY_FEET, SURELY_FEET = 1.4, 2.1, 2.8  # the anchors' depth over the floor's; feet give 3.3
CONFLICT, CONFLICT_OFF_FLOOR = 1.4, 2.5  # the floor's depth over the anchors'
# The 90% interval as a share of depth: at an anchor, far from all, and for each unit by which those nearby miss.
AT_ANCHOR, AWAY, PER_MISS = 0.035, 0.6, 0.7
HALF_SUPPORT = 0.01  # where the interval is midway between the first two


def by_anchors_alone(
    ranges: KnownDepths, grid: Grid, rgb: np.ndarray, uncertainty: np.ndarray | None, relative: bool
) -> Estimate | None:
    """The correction by anchors. None if they cannot be metres, or do not follow the picture."""
    prior = prior_for(grid, relative)
    if relative:
        if median(ranges.true_m) > MAX_MEDIAN_M:
            return None
    elif LEAST_GAIN < median(ranges.true_m / ranges.predicted) < MAX_GAIN:
        prior = replace(prior, spread=STRETCH_SPREAD)
    else:
        return None
    nothing = np.zeros_like(grid.depth)
    start = Estimate(fit_curve(ranges, prior), nothing, nothing + AWAY * relative_doubt(grid, uncertainty))
    return _refined(start, None, ranges, grid, rgb)


def by_anchors_and_floor(
    ranges: KnownDepths, grid: Grid, rgb: np.ndarray, by_floor: Estimate, floor: Floor
) -> Estimate | None:
    """Keeps the floor's correction on surfaces without an anchor. None if the anchors do not follow the picture."""
    return _refined(by_floor, floor, ranges, grid, rgb)


def are_in_metres(ranges: KnownDepths, by_floor: Estimate, so_far: bool | None) -> bool | None:
    """False if nearly all the anchors are far beyond where the floor puts them; a drop moves only some of them.

    None is undecided. A frame that settles nothing keeps what earlier frames have shown `so_far`.
    """
    beyond = math.exp(np.sort(_errors(by_floor, ranges))[len(ranges) // 5])
    if beyond > (SURELY_FEET if so_far else LIKELY_FEET):
        return False
    return True if beyond < SURELY_METRES else so_far


def rule_out_floor(ranges: KnownDepths, by_floor: Estimate, floor: Floor, looks_like_a_table: bool) -> bool:
    """Whether the anchors are so near that what was taken for the floor must be a table or a bed.

    Most of them must be, and not only those on that surface, which could be on a low thing that the network misses.
    """
    errors = _errors(by_floor, ranges)
    on_floor = errors[floor.mask.take(_cells(ranges, floor.mask.shape))]
    if len(on_floor) >= INDEPENDENT_PLACES / 2:
        return bool(max(median(on_floor), median(errors)) < -math.log(CONFLICT))
    if len(ranges) < INDEPENDENT_PLACES:
        return looks_like_a_table
    return bool(median(errors) < -math.log(CONFLICT if looks_like_a_table else CONFLICT_OFF_FLOOR))


def _errors(estimate: Estimate, ranges: KnownDepths) -> np.ndarray:
    """The log of each anchor's depth over the corrected depth at its place."""
    log_gain = estimate.log_gain.take(_cells(ranges, estimate.log_gain.shape))
    return np.log(ranges.true_m / estimate.curve.apply(ranges.predicted)) - log_gain


def _cells(ranges: KnownDepths, shape: tuple[int, ...]) -> np.ndarray:
    """Flat indices into a grid."""
    return (ranges.places * shape[::-1]).astype(np.intp) @ (1, shape[1])


def _refined(start: Estimate, floor: Floor | None, ranges: KnownDepths, grid: Grid, rgb: np.ndarray) -> Estimate | None:
    """`start` plus the anchors' remaining errors. The floor's patches join them, with no error, to hold it in place."""
    spread, count, shape = WITH_FLOOR if floor else ALONE, len(ranges), grid.depth.shape
    log_depth = log_depth_by(start.curve, grid) + start.log_gain
    cells = features(log_depth, rgb)
    errors = _errors(start, ranges)
    known = cells[:, _cells(ranges, shape)]
    known[:2], known[2] = ranges.places.T, np.log(ranges.true_m) - errors
    if floor:
        known = np.hstack([known, floor.means(cells[:, floor.cells])])
        errors = np.append(errors, np.zeros(len(floor.places), np.float32))

    misses = _misses(known, errors, spread)
    # Where anchors are few, each has farther neighbours to agree with.
    if median(misses[:count]) > MAX_MISS * math.sqrt(max(INDEPENDENT_PLACES / count, 1)):
        return None
    trust = _trust(misses)
    plane_trust = trust / (1 + np.square(errors / PLANE_GATE))
    if floor:
        trust[count:], plane_trust[count:] = FLOOR_TRUST, FLOOR_PLANE_TRUST
    field = Field(known, cells, spread, trust, plane_trust)
    log_gain = field(errors).reshape(shape)
    unsupported = HALF_SUPPORT / (field.support + HALF_SUPPORT)
    interval = AT_ANCHOR + PER_MISS * field.average(misses) + unsupported * start.interval.ravel()
    interval += edge_interval(log_depth + log_gain).ravel()
    return Estimate(start.curve, start.log_gain + log_gain, interval.reshape(shape))


def _misses(known: np.ndarray, errors: np.ndarray, spread: Spread) -> np.ndarray:
    """How far each error is from the average of its neighbours'. Those that miss count for less in the next round."""
    weights = likeness(known, known, spread, NEIGHBOURHOOD)
    np.fill_diagonal(weights, 0)
    misses = errors * (NEIGHBOUR_GATE / CURVE_GATE)
    for _ in range(2):
        trust = _trust(misses)
        misses = errors - weights @ (trust * errors) / (weights @ trust + ALONE.least_weight)
    return np.abs(misses)


def _trust(misses: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.square(np.square(misses / NEIGHBOUR_GATE)))
