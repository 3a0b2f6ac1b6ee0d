"""Carries a key frame's depth into a later picture, where that still shows the same things."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_depth.compiled import Bytes2, Floats2, Floats3, compiled, inlined
from edge_depth.motion.blending import blend, rimmed
from edge_depth.motion.rigid import inverse, pixel_transfer, transfer_map
from edge_depth.motion.shot import Shot
from edge_depth.resize import size_of

GREY_TOLERANCE = np.float32(8)
EDGE_TOLERANCE = np.float32(0.3)  # the share of an edge's contrast that a slip may show
# Where the network's own log depth changes by this much, something has come or gone. Parallax must not lose a thin leg
# to the network's flicker, so what it has measured needs a larger change to go.
NETWORK_NEARER, NETWORK_FARTHER, FARTHER_IF_MEASURED = 0.3, 0.15, 0.5
MEASURED_WEIGHT = 0.2**-2
UNMEASURED_ERROR = 0.3  # of the network's depth, with the gain that was measured nearby or earlier
_SQUARE = np.ones((3, 3), np.uint8)
_REGIONS = 6, 4
_GREY, _NETWORK, _FARTHER, _FUSED = range(4)  # channels at half size. OpenCV warps four as fast as one
_ZERO, _ONE, _THREE = np.float32(0), np.float32(1), np.float32(3)


@dataclass(frozen=True)
class FusedDepth:
    """float32 maps of a shot's size."""

    log_depth: np.ndarray
    error: np.ndarray  # its standard deviation
    weight: np.ndarray  # 1 / the variance with which parallax itself measured it; 0 where it did not


