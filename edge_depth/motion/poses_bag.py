"""Where a bag's camera was: from tf, or from an odometry topic."""

import logging
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import Any

import numpy as np

from edge_depth.camera.mount import Mount
from edge_depth.errors import EdgeDepthError
from edge_depth.media.bags.reader import Bag, decode
from edge_depth.media.bags.topics import time_of
from edge_depth.media.ros_messages import stamp_s
from edge_depth.motion.poses import PoseAt, pose_from_quaternion, track_of
from edge_depth.motion.rigid import inverse

log = logging.getLogger(__name__)

ODOM_FRAME, FLOOR_FRAME = "odom", "base_footprint"
STEEPEST_DEG = 80  # a frame with z up, taken for an optical one, seems to look at the ceiling
_BASE_FRAMES = FLOOR_FRAME, "base_link"
_TF_TYPES = "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"
_ODOMETRY_TYPE = "nav_msgs/msg/Odometry"


class BagPoses:
    """Reads all of the bag's tf when it is made, since a frame needs the transforms that were recorded after it."""

    def __init__(self, bag: Bag, image_topic: str) -> None:
        self._bag, self._tree = bag, _TfTree(bag)
        self._camera = _plain(bag.first_message(image_topic).header.frame_id)
        self._on_floor = None
        with suppress(EdgeDepthError):  # a faulty link gives no mount, and `find` says why
            self._on_floor = self._tree.lookup(self._camera, FLOOR_FRAME)

    def mount_at(self, time_s: float) -> Mount | None:
        """Where tf puts the camera above base_footprint, if that makes sense for an optical frame."""
        if self._on_floor and (pose := self._on_floor(time_s)) is not None:
            with suppress(EdgeDepthError):
                mount = Mount.from_pose(pose)
                return mount if mount.pitch_deg > -STEEPEST_DEG else None
        return None

    def find(self, odom_frame: str | None, odom_topic: str | None, mount: Mount | None) -> tuple[str, PoseAt] | None:
        """Which poses are used, in words, and those poses. What the user named must be there."""
        if odom_topic:
            return self._from_topic(odom_topic, mount)
        if odom_frame:
            return self._from_tf(_plain(odom_frame), mount)
        topics = self._odometry_topics()
        try:
            if ODOM_FRAME in self._tree.frames:
                return self._from_tf(ODOM_FRAME, mount)
            if len(topics) == 1:
                return self._from_topic(topics[0], mount)
        except EdgeDepthError as error:
            log.warning("going on without poses: %s", error)
        if len(topics) > 1:
            log.warning("going on without poses: choose one of %s with --odom-topic", ", ".join(topics))
        return None

    def _from_tf(self, world: str, mount: Mount | None) -> tuple[str, PoseAt]:
        if world not in self._tree.frames:
            known = f"Its frames are {', '.join(sorted(self._tree.frames))}." if self._tree.frames else "Record /tf."
            raise EdgeDepthError(f"{self._bag.path} has no frame {world} in tf.\n{known}")
        if camera_at := self._tree.lookup(self._camera, world):
            return f"tf, {self._camera} in {world}", camera_at
        for base in _BASE_FRAMES:
            if base_at := self._tree.lookup(base, world):
                return f"tf, {base} in {world}", _chained([base_at, self._camera_on(base, mount)])
        raise EdgeDepthError(f"tf in {self._bag.path} does not link {self._camera!r} with {world}.\nRecord /tf_static.")

    def _from_topic(self, named: str, mount: Mount | None) -> tuple[str, PoseAt]:
        topics = self._odometry_topics()
        if (topic := next((topic for topic in topics if _plain(topic) == _plain(named)), None)) is None:
            known = f"Choose from {', '.join(topics)}." if topics else "Record a nav_msgs Odometry topic."
            raise EdgeDepthError(f"{self._bag.path} has no odometry topic {named}.\n{known}")
        rows, base = array("d"), ""
        for record, message in _messages(self._bag, [topic]):
            pose, base = message.pose.pose, _plain(message.child_frame_id)
            rows.extend(_row(time_of(message, record), pose.position, pose.orientation))
        return topic, _chained([_interpolated(rows, topic), self._camera_on(base, mount)])

    def _camera_on(self, base: str, mount: Mount | None) -> PoseAt:
        if in_tf := self._tree.lookup(self._camera, base):
            return in_tf
        if mount is None:
            raise EdgeDepthError(
                f"{self._bag.path} says where {base or 'the robot'} is, but its tf does not link that with the "
                f"camera's frame {self._camera!r}.\n"
                "Give the mount: --height and --pitch, and --ahead, --left and --yaw."
            )
        pose = mount.pose
        return lambda _: pose

    def _odometry_topics(self) -> list[str]:
        return sorted(
            name for name, kind in self._bag.types.items() if kind == _ODOMETRY_TYPE and self._bag.counts[name]
        )


