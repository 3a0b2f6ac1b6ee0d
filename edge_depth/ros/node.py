"""The node. ROS's thread keeps the newest image, and another thread turns it into whatever has a subscriber."""

import time
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from std_msgs.msg import Header

from edge_depth.compiled import compile_all
from edge_depth.depth_camera import DepthCamera
from edge_depth.errors import EdgeDepthError
from edge_depth.live.frame_queue import FrameQueue
from edge_depth.media.ros_messages import picture_from_message, stamp_s
from edge_depth.media.white_level import WhiteLevel
from edge_depth.ros import messages
from edge_depth.ros.diagnostics import ERROR, WARN, Diagnostics
from edge_depth.ros.inputs import RobotInputs
from edge_depth.ros.obstacles import LEVEL, ObstacleTopics
from edge_depth.ros.odometry import DEFAULT_FRAME, CameraPoses
from edge_depth.ros.outputs import Output
from edge_depth.ros.parameters import Parameters
from edge_depth.ros.subscription import MatchedSubscription
from edge_depth.ros.transforms import Transforms
from edge_depth.runtime.model import DepthModel
from edge_depth.runtime.result import Depth
from edge_depth.runtime.tensorrt.device import GpuLostError
from edge_depth.scene.warnings import BLIND, FROZEN, explain
from edge_depth.sources.feed import Frame

REPORT_EVERY_S = 0.5
STALLED_AFTER_S = 2.0


class DepthNode:
    def __init__(self, node: Node, parameters: Parameters, model: DepthModel) -> None:
        self._parameters = parameters
        self.camera = DepthCamera(model, live=True, smooth=parameters.smooth, detect_frozen=parameters.detect_frozen)
        compile_all()  # now, although tf may give the mount only later
        self._diagnostics = Diagnostics(node, model.card.label)
        self._transforms = Transforms(node)
        shared = node, parameters, self._transforms, self._diagnostics
        self._inputs, self._poses, self._obstacles = RobotInputs(*shared), CameraPoses(*shared), ObstacleTopics(*shared)
        self._info = Output(node, CameraInfo, "depth/camera_info")
        self._depth = Output(node, Image, "depth/image")
        self._cloud = Output(node, PointCloud2, "depth/points")
        self._white, self._scale_known = WhiteLevel(), False
        self._frames = self._bad_frames = 0
        self._last_image_s, self._latency_ms, self._mount_source = time.monotonic(), 0.0, "none"
        self.images: FrameQueue[tuple[Any, float]] = FrameQueue(1, lossy=True)
        raw = node.resolve_topic_name("image")
        topics = [raw, f"{raw}/compressed"]
        kinds = [CompressedImage] if parameters.compressed else [Image, CompressedImage]
        self._image_topic = MatchedSubscription(node, topics[:: -1 if parameters.compressed else 1], kinds, self._keep)
        node.create_timer(REPORT_EVERY_S, self._report)

    def work(self) -> None:
        """Processes images until `images` is closed."""
        for image, came_at_s in self.images:
            try:
                self.process(image, came_at_s)
            except GpuLostError:
                raise
            except EdgeDepthError as error:
                self._bad_frames += 1
                self._diagnostics.note("image", str(error), ERROR)

    def process(self, image: Any, came_at_s: float) -> None:
        if (frame := self._frame(image, came_at_s)) is None:
            return
        if not any(output.is_wanted for output in (self._obstacles, self._info, self._depth, self._cloud)):
            return
        result = self.camera(frame)
        for warning in result.warnings:
            level = ERROR if warning in (BLIND, FROZEN) else WARN
            self._diagnostics.note(warning, explain(warning, result.mount is not None), level)
        self._scale_known = result.prediction.scale_known
        if self._obstacles.is_wanted:  # first, since the robot waits for it
            try:
                self._obstacles.publish(result, image.header)
            except EdgeDepthError as error:
                self._diagnostics.note(self._obstacles.topic, str(error), ERROR)
        self._publish_depth(result, image.header)
        self._frames += 1
        self._latency_ms = 1000 * (time.monotonic() - came_at_s)

    def _frame(self, image: Any, came_at_s: float) -> Frame | None:
        """The image with all that the robot says about it. None while its lens is awaited."""
        picture, given = picture_from_message(image, self._white), self.camera.setup
        if (found := self._inputs.setup(given, image.header.frame_id)) is None:
            return None
        mount = given.over(found).mount
        is_given = given.height_m is not None
        self._mount_source = "given" if is_given else f"tf: {self._parameters.floor_frame}" if mount else "none"
        pose = self._poses.at(image, mount if is_given else None)
        anchors = self._inputs.anchors(image, mount or LEVEL)
        if not (mount or given.scale or self._scale_known) and anchors is None:
            self._note_no_scale(image.header)
        return Frame(picture, came_at_s, stamp_s(image) or came_at_s, pose=pose, anchors=anchors, setup=found)

    def _publish_depth(self, result: Depth, header: Header) -> None:
        # A costmap may read the cloud, so on a robot it needs measured metres. On a desk, the model's own will do.
        has_cloud = result.trusted and (result.prediction.scale_known or not self._is_on_a_robot(header))
        try:
            self._depth.publish(lambda: messages.depth_image(result, header, self._parameters.depth_encoding))
            self._info.publish(lambda: messages.depth_camera_info(result, header))
            self._cloud.publish(lambda: messages.depth_cloud(result if has_cloud else None, header), not has_cloud)
        except GpuLostError:
            raise
        except EdgeDepthError as error:
            self._diagnostics.note("depth", str(error), ERROR)

    def _is_on_a_robot(self, header: Header) -> bool:
        frames = "base_link", self._parameters.floor_frame, self._parameters.odom_frame or DEFAULT_FRAME
        return any(self._transforms.pose(header.frame_id, frame) is not None for frame in frames)

    def _note_no_scale(self, header: Header) -> None:
        self._diagnostics.note(
            "scale",
            "nothing fixes the metres, so they may be far off. There is no scan, and on a robot no cloud. "
            f"tf has no transform from {header.frame_id!r} to {self._parameters.floor_frame!r}. "
            "Publish it, set floor_frame, or give height_m and pitch_deg. "
            "Anchors, a scale, or odometry once the robot has moved also fix them.",
        )

    def _keep(self, image: Any) -> None:
        self._last_image_s = time.monotonic()
        self.images.put((image, self._last_image_s))

    def _report(self) -> None:
        if (silent_s := time.monotonic() - self._last_image_s) > STALLED_AFTER_S:
            topics = " or ".join(self._image_topic.topics)
            advice = "Check the camera, or remap the topic: --ros-args -r image:=TOPIC"
            self._diagnostics.note("stalled", f"no image on {topics} for {silent_s:.0f} s. {advice}", ERROR)
        self._diagnostics.publish(
            {
                "backend": self.camera.model.backend,
                "precision": self.camera.model.precision,
                "mount": self._mount_source,
                "poses": self._poses.source,
                "frames": self._frames,
                "dropped": self.images.dropped,
                "bad_frames": self._bad_frames,
                "latency_ms": round(self._latency_ms, 1),
            }
        )
