"""Tells by the camera's travel whether a range sensor faces the way that its points say.

A 360-degree lidar in OpenGL's axes, or one that is turned round, puts what is behind the robot in the picture. One
frame does not show that, since the network may be the one that errs. But such points recede as the robot drives on.
"""

import cv2
import numpy as np

STEP_M = 0.12  # between the frames that are compared
MOST_TURN_RAD = 0.06  # mirrored points also turn the wrong way
CLEARLY = 0.6  # one way's miss over the other's
VOTES, MOST_MATCHED = 2, 128


class TravelCheck:
    """`is_reversed` can change until the sensor has once been shown right."""

    def __init__(self) -> None:
        self.is_reversed = False
        self._votes = 0  # for the right way
        self._earlier: tuple[np.ndarray, np.ndarray] | None = None  # points, and their camera's pose

    def add(self, points: np.ndarray | None, pose: np.ndarray | None) -> None:
        """One frame's Nx3 anchors in view, and its 4x4 pose."""
        if pose is None:
            self._earlier = None  # the next pose may be in a new world
        if pose is None or points is None or self._votes == VOTES:
            return
        if self._earlier:
            earlier, earlier_pose = self._earlier
            step = np.linalg.solve(earlier_pose, pose)
            if np.linalg.norm(step[:3, 3]) < STEP_M:
                return
            if np.linalg.norm(cv2.Rodrigues(step[:3, :3])[0]) < MOST_TURN_RAD:
                self._vote(earlier, points[:: len(points) // MOST_MATCHED + 1] @ step[:3, :3].T, step[:3, 3])
        self._earlier = points, pose

    def _vote(self, earlier: np.ndarray, points: np.ndarray, step_m: np.ndarray) -> None:
        """Something that fills the view and keeps its distance fits neither way, and gives no vote."""
        most_m = 2 * float(np.linalg.norm(step_m))
        forwards, backwards = (_miss_m(earlier, points + way * step_m, most_m) for way in (1, -1))
        self._votes = max(self._votes + (forwards < CLEARLY * backwards) - (backwards < CLEARLY * forwards), -VOTES)
        if abs(self._votes) == VOTES:
            self.is_reversed = self._votes < 0


def _miss_m(earlier: np.ndarray, points: np.ndarray, most_m: float) -> float:
    """The mean distance from the points to the nearest earlier ones."""
    matches = cv2.BFMatcher().match(points.astype(np.float32), earlier)
    return float(np.mean([min(match.distance, most_m) for match in matches]))
