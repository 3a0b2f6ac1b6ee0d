"""What a range sensor measured, as obstacles on the floor."""

import numpy as np

from edge_depth.scene.scan_fan import Fan
from edge_depth.scene.scan_rays import TILT_RAD

NOISE_M = 0.03


def anchors_in_band(anchors: np.ndarray | None, fan: Fan, lowest_m: float, highest_m: float) -> np.ndarray:
    """Nx2 (ahead, left) of the anchors between two heights, without those that may lie on the floor."""
    if anchors is None:
        return np.empty((0, 2), np.float32)
    points = (anchors @ fan.rotation.T).astype(np.float32)
    noise_m = np.minimum(NOISE_M + 2 * TILT_RAD * np.hypot(*points[:, :2].T), 0.9 * fan.height_m)
    heights_m = points[:, 2] + fan.height_m
    return points[(heights_m >= np.maximum(lowest_m, noise_m)) & (heights_m <= highest_m), :2].copy()
