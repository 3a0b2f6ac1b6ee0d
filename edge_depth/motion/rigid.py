"""Rigid motions as 4x4 matrices, and what they do to a pinhole's pixels."""

import math
from functools import lru_cache

import cv2
import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.compiled import Doubles1, Doubles2, Floats2, compiled

# The least depth over its earlier one. So what is behind the camera lands far outside the picture.
_NEAREST = np.float32(1e-3)


def inverse(pose: np.ndarray) -> np.ndarray:
    (a, b, c, x), (d, e, f, y), (g, h, i, z), _ = pose.tolist()
    rows = (a, d, g), (b, e, h), (c, f, i)
    return np.array([*((u, v, w, -u * x - v * y - w * z) for u, v, w in rows), (0, 0, 0, 1)], np.float64)


def rigid(motion: np.ndarray) -> np.ndarray:
    """The motion without the rounding errors of many products, which would otherwise grow from frame to frame."""
    result = motion.copy()
    result[:3, :3] = cv2.Rodrigues(rotation_vector(motion[:3, :3]))[0]
    return result


def rotation_vector(rotation: np.ndarray) -> np.ndarray:
    return cv2.Rodrigues(rotation)[0].ravel()


def turn_rad(motion: np.ndarray) -> float:
    (a, b, c), (d, e, f), (g, h, i) = motion[:3, :3].tolist()
    return math.atan2(math.hypot(h - f, c - g, d - b), a + e + i - 1)


def length_m(motion: np.ndarray) -> float:
    return math.hypot(*motion[:3, 3].tolist())


def nudged(pose: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The pose turned about its own axes by the first three numbers, and moved by the last three."""
    result = pose.copy()
    result[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(change[:3])[0]
    result[:3, 3] += change[3:]
    return result


def rays_of(pixels: np.ndarray, pinhole: Intrinsics) -> np.ndarray:
    """Nx3 rays with a z of 1, for Nx2 pixels."""
    from_pixels = _camera_matrices(pinhole)[1]
    return pixels @ from_pixels[:3, :2].T + from_pixels[:3, 2]


def pixel_transfer(motion: np.ndarray, pinhole: Intrinsics) -> np.ndarray:
    """3x4: takes (x, y, 1, inverse depth) in one picture to homogeneous pixels in another.

    `motion` takes points from the first camera's axes to the second's. The third output is the new depth over the old.
    """
    to_pixels, from_pixels = _camera_matrices(pinhole)
    return to_pixels @ motion @ from_pixels


@lru_cache(16)
def _camera_matrices(pinhole: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """From a ray with its inverse depth to a pixel (3x4), and from a pixel with its inverse depth back (4x4)."""
    matrix = np.array([[pinhole.fx, 0, pinhole.cx, 0], [0, pinhole.fy, pinhole.cy, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return matrix[:3], np.linalg.inv(matrix)


@compiled
def transfer_map(transfer: Doubles2, inverse_depth: Floats2) -> np.ndarray:
    """float32 3xHxW: where each pixel lands, as x and y, and its depth there over its depth here."""
    height, width = inverse_depth.shape
    moved = np.empty((3, height, width), np.float32)
    for y in range(height):
        for axis in range(3):
            by_x, by_depth = np.float32(transfer[axis, 0]), np.float32(transfer[axis, 3])
            start = np.float32(transfer[axis, 1] * y + transfer[axis, 2])
            for x in range(width):
                moved[axis, y, x] = start + by_x * np.float32(np.int32(x)) + by_depth * inverse_depth[y, x]
        for x in range(width):
            moved[2, y, x] = ratio = max(moved[2, y, x], _NEAREST)
            moved[0, y, x] /= ratio
            moved[1, y, x] /= ratio
    return moved


@compiled
def transfer_pixels(transfer: Doubles2, pixels: Floats2, inverse_depth: Doubles1) -> np.ndarray:
    """float32 Nx2: where each of Nx2 pixels lands."""
    moved = np.empty((len(pixels), 2), np.float32)
    for n in range(len(pixels)):
        x, y, near = pixels[n, 0], pixels[n, 1], inverse_depth[n]
        ratio = max(transfer[2, 0] * x + transfer[2, 1] * y + transfer[2, 2] + transfer[2, 3] * near, _NEAREST)
        for axis in range(2):
            row = transfer[axis]
            moved[n, axis] = (row[0] * x + row[1] * y + row[2] + row[3] * near) / ratio
    return moved
