"""Finds a camera's step from corners whose depth is roughly known, and checks a given step against it."""

import math
from dataclasses import dataclass

import numpy as np

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.motion.reprojection import BY_DEPTH, ERROR, fit_pose, reproject
from edge_depth.motion.rigid import (
    inverse,
    length_m,
    pixel_transfer,
    rays_of,
    rotation_vector,
    transfer_pixels,
    turn_rad,
)
from edge_depth.scene.curve import median

MIN_CORNERS = 8
NOISE_PIXELS = 0.3
MAX_MISS_PIXELS = 3.0
INDEPENDENT_CORNERS = 4  # errors of depth are alike over a surface, so more corners say no more

# How far a given step may be off before it is doubted, as standard deviations. Cheap odometry is well within them.
TURN_ERROR_RAD, TURN_ERROR_SHARE, TRAVEL_ERROR_SHARE = math.radians(0.4), 0.08, 0.15
LEVER_SHARE = 0.03  # of the depth: how far the lens may be from where the poses put it, which shows in a turn
MAX_SIGMAS = 5.0
PROBATION, MAX_PROBATION, PROOF_STEPS = 3, 20, 4  # in key frames
MEMORY = 0.7  # of the errors so far, at each step


@dataclass(frozen=True)
class Located:
    step: np.ndarray  # 4x4: the later camera in the earlier one's axes, in the unit of the corners' depth
    precision: np.ndarray  # 6x6: the inverse of its covariance, for `nudged`
    rays: np.ndarray  # Nx3: the corners before the step
    inverse_depth: np.ndarray
    seen: np.ndarray  # Nx2: their x / z and y / z after it
    noise: float  # of `seen`


def expected_places(
    corners: np.ndarray, inverse_depth: np.ndarray, step: np.ndarray, pinhole: Intrinsics
) -> np.ndarray:
    """float32 Nx2: where the corners are after the step."""
    return transfer_pixels(pixel_transfer(inverse(step), pinhole), corners, inverse_depth)


def locate(
    corners: np.ndarray,
    inverse_depth: np.ndarray,
    found: np.ndarray,
    start: np.ndarray,
    pinhole: Intrinsics,
    rounds: int,
) -> Located | None:
    """The step that takes most of the corners to where they were found, or None if none does."""
    if len(corners) < MIN_CORNERS:
        return None
    rays, seen = rays_of(corners, pinhole), rays_of(found, pinhole)[:, :2].copy()
    noise = NOISE_PIXELS / pinhole.focal
    step, hessian, variance = fit_pose(start, rays, inverse_depth, seen, noise**2, rounds)
    if not math.sqrt(variance) * pinhole.focal <= MAX_MISS_PIXELS:
        return None
    return Located(step, hessian * (INDEPENDENT_CORNERS / (variance * len(corners))), rays, inverse_depth, seen, noise)


class PoseCheck:
    """Tells when given steps do not fit the pictures. Errors add up, so a small one that lasts is noticed too."""

    def __init__(self) -> None:
        self._error, self._covariance = np.zeros(6), np.zeros((6, 6))
        self._fitting, self._needed = 0, 0  # steps in a row that have fitted, and how many must before they are used

    @property
    def rejects(self) -> bool:
        return self._fitting < self._needed

    @property
    def is_unproven(self) -> bool:
        """Whether the poses are in use, but for so few steps that they may have fitted by chance."""
        return 0 <= self._fitting - self._needed < PROOF_STEPS

    def add(self, given: np.ndarray, seen: Located, scales: tuple[float, float]) -> None:
        """`scales` are the least and the most that the corners' depth may be, over the true depth."""
        travel, seen_travel, turn = given[:3, 3], seen.step[:3, 3], turn_rad(given)
        scale = np.clip(travel @ seen_travel / max(travel @ travel, 1e-18), *scales)
        error = np.concatenate([rotation_vector((inverse(given) @ seen.step)[:3, :3]), seen_travel - scale * travel])
        travel_error = TRAVEL_ERROR_SHARE * scale * length_m(given) + LEVER_SHARE * turn / median(seen.inverse_depth)
        covariance = np.linalg.inv(seen.precision) + np.diag(
            np.repeat([TURN_ERROR_RAD + TURN_ERROR_SHARE * turn, travel_error], 3) ** 2
        )
        if _is_parallax(given, seen, scales):
            error = np.zeros(6)
        self._error, self._covariance = MEMORY * self._error + error, MEMORY**2 * self._covariance + covariance
        if max(_sigmas(error, covariance), _sigmas(self._error, self._covariance)) < MAX_SIGMAS:
            self._fitting += 1
            return
        if not self.rejects:  # poses that fail again and again must prove themselves for longer each time
            self._needed = min(max(3 * self._needed, PROBATION), MAX_PROBATION) if self.is_unproven else PROBATION
        self._error, self._covariance, self._fitting = np.zeros(6), np.zeros((6, 6)), 0


def _is_parallax(given: np.ndarray, seen: Located, scales: tuple[float, float]) -> bool:
    """Whether the given step explains the corners' flow with some other shape of the scene than the one assumed."""
    terms = reproject(given[None], seen.rays, np.zeros(len(seen.rays)), seen.seen[None])[0]
    (flow_x, flow_y), (way_x, way_y) = -terms[ERROR], terms[BY_DEPTH]
    length = np.hypot(way_x, way_y) + 1e-12
    along, aside = (flow_x * way_x + flow_y * way_y) / length, (flow_x * way_y - flow_y * way_x) / length
    scale = median(along / (length * seen.inverse_depth))
    is_on_its_line = np.abs(aside) < seen.noise + TRAVEL_ERROR_SHARE / 2 * along
    return bool(scales[0] < scale < scales[1] and np.mean(is_on_its_line & (along > seen.noise)) > 0.7)


def _sigmas(error: np.ndarray, covariance: np.ndarray) -> float:
    return math.sqrt(abs(error @ np.linalg.solve(covariance, error)))
