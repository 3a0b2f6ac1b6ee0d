"""Bundle adjustment of a few key frames: the pictures refine the poses, and give each corner a depth.

Everything is in the newest camera's axes. A corner is its ray there and its inverse depth, so a far one is no trouble.
"""

from dataclasses import dataclass

import numpy as np

from edge_depth.motion.reprojection import BY_DEPTH, BY_POSE, ERROR, reproject
from edge_depth.motion.rigid import nudged, rotation_vector
from edge_depth.scene.curve import median

ITERATIONS = 5
OUTLIER_SIGMAS = 2.0
STEP_OUTLIER_SIGMAS = 5.0
_CROSS = (
    np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)
)  # a vector to its cross product's matrix


@dataclass(frozen=True)
class Step:
    """What is expected of the motion from one key frame to the next, before the pictures are looked at."""

    motion: np.ndarray  # 4x4: the later camera in the earlier one's axes
    covariance: np.ndarray  # 6x6: of its rotation in radians, then of its translation in metres


@dataclass(frozen=True)
class Corners:
    rays: np.ndarray  # Nx3, in the newest key frame, with a z of 1
    seen: np.ndarray  # KxNx2: x / z and y / z in each earlier key frame, NaN where the corner was not yet followed
    noise: np.ndarray  # K: the standard deviation of `seen`
    expected: np.ndarray  # N: inverse depth
    expected_error: np.ndarray  # N: its relative standard deviation
    is_guessed: np.ndarray  # N: the network gave it, so it is off by one more factor, which all such corners share
    scale_error: float  # the standard deviation of the log of that factor


@dataclass(frozen=True)
class Adjusted:
    poses: np.ndarray  # Kx4x4: the earlier cameras
    inverse_depth: np.ndarray
    inverse_error: np.ndarray  # its standard deviation, by parallax alone
    misfit: np.ndarray  # of each corner: the root mean square of its reprojection errors, in standard deviations
    scale_error: float  # the relative standard deviation that all depths share


