"""Where a camera sees corners, how that changes with its pose, and the pose that puts them where they were found.

A corner is a ray with a z of 1, and an inverse depth. It is seen at its x / z and y / z. Poses change as by `nudged`.
"""

import math

import numpy as np

from edge_depth.compiled import Doubles1, Doubles2, Doubles3, compiled, inlined

BY_POSE, BY_DEPTH, ERROR = slice(6), 6, 7  # the terms of a reprojection: derivatives, and the error itself
NEAREST = 0.05  # a corner's depth after a step, over its depth before
DAMPING = 1e-4


@compiled
def reproject(poses: Doubles3, rays: Doubles2, inverse_depth: Doubles1, seen: Doubles3) -> np.ndarray:
    """Kx8x2xN: for each pose, the terms of x and of y of each corner. `seen` is KxNx2."""
    terms = np.empty((len(poses), ERROR + 1, 2, len(rays)))
    for k in range(len(poses)):
        _reproject(poses[k], rays, inverse_depth, seen[k], terms[k])
    return terms


@compiled
def fit_pose(
    start: Doubles2, rays: Doubles2, inverse_depth: Doubles1, seen: Doubles2, least_variance: float, rounds: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Gauss-Newton, in which outliers count little. Gives the pose, its 6x6 Hessian, and the median squared error."""
    count, pose = len(rays), start.copy()
    terms, squared, hessian = np.empty((ERROR + 1, 2, count)), np.empty(count), np.empty((6, 6))
    descent, mean_inverse_depth, variance = np.empty(6), 0.0, least_variance
    for n in range(count):
        mean_inverse_depth += inverse_depth[n] / count
    for _ in range(rounds):
        _reproject(pose, rays, inverse_depth, seen, terms)
        for n in range(count):
            squared[n] = terms[ERROR, 0, n] ** 2 + terms[ERROR, 1, n] ** 2
        variance = max(_median(squared), least_variance)
        for row in range(6):
            for column in range(6):
                hessian[row, column] = _weighted_product(terms, row, column, squared, variance)
            hessian[row, row] += DAMPING * (1 if row < 3 else mean_inverse_depth**2)
            descent[row] = -_weighted_product(terms, row, ERROR, squared, variance)
        _solve(hessian.copy(), descent)
        _nudge(pose, descent)
    return pose, hessian, variance


@inlined
def _reproject(
    pose: np.ndarray, rays: np.ndarray, inverse_depth: np.ndarray, seen: np.ndarray, terms: np.ndarray
) -> None:
    for n in range(len(rays)):
        point_x = point_y = point_z = 0.0
        for axis in range(3):
            offset = rays[n, axis] - inverse_depth[n] * pose[axis, 3]
            point_x += offset * pose[axis, 0]
            point_y += offset * pose[axis, 1]
            point_z += offset * pose[axis, 2]
        near = 1 / max(point_z, NEAREST)
        x, y = point_x * near, point_y * near
        terms[0, 0, n], terms[1, 0, n], terms[2, 0, n] = x * y, -1 - x * x, y
        terms[0, 1, n], terms[1, 1, n], terms[2, 1, n] = 1 + y * y, -x * y, -x
        for side in range(2):
            place, by_depth = y if side else x, 0.0
            for axis in range(3):
                by_point = (pose[axis, side] - place * pose[axis, 2]) * near
                terms[3 + axis, side, n] = -by_point * inverse_depth[n]
                by_depth -= by_point * pose[axis, 3]
            terms[BY_DEPTH, side, n], terms[ERROR, side, n] = by_depth, place - seen[n, side]


@inlined
def _median(values: np.ndarray) -> float:
    """The upper one, found by counting: for few values that is as fast as a sort, and it compiles much faster."""
    median = np.inf
    for n in range(len(values)):
        not_above = 0
        for other in range(len(values)):
            not_above += values[other] <= values[n]
        if not_above > len(values) // 2:
            median = min(median, values[n])
    return median


@inlined
def _weighted_product(terms: np.ndarray, one: int, other: int, squared: np.ndarray, variance: float) -> float:
    total = 0.0
    for n in range(len(squared)):
        product = terms[one, 0, n] * terms[other, 0, n] + terms[one, 1, n] * terms[other, 1, n]
        total += product / (1 + squared[n] / (2 * variance))
    return total


@inlined
def _solve(matrix: np.ndarray, vector: np.ndarray) -> None:
    """Gauss-Jordan for a positive definite matrix, which is used up. The solution replaces the vector."""
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            factor = 0.0 if row == pivot else matrix[row, pivot] / matrix[pivot, pivot]
            vector[row] -= factor * vector[pivot]
            for column in range(len(vector)):
                matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]


@inlined
def _nudge(pose: np.ndarray, change: np.ndarray) -> None:
    """As `nudged`, in place: Rodrigues' formula turns each row."""
    angle = math.sqrt(change[0] ** 2 + change[1] ** 2 + change[2] ** 2) + 1e-300
    u, v, w, sine, cosine = change[0] / angle, change[1] / angle, change[2] / angle, math.sin(angle), math.cos(angle)
    for row in range(3):
        x, y, z = pose[row, 0], pose[row, 1], pose[row, 2]
        along = (x * u + y * v + z * w) * (1 - cosine)
        pose[row, 0] = x * cosine + (y * w - z * v) * sine + u * along
        pose[row, 1] = y * cosine + (z * u - x * w) * sine + v * along
        pose[row, 2] = z * cosine + (x * v - y * u) * sine + w * along
        pose[row, 3] += change[3 + row]
