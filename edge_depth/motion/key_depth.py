"""A key frame's depth: corners, the sweep, what was measured before and the network, each where it knows best."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.motion.carry import FusedDepth
from edge_depth.motion.fusion import Surfaces
from edge_depth.motion.parallax import EarlierView, Measured, measure
from edge_depth.motion.reflections import GlossyFloor, glossy_floor
from edge_depth.motion.shot import Shot, values_at
from edge_depth.motion.sweep import Sweep
from edge_depth.scene.curve import KnownDepths, fit_curve, prior_for
from edge_depth.scene.grid import grid_from_depth

# Weights are 1 / the variance of log depth.
MIN_KNOWN, SURE_WEIGHT = 10, 0.2**-2  # this many places of this weight give a frame its scale
MAX_WEIGHT = 0.05**-2  # of a cell, whose pixels' errors are much alike
CORNER_PIXELS = 8  # what a corner counts as
NETWORK_WEIGHT = 0.4  # in each cell. It is small, since all cells together hold one opinion
CORRECTED_SHARE = 0.005  # likewise, of the weight that the floor's or the anchors' correction claims
WHOLE_FLOOR_WEIGHT = 20  # what the network's gains where a glossy floor is known to go on
DARK = 0.4  # of the picture's mean brightness
BEHIND_EDGE = 0.17  # a pixel this far behind a near neighbour, by the network, has half of its weight
PAST_SHARE, STEADY_CHANGE = 0.3, 0.3  # of the last key frame's depth, where it differs by well under this
SPECK_MISS, SPECK_WINDOW, SPECK_SHARE = 0.12, (11, 13), 0.17
THING_NEARER, THING_SIZE, THING_WEIGHT = 0.25, (5, 11), 25  # in log depth; in pixels; their mean weight
LOCAL_ERROR = 0.17  # of a pixel from the smooth correction
EDGE_SHARE, SCALE_ERROR = 0.4, 0.06  # in the interval: of a step in depth, and for what the poses get wrong


@dataclass(frozen=True)
class Points:
    pixels: np.ndarray  # Nx2
    log_depth: np.ndarray
    weight: np.ndarray  # 1 / its variance


@dataclass(frozen=True)
class Parallax:
    """What the key frames so far offer to the newest one."""

    corners: Points
    views: Callable[[np.ndarray], list[EarlierView]]  # for a rough map of inverse depth
    scale_error: float  # the relative standard deviation that all its depths share


def fuse(shot: Shot, parallax: Parallax | None, carried: FusedDepth | None, sweep: Sweep) -> FusedDepth | None:
    """None if too little is measured to give the frame a scale."""
    corners = parallax.corners if parallax else Points(np.zeros((0, 2)), np.zeros(0), np.zeros(0))
    measured = (
        Measured(carried.log_depth, carried.weight)
        if carried
        else Measured(shot.log_depth, np.zeros_like(shot.log_depth))
    )
    known = _known_depths(shot, corners, measured)
    if len(known) < MIN_KNOWN:
        return None
    log_network = shot.log_depth
    if not shot.is_corrected:
        depth = np.exp(log_network)
        prior = prior_for(grid_from_depth(depth, shot.pinhole, 0.25), shot.relative)
        log_network = np.log(fit_curve(known, prior).apply(depth))
    surfaces, sparse, gloss = Surfaces(shot.rgb, log_network), _as_map(corners, log_network), glossy_floor(shot)
    measured, smooth, variance = _spread(surfaces, shot, log_network, sparse, measured, gloss)
    if parallax and (views := parallax.views(np.exp(-smooth))):
        new = measure(shot.grey, shot.texture, views, smooth, measured, sweep)
        doubt = max(parallax.scale_error**2 - SCALE_ERROR**2, 0)
        measured = _merged(Measured(new.log_depth, new.weight / (1 + new.weight * doubt)), measured)
        measured, smooth, variance = _spread(surfaces, shot, log_network, sparse, measured, gloss)

    measured = _without_specks(measured, smooth)
    variance += LOCAL_ERROR**2
    own_share = _own_share(measured, smooth, variance)
    if carried:  # where the network fills in, its flicker is averaged away
        change = carried.log_depth - smooth
        smooth += PAST_SHARE * change * np.exp(-((change / STEADY_CHANGE) ** 2))
    log_depth = smooth + own_share * (measured.log_depth - smooth)
    edges = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    scale_error = max(SCALE_ERROR, parallax.scale_error if parallax else 0)
    error = np.sqrt((1 - own_share) * variance + (EDGE_SHARE * edges) ** 2 + scale_error**2)
    return FusedDepth(log_depth, error, measured.weight)


def _without_specks(measured: Measured, smooth: np.ndarray) -> Measured:
    """A few pixels that are far from the smooth map by themselves are a false match. A leg or an edge is longer."""
    weight = measured.weight
    for miss in (measured.log_depth - smooth, smooth - measured.log_depth):
        is_off = ((miss > SPECK_MISS) & (weight > 0)).astype(np.float32)
        weight = weight * ((cv2.blur(is_off, SPECK_WINDOW) > SPECK_SHARE) | (is_off == 0))
    return Measured(measured.log_depth, weight)


def _own_share(measured: Measured, smooth: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """How far each pixel goes from the smooth map to its own measurement.

    An upright strip that is much nearer than the map is a thin thing, such as a leg. It must not end up halfway.
    """
    is_nearer = measured.log_depth < smooth - THING_NEARER
    together = cv2.blur(np.minimum(measured.weight, 10 * THING_WEIGHT) * is_nearer, THING_SIZE) / THING_WEIGHT
    odds = (measured.weight * variance) ** 2 + is_nearer * np.square(together * together)
    return odds / (odds + 1)


def _known_depths(shot: Shot, corners: Points, carried: Measured) -> KnownDepths:
    rows, columns = np.nonzero(carried.weight[3::10, 3::10] > SURE_WEIGHT)
    grid, sure = np.column_stack([columns, rows]) * 10 + 3, corners.weight > SURE_WEIGHT
    pixels = np.concatenate([corners.pixels[sure], grid])
    log_depth = np.concatenate([corners.log_depth[sure], values_at(carried.log_depth, grid)])
    weight = np.concatenate([corners.weight[sure], values_at(carried.weight, grid)])
    predicted = np.exp(values_at(shot.log_depth, pixels))
    return KnownDepths((pixels + 0.5) / shot.pinhole.size, predicted, np.exp(log_depth), weight**-0.5)


def _as_map(corners: Points, log_network: np.ndarray) -> Measured:
    log_depth, weight = log_network.copy(), np.zeros_like(log_network)
    columns, rows = np.rint(corners.pixels).astype(np.intp).T
    log_depth[rows, columns], weight[rows, columns] = corners.log_depth, corners.weight
    return Measured(log_depth, weight)


def _spread(
    surfaces: Surfaces,
    shot: Shot,
    log_network: np.ndarray,
    sparse: Measured,
    dense: Measured,
    gloss: GlossyFloor | None,
) -> tuple[Measured, np.ndarray, np.ndarray]:
    """`dense` without a floor's reflections; the network's log depth, bent smoothly to them all; and its variance."""
    own_weight = CORRECTED_SHARE / shot.error**2 if shot.is_corrected else np.full_like(log_network, NETWORK_WEIGHT)
    if gloss:
        whole = gloss.whole(dense)
        sparse, dense = (gloss.without_reflections(each, whole) for each in (sparse, dense))
        own_weight[whole] += WHOLE_FLOOR_WEIGHT
    of_corners, of_pixels = (each.weight / (1 + each.weight / MAX_WEIGHT) for each in (sparse, dense))
    of_corners *= CORNER_PIXELS
    weights = of_corners + of_pixels + 1e-9
    values = (of_corners * sparse.log_depth + of_pixels * dense.log_depth + 1e-9 * log_network) / weights - log_network
    weights /= 1 + ((log_network - cv2.erode(log_network, np.ones((9, 9), np.uint8))) / BEHIND_EDGE) ** 2
    # What shows in a black screen or a dark window is mostly a reflection, which measures too far.
    lightness = np.minimum(cv2.blur(shot.grey, (5, 5)) / np.float32(DARK * cv2.mean(shot.grey)[0] + 1), 1)
    weights *= np.where(values > 0, np.square(lightness * lightness), 1)
    correction, variance = surfaces.spread(values, weights, own_weight)
    return dense, log_network + correction, variance


def _merged(new: Measured, carried: Measured) -> Measured:
    """Both come partly from the same pictures, so together they are no surer than the surer one."""
    total = new.weight + carried.weight + 1e-9
    difference = carried.log_depth - new.log_depth
    conflict = difference**2 * (new.weight * carried.weight / total)  # in variances of their difference
    share = np.where(conflict < 9, carried.weight / total, carried.weight > 2 * new.weight).astype(np.float32)
    return Measured(new.log_depth + share * difference, np.maximum(new.weight, carried.weight) / (1 + conflict / 9))
