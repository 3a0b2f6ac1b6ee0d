"""Follows the camera from a key frame to each later frame. Every frame pays for this, so it uses few corners."""

from functools import cached_property

import cv2
import numpy as np

from edge_depth.motion.carry import FusedDepth
from edge_depth.motion.flow import flow
from edge_depth.motion.locating import expected_places, locate
from edge_depth.motion.mapper import KeyFrame, given_step
from edge_depth.motion.rigid import inverse, length_m, rigid, turn_rad
from edge_depth.motion.shot import Shot
from edge_depth.motion.tracks import is_inside

QUICK_CORNERS = 32
STILL_GREY = 3  # a picture in which nothing has changed by more is taken from the same place
# If the network's depth has nowhere changed by more either, nothing has come or gone, and the last result stands.
STILL_LOG_DEPTH = 0.1
_NO_STEP = np.eye(4)


class Follower:
    """Where the camera is since a key frame, and that frame's depth as it is seen from there."""

    def __init__(self, key: KeyFrame) -> None:
        self.key, self.pose, self._landmarks = key, key.pose, _Landmarks(key)
        self.step = self._velocity = _NO_STEP  # to the last frame: from the key frame, and from the frame before it
        self._flow_pixels = 0.0
        self._located: np.ndarray | None = key.shot.half_grey  # the picture that `step` was seen in
        self.depth: FusedDepth | None = None  # None while the key frame has none
        self._shot_of_depth: Shot | None = None  # None once the camera has moved on

    def change_key(self, key: KeyFrame, step_to_it: np.ndarray) -> None:
        self.key, self._landmarks = key, _Landmarks(key)
        self.step, self._located, self._shot_of_depth = rigid(inverse(step_to_it) @ self.step), None, None

    def lag(self, shot: Shot) -> float:
        """About how far this frame is from the key frame: its travel over the near corners' depth, and its turn."""
        given = None if self.key.poses_rejected else given_step(self.key.shot, shot)
        step = self.step @ self._velocity if given is None else given
        return length_m(step) * self._landmarks.near + turn_rad(step) / 2

    def advance(self, shot: Shot) -> float:
        """Takes the next frame. Gives the pixels by which it has moved from the key frame, by pictures or by poses."""
        key, given = self.key, given_step(self.key.shot, shot)
        trusted = None if key.poses_rejected else given
        if self._located is None or not _is_still(self._located, shot.half_grey):
            guess = trusted if trusted is not None and key.depth else rigid(self.step @ self._velocity)
            seen, self._flow_pixels = self._landmarks.seen_step(shot, guess)
            step = seen if seen is not None else self.step if trusted is None else trusted
            self.step, self._velocity = step, _NO_STEP if seen is None else inverse(self.step) @ step
            self._located, self._shot_of_depth = None if seen is None else shot.half_grey, None
        moved = self.step if trusted is None and self._located is not None else trusted
        self.pose = None if key.pose is None or moved is None else key.pose @ moved
        if given is None:
            return self._flow_pixels if (key.shot.given_pose is None) == (shot.given_pose is None) else np.inf
        # Poses may jump, or wheels spin, while the picture stands still.
        shift = length_m(given) * self._landmarks.mean / 2
        return max(
            self._flow_pixels, (shift + cv2.norm(given[:3, :3], _NO_STEP[:3, :3], cv2.NORM_INF)) * shot.pinhole.focal
        )

    def carry_into(self, shot: Shot) -> bool:
        """Brings `depth` to the frame that `advance` took last. False if that frame shows nothing new."""
        if self._shot_of_depth and _has_same_depth(self._shot_of_depth, shot):
            return False
        self._shot_of_depth, self.depth = shot, self.key.carrier.into(shot, self.step) if self.key.carrier else None
        return True


class _Landmarks:
    """A few of a key frame's corners, and the inverse depths that are usual among all of them."""

    def __init__(self, key: KeyFrame) -> None:
        self._key, chosen = key, slice(None, None, len(key.corners) // QUICK_CORNERS + 1)
        self._corners, self._inverse_depth = key.corners[chosen].copy(), key.inverse_depth[chosen].copy()

    @cached_property
    def near(self) -> float:
        values = np.sort(self._key.inverse_depth)
        return float(values[3 * len(values) // 4]) if len(values) else 0.0

    @cached_property
    def mean(self) -> float:
        return float(self._key.inverse_depth.sum()) / max(len(self._key.corners), 1)

    def seen_step(self, shot: Shot, guess: np.ndarray) -> tuple[np.ndarray | None, float]:
        """The step from the key frame, and how far it moves the mean corner; or None and infinity."""
        corners, inverse_depth = self._corners, self._inverse_depth
        places = expected_places(corners, inverse_depth, guess, shot.pinhole)
        found = flow(self._key.shot.pyramid, shot.pyramid, corners, places)
        kept = is_inside(found, shot.grey).nonzero()[0]
        seen = locate(corners[kept], inverse_depth[kept], found[kept], guess, shot.pinhole, rounds=3)
        if seen is None:
            return None, np.inf
        shifts = expected_places(corners, inverse_depth, seen.step, shot.pinhole) - corners
        return seen.step, float(np.hypot(shifts[:, 0], shifts[:, 1]).sum()) / len(shifts)


def _is_still(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(cv2.norm(cv2.blur(cv2.absdiff(before, after), (3, 3)), cv2.NORM_INF) < STILL_GREY)


def _has_same_depth(before: Shot, after: Shot) -> bool:
    change = cv2.norm(before.half_log_depth, after.half_log_depth, cv2.NORM_INF)
    return change < STILL_LOG_DEPTH and before.is_corrected == after.is_corrected
