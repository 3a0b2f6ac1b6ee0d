"""Tells by the camera's travel whether an all-round range sensor faces the way that its points say.

A 360-degree lidar in OpenGL's axes, or one that is turned round, puts what is behind the robot in the picture. One
frame does not show that, since the network may be the one that errs. But such points recede as the robot drives on.
"""

from functools import partial

import cv2
import numpy as np

from edge_depth.scene.anchors import FROM_OPENGL, at_most, returns

STEP_M = 0.12  # between the frames that are compared
LEAST_EACH_SIDE = 30  # points before and behind the lens. A sensor that looks one way may see only one thing that moves
MOST_KEPT, MOST_MATCHED = 2048, 256
CLEARLY = 0.7  # the best miss over the next best
VOTES = 2


class TravelCheck:
    """`is_reversed` can change until the sensor has once been shown right."""

    def __init__(self) -> None:
        self.is_reversed = False
        self._votes = 0  # for the right way
        self._earlier: tuple[np.ndarray, np.ndarray] | None = None  # points, and their camera's pose

    def add(self, points: np.ndarray | None, pose: np.ndarray | None) -> None:
        """One frame's Nx3 anchors, and its 4x4 pose."""
        if pose is None:
            self._earlier = None  # the next pose may be in a new world
        if pose is None or points is None or self._votes == VOTES:
            return
        if self._earlier and np.linalg.norm(pose[:3, 3] - self._earlier[1][:3, 3]) < STEP_M:
            return
        points = returns(at_most(MOST_KEPT, points)).astype(np.float32)
        if min(np.count_nonzero(points[:, 2] > 0), np.count_nonzero(points[:, 2] < 0)) < LEAST_EACH_SIDE:
            return
        if self._earlier:
            self._vote(self._earlier[0], at_most(MOST_MATCHED, points), np.linalg.solve(self._earlier[1], pose))
        self._earlier = points, pose

    def _vote(self, earlier: np.ndarray, points: np.ndarray, step: np.ndarray) -> None:
        """Points that keep their place around the robot, as those on the floor do, give no vote."""
        rotation, shift_m = step[:3, :3], step[:3, 3]
        miss_m = partial(_miss_m, earlier, most_m=2 * float(np.linalg.norm(shift_m)))
        forwards, still = miss_m(points @ rotation.T + shift_m), miss_m(points)
        mirrored = (points @ FROM_OPENGL @ rotation.T + shift_m) @ FROM_OPENGL
        backwards = min(miss_m(points @ rotation.T - shift_m), miss_m(mirrored))
        vote = (forwards < CLEARLY * min(still, backwards)) - (backwards < CLEARLY * min(still, forwards))
        self._votes = max(self._votes + vote, -VOTES)
        if abs(self._votes) == VOTES:
            self.is_reversed = self._votes < 0


def _miss_m(earlier: np.ndarray, points: np.ndarray, most_m: float) -> float:
    """The root mean square of the distances from the points to the nearest earlier ones."""
    matches = cv2.BFMatcher().match(points.astype(np.float32), earlier)
    return float(np.sqrt(np.mean([min(match.distance, most_m) ** 2 for match in matches])))
