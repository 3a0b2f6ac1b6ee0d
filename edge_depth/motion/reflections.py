"""Keeps a glossy floor from sinking. Parallax measures what the floor reflects, and puts that below the floor.

A drop looks the same, except at its far end. So a floor is taken as whole only if it shows reflections, and only where
its look runs on from the camera to an edge, such as a wall's foot, that is measured at the floor's own height.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.motion.parallax import Measured
from edge_depth.motion.rigid import rays_of
from edge_depth.motion.shot import Shot
from edge_depth.scene.scan_edges import find_edges
from edge_depth.scene.scan_fan import FLOOR_ROWS, Fan, make_fan
from edge_depth.scene.scan_sight import MIN_HEIGHT_M

# A reflection continues the upright lines above a foot, but more faintly than a wall does that goes on below a brink.
MIRRORED_ROWS = np.arange(4, 13)[:, None]
REFLECTED_SHARES, LEAST_LIKENESS, LEAST_BEARINGS = (0.12, 0.6), 0.45, 10
# Straight ahead, parallax hardly measures a far foot. So its height is a mean over many bearings.
FOOT_ROWS, FOOT_BEARINGS, FOOT_WEIGHT = np.arange(3)[:, None], 31, 2
FOOT_HEIGHTS_M, TELLING_HEIGHTS_M = (-0.05, 0.1), (-0.3, 0.15)
SUNK_M, SUNK_SHARE = 0.03, 0.05  # of its weight, so that a hole that is measured well still shows


@dataclass(frozen=True)
class GlossyFloor:
    """A key frame's floor. The arrays have a value for each of the fan's bearings."""

    pinhole: Intrinsics
    mount: Mount
    fan: Fan
    edge_m: np.ndarray  # inf where the floor's look does not end
    edge_rows: np.ndarray

    def whole(self, measured: Measured) -> np.ndarray:
        """bool for each pixel: it is on the way to an edge at the floor's height."""
        fan, at_edge = self.fan, (np.minimum(self.edge_rows + FOOT_ROWS, FLOOR_ROWS - 1), self.fan.columns)
        heights_m = _heights_m(fan, measured.log_depth)[at_edge].clip(*TELLING_HEIGHTS_M)
        weights = fan.sample(measured.weight)[at_edge] * (has_edge := np.isfinite(self.edge_m))
        weight, total_m = cv2.blur(np.stack([weights, weights * heights_m]).mean(axis=1), (FOOT_BEARINGS, 1))
        is_foot = (FOOT_HEIGHTS_M[0] * weight < total_m) & (total_m < FOOT_HEIGHTS_M[1] * weight)
        reach_m = np.where(has_edge & is_foot & (weight > FOOT_WEIGHT), self.edge_m, 0)
        columns, floor_m, _ = _pixel_rays(self.pinhole, self.mount)
        return floor_m < np.append(reach_m, 0)[columns]

    def without_reflections(self, measured: Measured, whole: np.ndarray) -> Measured:
        *_, rises = _pixel_rays(self.pinhole, self.mount)
        is_sunk = self.mount.height_m + rises * np.exp(measured.log_depth) < -SUNK_M
        return Measured(measured.log_depth, np.where(whole & is_sunk, SUNK_SHARE * measured.weight, measured.weight))


def glossy_floor(shot: Shot) -> GlossyFloor | None:
    """None for a matt floor. Also without poses: the floor then gives the scale, so its height proves nothing."""
    if shot.mount is None or shot.given_pose is None or not shot.is_corrected:
        return None
    fan = make_fan(shot.pinhole, shot.mount, math.radians(1))
    nothing_flat = np.zeros((FLOOR_ROWS, len(fan.angles)), bool)
    edge_m = find_edges(shot.rgb, fan, _heights_m(fan, shot.log_depth), nothing_flat, MIN_HEIGHT_M).range_m
    rows = np.count_nonzero(fan.floor_m[:FLOOR_ROWS] < edge_m, axis=0)
    columns = 1 + np.flatnonzero((np.isfinite(edge_m) & (rows > MIRRORED_ROWS[-1]))[1:-1])
    if len(columns) <= LEAST_BEARINGS or not _mirrors(fan.sample(cv2.blur(shot.grey, (3, 3))), rows[columns], columns):
        return None
    return GlossyFloor(shot.pinhole, shot.mount, fan, edge_m, rows)


def _mirrors(grey: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether the changes from one bearing to the next are alike above and below these rays."""
    sides = np.minimum(np.stack([rows + MIRRORED_ROWS, rows - MIRRORED_ROWS]), len(grey) - 1)
    changes = grey[sides, columns + 1].astype(np.float32) - grey[sides, columns - 1]
    above, below = np.sort(changes, axis=1)[:, len(MIRRORED_ROWS) // 2]
    share = above @ below / (above @ above + 1)
    likeness = above @ below / math.sqrt((above @ above + 1) * (below @ below + 1))
    return bool(REFLECTED_SHARES[0] < share < REFLECTED_SHARES[1] and likeness > LEAST_LIKENESS)


def _heights_m(fan: Fan, log_depth: np.ndarray) -> np.ndarray:
    return fan.height_m + fan.rise_per_depth * np.exp(fan.sample(log_depth))


@lru_cache(8)
def _pixel_rays(pinhole: Intrinsics, mount: Mount) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Maps of each pixel's column in the fan or -1, its range on the floor, and its rise for each metre of depth."""
    shape = pinhole.size[::-1]
    rays = (rays_of(np.indices(shape)[::-1].reshape(2, -1).T, pinhole) @ mount.rotation.T).astype(np.float32, "C")
    columns, ranges = (each.reshape(shape) for each in make_fan(pinhole, mount, math.radians(1)).locate(rays))
    rises = rays[:, 2].reshape(shape).copy()
    return columns, ranges * mount.height_m / np.maximum(-rises, 1e-6), rises
