"""Points from a range sensor, placed in the picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.errors import EdgeDepthError
from edge_depth.metrics import has_value
from edge_depth.scene.curve import KnownDepths

FIRST_READ, MOST_USED = 4096, 64  # the rest of a large cloud is read only if too few of those are in view
NOISE = 0.06  # of log depth. It is mostly the network's, which blurs edges and misses small things
NEAREST_M, FARTHEST_M = 1e-3, 1e6  # drivers write 0, or the largest float, for no return
_LEAST_FOR_AXES, _READ_FOR_AXES = 4, 256  # points
_FACING_SHARE = 0.6  # of its points that a forward sensor has in view, and a 360-degree one never has
_CELLS = 64  # along each side, so about a degree each
_FROM_ROS = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
FROM_OPENGL = np.diag([1, -1, -1])


@dataclass(frozen=True)
class Anchors:
    """The anchors in one frame's view."""

    points: np.ndarray  # Nx3 float32: the nearest in each cell of about a degree
    ranges: KnownDepths  # an even choice of those, to fit to


def place_anchors(points: np.ndarray, depth: np.ndarray, pinhole: Intrinsics) -> Anchors | None:
    """The points that land on a pixel with a value, or None if there are none."""
    places, seen = _in_view(at_most(FIRST_READ, points), pinhole)
    if len(points) > FIRST_READ and len(seen) < MOST_USED:
        places, seen = _in_view(points, pinhole)
    predicted = depth.take((places * depth.shape[::-1]).astype(np.intp) @ (1, depth.shape[1]))
    usable = np.flatnonzero(has_value(predicted))
    if not len(usable):
        return None
    usable = usable[seen[usable, 2].argsort()]
    cells = (places[usable] * _CELLS).astype(np.intp) @ (_CELLS, 1)
    kept = usable[np.unique(cells, return_index=True)[1]]
    chosen, seen = at_most(MOST_USED, kept), seen.astype(np.float32)
    noise = np.full(len(chosen), NOISE)
    return Anchors(seen[kept], KnownDepths(places[chosen], predicted[chosen], seen[chosen, 2], noise))


def are_in_other_axes(points: np.ndarray, pinhole: Intrinsics, mount: Mount | None) -> bool:
    """Whether the points have the shape of a sensor's in ROS's or OpenGL's axes.

    Then few are in view, or none. But so it is with a sound sensor that has no return from where the camera looks.
    """
    points = returns(at_most(_READ_FOR_AXES, points))
    if len(points) < _LEAST_FOR_AXES:
        return False
    # A lidar's points lie level. In ROS's axes they vary along what should be up, and hardly along z.
    across, ahead = points[:, 0].std(), points[:, 2].std()
    upwards = (points @ (mount or Mount(1.0)).rotation[2]).std()
    if upwards > 3 * ahead + 0.1 * across:
        return True

    def face_the_camera(axes: np.ndarray) -> bool:
        return len(_in_view(points @ axes.T, pinhole)[1]) > _FACING_SHARE * len(points)

    # A level line on the robot's right would face the camera in ROS's axes too.
    return face_the_camera(FROM_OPENGL) or (upwards > 0.5 * ahead and face_the_camera(_FROM_ROS))


def _in_view(points: np.ndarray, pinhole: Intrinsics) -> tuple[np.ndarray, np.ndarray]:
    """The points that lie in the picture: their places as shares of it, and themselves."""
    points = points[(points[:, 2] > NEAREST_M) & (points[:, 2] < FARTHEST_M)]
    places = (pinhole.project(points) + 0.5) / pinhole.size
    inside = ((places >= 0) & (places < 1)).all(axis=1)
    return places[inside], points[inside]


def read_points(anchors: ArrayLike) -> np.ndarray:
    """Nx3 floats, from whatever the caller gave."""
    expected = "anchors are Nx3 numbers: metres to the right of, below and ahead of the lens"
    try:
        points = np.asarray(anchors)
        if points.size and points.shape[-1:] != (3,):
            raise EdgeDepthError(f"{expected}. These have the shape {points.shape}.")
        return (points if points.dtype == np.float32 else points.astype(np.float64, copy=False)).reshape(-1, 3)
    except (TypeError, ValueError) as error:
        raise EdgeDepthError(f"{expected} ({error}).") from error


def returns(points: np.ndarray) -> np.ndarray:
    """Without the points that stand for no return."""
    reach = np.abs(points).max(axis=1)
    return points[(reach > NEAREST_M) & (reach < FARTHEST_M)]


def at_most(count: int, values: np.ndarray) -> np.ndarray:
    """In steps of the golden ratio. Even steps would fall on one column or one beam of a regular sensor."""
    if len(values) <= count:
        return values
    return values[(np.arange(count) * 0.6180339887 % 1 * len(values)).astype(np.intp)]
