"""Where a camera sits above the floor."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from edge_depth.camera.intrinsics import finite_number
from edge_depth.errors import EdgeDepthError

_LIMITS = {
    "height_m": (0.01, 100, "the lens's height above the floor in metres"),
    "pitch_deg": (-90, 90, "degrees, positive downwards"),
    "roll_deg": (-180, 180, "degrees, positive when the right side dips"),
    "ahead_m": (-100, 100, "metres from the point that the odometry follows to the lens, positive ahead"),
    "left_m": (-100, 100, "metres from the point that the odometry follows to the lens, positive to the left"),
    "yaw_deg": (-360, 360, "degrees from the robot's heading, positive to the left"),
}
MOUNT_KEYS = tuple(_LIMITS)
_BODY_FROM_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def check_mount_value(name: str, value: object) -> float:
    low, high, meaning = _LIMITS[name]
    if not low <= (number := finite_number(name, value)) <= high:
        raise EdgeDepthError(f"{name} is {number:g}. Give {meaning}, from {low} to {high}.")
    return number


def planar_pose(x_m: float, y_m: float, yaw_rad: float) -> np.ndarray:
    """4x4, for something that stands on the floor, with z up."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return np.array([[cos, -sin, 0, x_m], [sin, cos, 0, y_m], [0, 0, 1, 0], [0, 0, 0, 1]], float)


@dataclass(frozen=True)
class Mount:
    """A camera's pose above a level floor, with REP 103's signs.

    Args:
        height_m: the lens above the floor.
        pitch_deg: positive when the camera looks down.
        roll_deg: positive when its right side dips.
        ahead_m, left_m: where the lens is, from the point on the robot that its odometry follows.
        yaw_deg: positive when the camera is turned to the left of the robot's heading.

    Example:
        >>> Mount(0.30, pitch_deg=90).rotation.round() @ [0, 0, 1]  # its axis points at the floor
        array([ 0.,  0., -1.])
    """

    height_m: float
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    ahead_m: float = 0.0
    left_m: float = 0.0
    yaw_deg: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update({name: check_mount_value(name, getattr(self, name)) for name in MOUNT_KEYS})

    @classmethod
    def from_up(cls, height_m: float, up: np.ndarray) -> "Mount":
        """The mount `height_m` above a floor whose upward normal, in optical axes, is `up`."""
        x, y, z = up
        return cls(height_m, math.degrees(math.atan2(-z, math.hypot(x, y))), math.degrees(math.atan2(-x, -y)))

    @classmethod
    def from_pose(cls, pose: np.ndarray) -> "Mount":
        """The mount whose `pose` is this 4x4 matrix."""
        tilted = cls.from_up(pose[2, 3], pose[2, :3])
        turn = pose[:3, :3] @ tilted.rotation.T
        return replace(tilted, ahead_m=pose[0, 3], left_m=pose[1, 3], yaw_deg=math.degrees(math.atan2(*turn[1::-1, 0])))

    @property
    def pose(self) -> np.ndarray:
        """4x4, from the optical frame to the robot's: x ahead, y left and z up, from the floor."""
        pose = planar_pose(self.ahead_m, self.left_m, math.radians(self.yaw_deg))
        pose[:3, :3], pose[2, 3] = pose[:3, :3] @ self.rotation, self.height_m
        return pose

    @property
    def rotation(self) -> np.ndarray:
        """3x3, from optical axes (x right, y down, z ahead) to level ones (x ahead of the camera, y left, z up)."""
        return _rotation(self.pitch_deg, self.roll_deg).copy()


@lru_cache(64)
def _rotation(pitch_deg: float, roll_deg: float) -> np.ndarray:
    pitch, roll = math.radians(pitch_deg), math.radians(roll_deg)
    pitched = np.array([[math.cos(pitch), 0, math.sin(pitch)], [0, 1, 0], [-math.sin(pitch), 0, math.cos(pitch)]])
    rolled = np.array([[1, 0, 0], [0, math.cos(roll), -math.sin(roll)], [0, math.sin(roll), math.cos(roll)]])
    return pitched @ rolled @ _BODY_FROM_OPTICAL