def adjust(poses: np.ndarray, inverse_depth: np.ndarray, corners: Corners, steps: list[Step]) -> Adjusted:
    """Starts from these poses, oldest first, and inverse depths. `steps[k]` leads from camera k to the next."""
    count, size = len(poses), 6 * len(poses) + 1  # the last unknown is the log of the expected depths' factor
    is_seen = np.isfinite(corners.seen[..., 0])
    seen, trust = np.ascontiguousarray(np.nan_to_num(corners.seen)), is_seen / corners.noise[:, None] ** 2
    views = np.maximum(is_seen.sum(axis=0), 1)
    motions = np.array([step.motion for step in steps])
    precisions = np.linalg.inv([step.covariance for step in steps])
    log_scale = float(np.log(median(inverse_depth / corners.expected)))
    for iteration in range(ITERATIONS):
        terms = reproject(poses, corners.rays, inverse_depth, seen)
        squared = (terms[:, ERROR] ** 2).sum(axis=1) * trust
        misfit = np.sqrt(squared.sum(axis=0) / views)
        # The first rounds are lenient, so that a start that is some pixels off does not make every corner an outlier.
        limit = OUTLIER_SIGMAS * max(median(misfit) / 1.5, 1) * (2 if iteration < 2 else 1)
        weights = trust / (1 + (squared + misfit**2) / (2 * limit**2))

        weighted = terms * weights[:, None, None]
        products = weighted.reshape(count, ERROR + 1, -1) @ terms.reshape(count, ERROR + 1, -1).transpose(0, 2, 1)
        with_depth = np.einsum("ktsn,ksn->ktn", weighted, terms[:, BY_DEPTH])
        hessian, gradient = np.zeros((size, size)), np.zeros(size)
        hessian[:-1, :-1], gradient[:-1] = _step_equations(poses, motions, precisions)
        for k, block in enumerate(products):
            hessian[6 * k : 6 * k + 6, 6 * k : 6 * k + 6] += block[BY_POSE, BY_POSE]
        gradient[:-1] += products[:, BY_POSE, ERROR].ravel()

        expected = corners.expected * np.exp(log_scale * corners.is_guessed)
        surprise = (inverse_depth / expected - 1) / corners.expected_error
        pull = 1 / ((expected * corners.expected_error) ** 2 * (1 + surprise**2))
        parallax = with_depth[:, BY_DEPTH].sum(axis=0)
        depth_hessian = parallax + pull
        depth_gradient = with_depth[:, ERROR].sum(axis=0) + pull * (inverse_depth - expected)
        by_scale = pull * inverse_depth * corners.is_guessed
        mixed = np.concatenate([*with_depth[:, BY_POSE], -by_scale[None]]).T
        hessian[-1, -1] = by_scale @ inverse_depth + corners.scale_error**-2
        gradient[-1] = by_scale @ (expected - inverse_depth) + log_scale / corners.scale_error**2

        coupling = mixed / depth_hessian[:, None]
        hessian -= mixed.T @ coupling
        change = np.linalg.solve(hessian, coupling.T @ depth_gradient - gradient)
        change /= max(abs(change[-1]) / 0.7, 1)
        inverse_depth = inverse_depth - depth_gradient / depth_hessian - coupling @ change
        poses = np.array([nudged(pose, own) for pose, own in zip(poses, change[:-1].reshape(-1, 6), strict=True)])
        log_scale += change[-1]

    covariance = np.linalg.inv(hessian)
    # What the expected depths added is taken out again, so that the fusion does not count the network twice.
    parallax = np.maximum(parallax, 1e-6 * pull)
    measured = inverse_depth + (inverse_depth - expected) * (pull / parallax).clip(0, 10)
    variance = 1 / parallax + ((coupling @ covariance) * coupling).sum(axis=1)
    shares = parallax / depth_hessian
    by_poses = shares @ coupling / max(shares @ inverse_depth, 1e-12)  # how the mean inverse depth follows them
    return Adjusted(
        poses, measured, np.sqrt(np.abs(variance)), misfit, float(np.sqrt(abs(by_poses @ covariance @ by_poses)))
    )


def _step_equations(poses: np.ndarray, motions: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian and the gradient by the poses, of the steps' misses from the expected motions."""
    count, later = len(poses), np.concatenate([poses[1:], np.eye(4)[None]])
    back = poses[:, :3, :3].transpose(0, 2, 1)
    turns, travels = back @ later[:, :3, :3], (back @ (later - poses)[:, :3, 3:])[..., 0]
    errors = np.empty((count, 6))
    errors[:, :3] = [rotation_vector(each) for each in motions[:, :3, :3].transpose(0, 2, 1) @ turns]
    errors[:, 3:] = travels - motions[:, :3, 3]

    slopes, own = np.zeros((count, 6, count + 1, 6)), np.arange(count)  # of each step, by each camera
    slopes[own, :3, own, :3], slopes[own, :3, own + 1, :3] = -turns.transpose(0, 2, 1), np.eye(3)
    slopes[own, 3:, own, :3] = (travels @ _CROSS).reshape(count, 3, 3)
    slopes[own, 3:, own, 3:], slopes[own, 3:, own + 1, 3:] = -back, back
    by_poses = slopes[:, :, :-1].reshape(count, 6, -1)  # the newest camera is fixed

    # Rotation and translation are doubted apart: a wrong heading must not cost the step its length.
    parts = (errors[..., None] * (precisions @ errors[..., None])).reshape(count, 2, 3).sum(axis=2)
    doubts = 1 + parts.repeat(3, axis=1) / STEP_OUTLIER_SIGMAS**2
    weighted = ((precisions / doubts[..., None]).transpose(0, 2, 1) @ by_poses).reshape(6 * count, -1).T
    return weighted @ by_poses.reshape(6 * count, -1), weighted @ errors.ravel()