class Carrier:
    """One key frame's depth, ready to be carried. Where it lands is worked out at half size, since every frame pays."""

    def __init__(self, shot: Shot, depth: FusedDepth) -> None:
        size = size_of(shot.half_grey)
        self._pinhole = shot.pinhole.resized(size)
        self._nearest = cv2.resize(cv2.dilate(np.exp(-depth.log_depth), _SQUARE), size)
        log_depth = cv2.resize(depth.log_depth, size)
        is_measured = cv2.resize(cv2.dilate(depth.weight, _SQUARE), size) > MEASURED_WEIGHT
        farther = np.where(is_measured, np.float32(FARTHER_IF_MEASURED), np.float32(NETWORK_FARTHER))
        self._half = cv2.merge([shot.half_grey.astype(np.float32), shot.half_log_depth, farther, log_depth])
        self._full = rimmed(depth.log_depth, depth.error, depth.weight)
        self._usual_gain = cv2.mean(log_depth - shot.half_log_depth)[0]

    def into(self, shot: Shot, step: np.ndarray) -> FusedDepth:
        """`step` is that camera in the key frame's axes. What is new gets the network's depth, with a like gain."""
        landings = transfer_map(pixel_transfer(inverse(step), self._pinhole), self._nearest)
        origins = transfer_map(pixel_transfer(step, self._pinhole), _nearest_landing(self._nearest, landings))
        before = cv2.remap(self._half, origins[0], origins[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        sameness, log_shrinkage = _sameness(before, origins, shot.half_grey, shot.half_log_depth), np.log(origins[2])
        around = self._gain_around(shot, before[..., _FUSED] - log_shrinkage - shot.half_log_depth, sameness)
        log_change = around - sameness * (around + log_shrinkage)  # what is the same has come nearer; the rest gains
        return FusedDepth(*blend(self._full, origins, sameness, log_change, shot.log_depth, UNMEASURED_ERROR))

    def _gain_around(self, shot: Shot, log_gain: np.ndarray, sameness: np.ndarray) -> np.ndarray:
        """A smooth map of the carried depth over the network's, from the parts that are still the same."""
        gains = cv2.resize(sameness * log_gain, _REGIONS, interpolation=cv2.INTER_AREA)
        shares = cv2.resize(sameness, _REGIONS, interpolation=cv2.INTER_AREA)
        if not shot.is_corrected:
            gains += 0.1 * (gains.sum() / (shares.sum() + 1e-6) if shot.relative else self._usual_gain)
        return cv2.resize(gains / (shares + 0.1), size_of(sameness))


@compiled
def _nearest_landing(inverse_depth: Floats2, landings: Floats3) -> np.ndarray:
    """The inverse depth in the other picture. Where two points land on one pixel, the nearer hides the farther."""
    height, width = inverse_depth.shape
    landed = np.zeros((height + 2, width + 2), np.float32)  # with an empty rim, so that each pixel has neighbours
    for y in range(height):
        for x in range(width):
            if _is_inside(landings, y, x):
                column = np.uint32(landings[0, y, x] + np.float32(1.5))
                row = np.uint32(landings[1, y, x] + np.float32(1.5))
                landed[row, column] = max(landed[row, column], inverse_depth[y, x] / landings[2, y, x])
    filled = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            own, beside, unmoved = landed[y + 1, x + 1], _extremes(landed, y, y + 1, y + 2, x)[1], inverse_depth[y, x]
            filled[y, x] = own if own > 0 else beside if beside > 0 else unmoved
    return filled


@compiled
def _sameness(before: Floats3, origins: Floats3, grey: Bytes2, log_depth: Floats2) -> np.ndarray:
    """From 1 where the picture and the network's depth are as they were, to 0 where not, or out of view."""
    height, width = grey.shape
    count = light = light_before = recession = _ZERO
    grey_now, grey_before = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            grey_now[y, x], grey_before[y, x] = grey[y, x], before[y, x, _GREY]
            was_seen = _ONE if _is_inside(origins, y, x) else _ZERO
            count += was_seen
            light += was_seen * grey_now[y, x]
            light_before += was_seen * grey_before[y, x]
            recession += was_seen * (log_depth[y, x] - before[y, x, _NETWORK])
    exposure, recession = light / max(light_before, count, _ONE), recession / max(count, _ONE)

    sameness, changes = np.empty((height, width), np.float32), np.zeros(width + 1, np.float32)
    for y in range(height):
        above, below = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width - 2):
            changes[x + 1] = _picture_change(grey_before, grey_now, exposure, above, y, below, x)
        changes[0], changes[width - 1] = changes[1], changes[width - 2]
        for x in range(width):
            farther = log_depth[y, x] - before[y, x, _NETWORK] - recession
            change = max(changes[x], farther / before[y, x, _FARTHER], farther * np.float32(-1 / NETWORK_NEARER))
            sameness[y, x] = min(max(_THREE - _THREE * change, _ZERO), _ONE if _is_inside(origins, y, x) else _ZERO)
    return sameness


@inlined
def _picture_change(
    before: np.ndarray, now: np.ndarray, exposure: np.float32, above: int, y: int, below: int, left: int
) -> np.float32:
    """The mean difference of 3x3 pixels, over twice what is tolerated there."""
    total = _ZERO
    for x in range(3):
        total += abs(min(before[above, left + x] * exposure, np.float32(255)) - now[above, left + x])
        total += abs(min(before[y, left + x] * exposure, np.float32(255)) - now[y, left + x])
        total += abs(min(before[below, left + x] * exposure, np.float32(255)) - now[below, left + x])
    low_before, high_before = _extremes(before, above, y, below, left)
    low, high = _extremes(now, above, y, below, left)
    return total / (np.float32(2 * 9) * (min(high_before - low_before, high - low) * EDGE_TOLERANCE + GREY_TOLERANCE))


@inlined
def _extremes(values: np.ndarray, above: int, y: int, below: int, left: int) -> tuple[np.float32, np.float32]:
    """The least and the greatest of 3x3 values."""
    low = high = values[y, left]
    for x in range(3):
        low = min(low, values[above, left + x], values[y, left + x], values[below, left + x])
        high = max(high, values[above, left + x], values[y, left + x], values[below, left + x])
    return low, high


@inlined
def _is_inside(places: np.ndarray, y: int, x: int) -> bool:
    """Whether this pixel's place in the other picture has a nearest pixel there."""
    to_x, to_y = places[0, y, x] + np.float32(0.5), places[1, y, x] + np.float32(0.5)
    return (to_x > 0) & (to_x < np.float32(places.shape[2])) & (to_y > 0) & (to_y < np.float32(places.shape[1]))
