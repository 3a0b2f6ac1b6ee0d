"""One frame as the motion stage sees it: a small picture, and what was believed of its depth before."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.metrics import has_value
from edge_depth.motion.flow import Pyramid, pyramid_of
from edge_depth.motion.parallax import texture_of
from edge_depth.motion.rigid import rays_of
from edge_depth.resize import resize_image, resize_labels, size_of
from edge_depth.scene.warnings import NO_FLOOR

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

MAX_PIXELS = 192 * 144
SIGMAS_IN_INTERVAL = 1.645  # half of a 90% interval
USUAL_ERROR = 0.2  # of a corrected depth whose model gives no uncertainty
MIN_FLOOR_DIP = 0.08
TILT_ERROR_RAD = math.radians(0.7)  # of a mount, on a body that rocks

_resized = lru_cache(16)(Intrinsics.resized)


@dataclass(frozen=True, eq=False)
class Shot:
    """Maps are of the picture's size, and each is made when it is first read."""

    prediction: "Prediction"
    relative: bool  # the model's depth has no unit of its own
    mount: Mount | None
    given_pose: np.ndarray | None

    @cached_property
    def rgb(self) -> np.ndarray:
        rgb = self.prediction.rgb
        zoom = math.sqrt(MAX_PIXELS / (rgb.shape[0] * rgb.shape[1]))
        return rgb if zoom >= 1 else resize_image(rgb, (round(rgb.shape[1] * zoom), round(rgb.shape[0] * zoom)))

    @cached_property
    def grey(self) -> np.ndarray:
        return cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)

    @cached_property
    def half_grey(self) -> np.ndarray:
        return cv2.resize(self.grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    @cached_property
    def pyramid(self) -> Pyramid:
        return pyramid_of(self.grey, 3)

    @cached_property
    def half_log_depth(self) -> np.ndarray:
        return cv2.resize(self.log_depth, size_of(self.half_grey))

    @cached_property
    def texture(self) -> np.ndarray:
        return texture_of(self.grey)

    @cached_property
    def pinhole(self) -> Intrinsics:
        assert self.prediction.intrinsics
        return _resized(self.prediction.intrinsics, size_of(self.rgb))

    @cached_property
    def has_value(self) -> np.ndarray | None:
        """None if every pixel has one."""
        return None if self._known is None else resize_labels(self._known, size_of(self.rgb)).view(bool)

    @cached_property
    def _known(self) -> np.ndarray | None:
        known = has_value(self.prediction.depth).view(np.uint8)
        return None if cv2.countNonZero(known) == known.size else known

    @cached_property
    def log_depth(self) -> np.ndarray:
        """Where there is no value, that of the farthest pixel."""
        depth = self.prediction.depth
        if self._known is not None:
            _, farthest, _, _ = cv2.minMaxLoc(depth, self._known)
            depth = cv2.copyTo(depth, self._known, np.full_like(depth, max(farthest, 1e-3)))
        return cv2.resize(np.log(depth), size_of(self.rgb))

    @property
    def is_corrected(self) -> bool:
        """Whether the floor or anchors gave this frame its metres."""
        has_floor = self.mount is not None and NO_FLOOR not in self.prediction.warnings
        return has_floor or self.prediction.anchors is not None

    @cached_property
    def error(self) -> np.ndarray:
        """The relative standard deviation of a corrected depth."""
        depth, uncertainty = self.prediction.depth, self.prediction.uncertainty
        if uncertainty is None:
            return np.full(self.grey.shape, USUAL_ERROR, np.float32)
        share = np.divide(uncertainty, depth * SIGMAS_IN_INTERVAL, out=np.ones_like(depth), where=has_value(depth))
        return cv2.resize(share.clip(0.02, 1), size_of(self.rgb))

    def floor_dips(self, pixels: np.ndarray, inverse_depth: np.ndarray, tolerance: float = 0.2) -> np.ndarray:
        """How far each pixel's ray falls for each metre of depth, where that depth is about the floor's; else 0."""
        if self.mount is None:
            return np.zeros(len(pixels))
        dips = -(rays_of(pixels, self.pinhole) @ self.mount.rotation[2])
        is_near = np.abs(dips - inverse_depth * self.mount.height_m) < tolerance * dips + TILT_ERROR_RAD
        return dips * (is_near & (dips > MIN_FLOOR_DIP))


def values_at(values: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Of a map, at the nearest pixel to each of Nx2 places inside it."""
    columns, rows = np.rint(pixels).astype(np.intp).T
    return values[rows, columns]