class _TfTree:
    def __init__(self, bag: Bag) -> None:
        self._parents: dict[str, str] = {}
        self._static: set[str] = set()
        self._rows: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))  # compact, as most go unused
        for record, message in _messages(bag, [name for name, kind in bag.types.items() if kind in _TF_TYPES]):
            for each in message.transforms:
                child, parent = _plain(each.child_frame_id), _plain(each.header.frame_id)
                if self._parents.setdefault(child, parent) == parent:
                    self._rows[child].extend(_row(stamp_s(each), each.transform.translation, each.transform.rotation))
                if record[0].topic.endswith("tf_static"):
                    self._static.add(child)
        self.frames = {*self._parents, *self._parents.values()}
        self._in_parent = cache(self._read_link)

    def lookup(self, frame: str, within: str) -> PoseAt | None:
        """The pose of one frame in another, over time. None if tf does not link them."""
        up, down = self._ancestors(frame), self._ancestors(within)
        if not frame or (common := next((name for name in up if name in down), None)) is None:
            return None
        back = [_inverted(self._in_parent(name)) for name in down[: down.index(common)]]
        return _chained([*back, *(self._in_parent(name) for name in reversed(up[: up.index(common)]))])

    def _ancestors(self, frame: str) -> list[str]:
        chain = [frame]
        while (parent := self._parents.get(chain[-1])) is not None and parent not in chain:
            chain.append(parent)
        return chain

    def _read_link(self, child: str) -> PoseAt:
        rows = np.reshape(self._rows[child], (-1, 8))
        if child in self._static or (rows[:, 1:] == rows[0, 1:]).all():  # ROS 1 repeats fixed links on /tf
            still = _interpolated(array("d", [0, *rows[-1, 1:]]), f"tf's {child}")(0)
            return lambda _: still
        return _interpolated(self._rows[child], f"tf's {child}")


def _messages(bag: Bag, topics: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    with closing(bag.records(topics)) as records:
        for record in filter(None, records):
            with suppress(EdgeDepthError):
                yield record, decode(record)


def _row(time_s: float, position: Any, turn: Any) -> tuple[float, ...]:
    return time_s, position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w


def _interpolated(rows: "array[float]", name: str) -> PoseAt:
    """Poses that are not rigid are left out, as tf itself does: many drivers send some while they start."""
    times_s, poses = [], []
    for time_s, *values in np.reshape(rows, (-1, 8)).tolist():
        with suppress(EdgeDepthError):
            poses.append(pose_from_quaternion(values[:3], values[3:]))
            times_s.append(time_s)
    if not poses:
        raise EdgeDepthError(f"{name} holds no rigid pose.\nCheck its quaternions, or give --no-poses.")
    return track_of(times_s, poses).at


def _chained(links: Sequence[PoseAt]) -> PoseAt:
    def at(time_s: float) -> np.ndarray | None:
        product = np.eye(4)
        for link in links:
            if (pose := link(time_s)) is None:
                return None
            product = product @ pose
        return product

    return at


def _inverted(link: PoseAt) -> PoseAt:
    return lambda time_s: None if (pose := link(time_s)) is None else inverse(pose)


def _plain(name: str) -> str:
    return name.strip("/")
