"""The last few key frames, the corners that run through them, and their poses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge_depth.motion.adjustment import Adjusted, Corners, Step, adjust
from edge_depth.motion.locating import MIN_CORNERS
from edge_depth.motion.parallax import EarlierView
from edge_depth.motion.rigid import inverse, length_m, pixel_transfer, rays_of, turn_rad
from edge_depth.motion.shot import TILT_ERROR_RAD, Shot, values_at
from edge_depth.motion.tracks import find_corners
from edge_depth.resize import size_of
from edge_depth.scene.curve import median

MAX_FRAMES, MAX_AGE = 7, 24  # the age is counted in key frames
MIN_SHARED_CORNERS = 20
TRACK_NOISE_PIXELS = 0.18  # of each step; it adds up as a corner is followed
MAX_MISFIT = 3.5
# Standard deviations of a step of odometry.
TURN_ERROR_RAD, TURN_ERROR_SHARE, TRAVEL_ERROR_SHARE = math.radians(0.05), 0.015, 0.035
LEVER_ERROR_M = 0.04  # how far the lens may be from where the poses put it, which shows in a turn
# Of a corner's inverse depth. They are wide, since the errors of all corners are much alike.
NETWORK_ERROR, FLOOR_ERROR = 2.5, 0.06
ON_FLOOR, NEAR_FLOOR, SETTLING_FRAMES = 0.08, 0.35, 3  # in the first steps, one slip of a wheel is a large error
FLOOR_DOUBT_WITH_POSES = 2.5
WANTED_PARALLAX_PIXELS = 20.0, 9.0, 4.0  # one view for each
MIN_PARALLAX_PIXELS = 0.7
_VIEW_GRID = np.indices((8, 8)).reshape(2, -1).T / 7  # where a view's parallax is judged


@dataclass(frozen=True)
class _Earlier:
    texture: np.ndarray
    pose: np.ndarray  # in the newest key frame's axes
    step: Step  # to the next one
    age: int


class Window:
    def __init__(self, shot: Shot) -> None:
        self.shot = shot
        self.corners = np.zeros((0, 2), np.float32)  # in the newest key frame
        self.forget()
        self._add_corners()

    def forget(self) -> None:
        """Drops all key frames but the newest."""
        self._earlier: list[_Earlier] = []
        self._seen = np.zeros((0, len(self.corners), 2))

    def advance(
        self, shot: Shot, found: np.ndarray, is_found: np.ndarray, inverse_depth: np.ndarray, step: Step, is_given: bool
    ) -> tuple[np.ndarray, Adjusted, np.ndarray]:
        """Adds a key frame, in which the corners were found. Gives the corners, their depth, and the refined step.

        is_given: the step is from odometry. Otherwise the floor gives the scale.
        """
        seen = np.concatenate([self._seen, rays_of(self.corners, shot.pinhole)[None, :, :2]])
        back = inverse(step.motion)
        earlier = [*self._earlier, _Earlier(self.shot.texture, np.eye(4), step, 0)]
        self._earlier = [replace(each, pose=back @ each.pose, age=each.age + 1) for each in earlier]
        self.shot, self.corners, self._seen = shot, found[is_found], seen[:, is_found]
        self._thin()
        poses, steps = np.stack([each.pose for each in self._earlier]), [each.step for each in self._earlier]
        adjusted = adjust(poses, inverse_depth[is_found], self._expected(inverse_depth[is_found], is_given), steps)
        self._earlier = [replace(each, pose=pose) for each, pose in zip(self._earlier, adjusted.poses, strict=True)]
        refined, corners = inverse(adjusted.poses[-1]), self.corners
        if not is_given:  # so that the scale lasts while no floor is in view
            self._earlier[-1] = replace(self._earlier[-1], step=odometry_step(refined, inverse_depth, doubt=2))
        fits = adjusted.misfit < MAX_MISFIT
        self.corners, self._seen = self.corners[fits], self._seen[:, fits]
        self._add_corners()
        return corners, adjusted, refined

    def views(self, inverse_depth: np.ndarray) -> list[EarlierView]:
        """The earlier key frames that suit a sweep, given the newest one's rough inverse depth."""
        size = size_of(inverse_depth)
        pixels = _VIEW_GRID * np.subtract(size, 5) + 2
        points = np.vstack([pixels.T, np.ones(len(pixels)), values_at(inverse_depth, pixels)])
        transfers = np.array([pixel_transfer(inverse(each.pose), self.shot.pinhole) for each in self._earlier])
        near, far = transfers @ points, transfers[..., :3] @ points[:3]
        near, far = (moved[:, :2] / np.maximum(moved[:, 2:], 1e-3) for moved in (near, far))
        in_views = ((near >= 0) & (near < np.reshape(size, (2, 1)))).all(axis=1)
        shifts, usable = np.linalg.norm(near - far, axis=1), []
        for each, transfer, shift, in_view in zip(self._earlier, transfers, shifts, in_views, strict=True):
            seen = np.sort(shift[in_view])
            if len(seen) > 0.4 * len(shift) and (parallax := seen[round(0.3 * (len(seen) - 1))]) > MIN_PARALLAX_PIXELS:
                usable.append((parallax, EarlierView(each.texture, transfer)))
        views, zoom = [], min(max((parallax for parallax, _ in usable), default=0) / WANTED_PARALLAX_PIXELS[0], 1)
        for wanted in WANTED_PARALLAX_PIXELS[: len(usable)]:
            misses = [abs(math.log(parallax / (wanted * math.sqrt(zoom)))) for parallax, _ in usable]
            views.append(usable.pop(int(np.argmin(misses)))[1])
        return views

    def _expected(self, inverse_depth: np.ndarray, is_given: bool) -> Corners:
        shot = self.shot
        expected = np.exp(-values_at(shot.log_depth, self.corners)).astype(np.float64)
        dip = shot.floor_dips(self.corners, expected) * shot.is_corrected
        # The network takes the floor below a drop for the floor too. The depth so far knows better.
        tolerance = ON_FLOOR if len(self._earlier) > SETTLING_FRAMES else NEAR_FLOOR
        dip *= shot.floor_dips(self.corners, inverse_depth, tolerance) > 0
        error = np.full(len(dip), NETWORK_ERROR)
        if shot.mount and (on_floor := dip > 0).any():
            expected[on_floor] = dip[on_floor] / shot.mount.height_m
            doubt = FLOOR_DOUBT_WITH_POSES if is_given else 1
            error[on_floor] = doubt * np.hypot(FLOOR_ERROR, TILT_ERROR_RAD / dip[on_floor])
        noise = TRACK_NOISE_PIXELS * np.sqrt([each.age for each in self._earlier]) / shot.pinhole.focal
        scale_error = 0.3 if shot.is_corrected and not is_given else 100
        return Corners(rays_of(self.corners, shot.pinhole), self._seen, noise, expected, error, dip == 0, scale_error)

    def _thin(self) -> None:
        """Keeps recent key frames close together, and older ones farther apart."""
        while len(self._earlier) > 1 and (
            self._earlier[0].age > MAX_AGE
            or np.isfinite(self._seen[0, :, 0]).sum()
            < min(MIN_SHARED_CORNERS, max(len(self.corners) // 4, MIN_CORNERS))
        ):
            self._earlier, self._seen = self._earlier[1:], self._seen[1:]
        if len(self._earlier) > MAX_FRAMES:
            ages = np.array([each.age for each in self._earlier])
            index = 1 + int(np.argmin((ages[:-2] - ages[2:]) / (ages[1:-1] + 1)))
            first, second = self._earlier[index - 1].step, self._earlier.pop(index).step
            joined = Step(first.motion @ second.motion, first.covariance + second.covariance)
            self._earlier[index - 1] = replace(self._earlier[index - 1], step=joined)
            self._seen = np.delete(self._seen, index, axis=0)

    def _add_corners(self) -> None:
        new = find_corners(self.shot.grey, self.corners)
        if self.shot.has_value is not None:
            new = new[values_at(self.shot.has_value, new)]
        self.corners = np.concatenate([self.corners, new])
        self._seen = np.concatenate([self._seen, np.full((len(self._seen), len(new), 2), np.nan)], axis=1)


def odometry_step(motion: np.ndarray, inverse_depth: np.ndarray, doubt: float = 1) -> Step:
    """The corners' inverse depth says what a negligible distance is here."""
    turn = TURN_ERROR_RAD + TURN_ERROR_SHARE * turn_rad(motion)
    travel = math.hypot(TRAVEL_ERROR_SHARE * length_m(motion), LEVER_ERROR_M * turn_rad(motion))
    travel += 3e-4 / median(inverse_depth)
    return Step(motion, np.diag((doubt * np.repeat([turn, travel], 3)) ** 2))


def floor_step(motion: np.ndarray, up: np.ndarray, height_m: float) -> Step:
    """A step that is known only from the pictures. The camera stays at its height."""
    covariance, upright = np.eye(6) * math.radians(2) ** 2, np.outer(up, up)
    rise_m = 0.003 * height_m + 0.03 * length_m(motion)
    covariance[3:, 3:] = (height_m + length_m(motion)) ** 2 * (np.eye(3) - upright) + rise_m**2 * upright
    level = motion.copy()
    level[:3, 3] -= upright @ motion[:3, 3]
    return Step(level, covariance)
