"""`edge_depth.DepthCamera`: one camera over time."""

import math
import os
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edge_depth.blas import one_blas_thread
from edge_depth.camera.intrinsics import Intrinsics, finite_number
from edge_depth.camera.scale import merge_setups, with_scale
from edge_depth.camera.setup import CameraLike, CameraSetup, camera_setup
from edge_depth.compiled import compile_all
from edge_depth.errors import EdgeDepthError
from edge_depth.geometry import OutputSize, check_output_size
from edge_depth.media.colours import DepthRange
from edge_depth.media.pixels import Picture, Pixels
from edge_depth.motion.poses import checked_pose, pose_from_odometry
from edge_depth.motion.smoothing import Smoother
from edge_depth.motion.stage import MotionStage
from edge_depth.runtime.model import DepthModel, start_network, sweep_of
from edge_depth.runtime.prediction import corrected
from edge_depth.runtime.result import Depth, checked_colour_range
from edge_depth.scene.correction import Corrector
from edge_depth.scene.scan_memory import ObstacleMemory
from edge_depth.scene.warnings import FROZEN, FreezeDetector
from edge_depth.sources.feed import Frame

COMPARED_ROWS = 64
MAX_HEIGHT_CHANGE = 0.2  # a legged robot's camera moves up and down at every step
MAX_LENS_CHANGE = 0.02  # of the focal length: a camera with autofocus states another lens for each frame
MAX_CLOCK_JITTER_S = 0.1
# In metres, or about as many radians: how far a camera may go with one picture, and how far one that stands may.
FROZEN_POSE_CHANGE, STILL_POSE_CHANGE = 0.1, 0.002
PADDING_REPEATS = 2  # a slow camera's frames may be repeated to fill a fixed rate
NO_POSES: Any = object()  # not None, which says that only this frame's pose is unknown


class DepthCamera:
    """Turns one camera's frames into depth, and holds all that lasts from one frame to the next.

    Give it the frames in the order of their capture. Several cameras can share one model.

    Args:
        model: from `edge_depth.load`. What is left out below is as it was loaded.
        intrinsics, fov, camera_name, rectified: the lens, as for `load`.
        height_m, pitch_deg, roll_deg: the mount, as for `load`.
        ahead_m, left_m, yaw_deg: where the lens is on the robot, from the point that its odometry follows.
        scale, output_size: as for `load`.
        colour_range: the nearest and farthest depth that `colours()` tells apart.
        smooth: steady the depth over time.
        live: let slow work run beside the frames, so that no frame waits for it. Without it, the same frames
            always give the same depth.
        detect_frozen: give no depth while the camera repeats one picture. Turn it off for recordings and simulators.
        name: becomes each result's `camera`.

    Example:
        >>> camera = edge_depth.DepthCamera(model, intrinsics="camera.yaml", height_m=0.30, pitch_deg=5)
        >>> result = camera(frame, timestamp_s=time_s, odometry=(x_m, y_m, yaw_rad))
    """

    def __init__(
        self,
        model: DepthModel,
        intrinsics: CameraLike = None,
        *,
        fov: float | None = None,
        camera_name: str | None = None,
        rectified: bool | None = None,
        height_m: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        ahead_m: float | None = None,
        left_m: float | None = None,
        yaw_deg: float | None = None,
        scale: float | str | os.PathLike | None = None,
        output_size: OutputSize = None,
        colour_range: DepthRange | None = None,
        smooth: bool = False,
        live: bool = False,
        detect_frozen: bool = True,
        name: str | None = None,
    ) -> None:
        if not isinstance(model, DepthModel):
            raise EdgeDepthError(f'a DepthCamera takes a loaded model, not {model!r:.60}. Use edge_depth.load("nano").')
        tilt = {"height_m": height_m, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
        place = {"ahead_m": ahead_m, "left_m": left_m, "yaw_deg": yaw_deg}
        given = camera_setup(intrinsics, fov, rectified=rectified, camera_name=camera_name, **tilt, **place)
        self.model, self.name = model, name
        self.setup = merge_setups(with_scale(given, scale, model.card), model.camera)
        self._output_size = check_output_size(output_size)
        self._colour_range = None if colour_range is None else checked_colour_range(colour_range)
        self._smooth, self._live, self._relative = smooth, live, model.card.units == "relative"
        self._freezes = FreezeDetector() if detect_frozen else None
        self._pose_of_picture: np.ndarray | None = None  # where the camera was when its last picture first came
        self._started: deque[tuple[Callable[[], Depth], Future[Depth]]] = deque()
        self._lock = RLock()
        self._results = 0
        # Once it is true, a frame that lacks its pose or anchors gives unknown metres, and no error.
        self.has_references = False
        if self.setup.mount:
            compile_all()
        elif live:
            compile_all("edge_depth.scene.warnings")
            if model.device == "cpu":
                compile_all("edge_depth.resize")
        self.reset()

    def __call__(
        self,
        frame: Pixels | Picture | Frame,
        *,
        pixel_format: str = "bgr",
        timestamp_s: float | None = None,
        pose: ArrayLike | None = NO_POSES,
        odometry: ArrayLike | None = None,
        anchors: ArrayLike | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> Depth:
        """The depth of the camera's next frame.

        Args:
            frame, pixel_format, anchors: as for calling a model.
            timestamp_s: when the frame was captured, on any clock that counts seconds. By default, now.
            pose: 4x4, the optical frame (x right, y down, z ahead) in any fixed world, in metres. None
                while it is unknown.
            odometry: in place of `pose`, (x_m, y_m, yaw_rad) of a ground robot. It needs the mount.
            pitch_deg, roll_deg: the camera's tilt at this frame, from an IMU, in place of the mount's.

        Example:
            >>> camera(jpeg_bytes, pixel_format="jpeg", timestamp_s=12.5, pose=np.eye(4)).depth
        """
        if not isinstance(frame, Frame):
            frame = self._frame(frame, pixel_format, timestamp_s, pose, odometry, anchors, pitch_deg, roll_deg)
        return self.start(frame)()

    def submit(
        self,
        frame: Pixels | Picture,
        *,
        pixel_format: str = "bgr",
        timestamp_s: float | None = None,
        pose: ArrayLike | None = NO_POSES,
        odometry: ArrayLike | None = None,
        anchors: ArrayLike | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> Callable[[], Depth]:
        """Like a call, but it returns a function that collects the result. A GPU can then work a frame ahead.

        >>> first, second = camera.submit(frame_1), camera.submit(frame_2)
        >>> depth = first().depth
        """
        return self.start(self._frame(frame, pixel_format, timestamp_s, pose, odometry, anchors, pitch_deg, roll_deg))

    def start(self, frame: Frame, pool: Executor | None = None) -> Callable[[], Depth]:
        """`submit` for a source's `Frame`. The network runs on the pool, if given. Later stages keep the order.

        >>> result = camera.start(next(source.frames(stop)))()
        """
        with self._lock:
            setup = self._setup_for(frame)
            if setup.mount or frame.pose is not None or frame.anchors is not None:
                compile_all()
            network = partial(start_network, self.model, frame.picture, setup, self._output_size, self._colour_range)
            collect = _on_pool(pool, network) if pool else network()
            content = None if self._freezes is None else _content(frame.picture)
            result: Future[Depth] = Future()
            self._started.append((partial(self._stages, collect, frame, setup, content), result))
        return partial(self._finish_up_to, result)

    def reset(self) -> None:
        """Forget all earlier frames, as when the robot has been carried to another place.

        >>> camera.reset()
        """
        with self._lock:
            self._corrector = Corrector()
            self._motion = MotionStage(self._relative, live=self._live, sweep=sweep_of(self.model))
            self._obstacles = ObstacleMemory()
            self._smoother = Smoother() if self._smooth else None
            self._remembered_for: object = None
            self._time_s, self._height_m = -math.inf, 0.0
            self._lens: Intrinsics | None = None

    @one_blas_thread()
    def _stages(self, network: Callable[[], Depth], frame: Frame, setup: CameraSetup, content: bytes | None) -> Depth:
        """One frame's stages, in order."""
        raw = network()
        self._reset_at_a_break(frame, setup)
        self.has_references |= frame.pose is not None or frame.anchors is not None
        prediction, mount = raw.prediction.changed(had_references=self.has_references), raw.mount
        if self._is_frozen(frame, content or prediction.rgb):
            prediction = prediction.without_depth(FROZEN)
        prediction = corrected(prediction, self._relative, mount, frame.anchors, self._corrector, self._time_s)
        if prediction.has_depth:
            prediction = self._motion(prediction, frame.pose, mount)
            self._corrector.follow(prediction.pose)
            if self._smoother:
                prediction = prediction.changed(depth=self._smoother(prediction.rgb, prediction.depth, self._time_s))
        prediction = prediction.changed(remembered=self._obstacles(prediction, mount))
        return self._labelled(raw.with_prediction(prediction), frame)

    def _frame(
        self,
        pixels: Pixels | Picture,
        pixel_format: str,
        timestamp_s: float | None,
        pose: ArrayLike | None,
        odometry: ArrayLike | None,
        anchors: ArrayLike | None,
        pitch_deg: float | None,
        roll_deg: float | None,
    ) -> Frame:
        if pose is NO_POSES:
            pose = None
        elif pose is None:
            self.has_references = True
        if pose is not None and odometry is not None:
            raise EdgeDepthError("pose and odometry both say where the camera is. Give only one of them.")
        frame = Frame(
            pixels if isinstance(pixels, Picture) else Picture(pixels, pixel_format),
            time.monotonic(),
            time.time() if timestamp_s is None else finite_number("timestamp_s", timestamp_s),
            pose=None if pose is None else checked_pose(pose),
            anchors=anchors.copy() if isinstance(anchors, np.ndarray) else anchors,
            pitch_deg=pitch_deg,
            roll_deg=roll_deg,
        )
        if odometry is None:
            return frame
        return replace(frame, pose=pose_from_odometry(odometry, self._setup_for(frame).mount))

    def _setup_for(self, frame: Frame) -> CameraSetup:
        """An IMU's tilt comes first, then this camera's settings, then what the frame's source says."""
        setup = _merged_setup(self.setup, frame.setup, frame.intrinsics)
        if frame.pitch_deg is None and frame.roll_deg is None:
            return setup
        return camera_setup(setup, pitch_deg=frame.pitch_deg, roll_deg=frame.roll_deg)

    def _is_frozen(self, frame: Frame, content: bytes | np.ndarray) -> bool:
        if self._freezes is None:
            return False
        time_s = frame.captured_at_s if self._live else frame.timestamp_s
        repeats_too_long = self._freezes.is_frozen(content, time_s, frame.key_frames)
        if not self._freezes.repeats or self._pose_of_picture is None:
            self._pose_of_picture = frame.pose
        if frame.pose is None or self._pose_of_picture is None:
            return repeats_too_long
        change = np.abs(frame.pose - self._pose_of_picture).max()
        if repeats_too_long:  # as a simulator's picture may be while the robot stands
            return self._live or bool(change > STILL_POSE_CHANGE)
        return self._freezes.repeats > PADDING_REPEATS and bool(change > FROZEN_POSE_CHANGE)

    def _finish_up_to(self, wanted: Future[Depth]) -> Depth:
        with self._lock:
            while not wanted.done():
                stages, result = self._started.popleft()
                try:
                    result.set_result(stages())
                except BaseException as error:
                    result.set_exception(error)
                    if not isinstance(error, Exception):
                        raise
        return wanted.result()

    def _reset_at_a_break(self, frame: Frame, setup: CameraSetup) -> None:
        """Forget the earlier frames at a new clip, size, lens, scale or height, and where the time jumps back."""
        size = frame.picture.size
        key, lens, height_m = (frame.clip, size, setup.scale), setup.lens(size), setup.height_m or 0.0
        if not (
            key == self._remembered_for
            and _is_same_lens(lens, self._lens)
            and math.isclose(height_m, self._height_m, rel_tol=MAX_HEIGHT_CHANGE)
            and frame.timestamp_s > self._time_s - MAX_CLOCK_JITTER_S
        ):
            self.reset()
            self._remembered_for, self._lens, self._height_m = key, lens, height_m
        self._time_s = max(self._time_s, frame.timestamp_s)

    def _labelled(self, result: Depth, frame: Frame) -> Depth:
        result.picture, result.camera, result.index = frame.picture, self.name, self._results
        result.name = frame.name or f"{self._results:06d}"
        result.timestamp_s, result.captured_at_s = frame.timestamp_s, frame.captured_at_s
        result.age_ms = 1000 * (time.monotonic() - frame.captured_at_s)
        self._results += 1
        return result


@lru_cache(64)
def _merged_setup(own: CameraSetup, of_source: CameraSetup, stated_lens: Intrinsics | None) -> CameraSetup:
    setup = merge_setups(own, of_source, "the scale beside the frames")
    return setup.over(CameraSetup(stated_lens)) if stated_lens and not setup.has_lens else setup


def _is_same_lens(first: Intrinsics | None, second: Intrinsics | None) -> bool:
    if first is None or second is None or first.is_distorted or second.is_distorted:
        return first == second
    changes = first.fx - second.fx, first.fy - second.fy, first.cx - second.cx, first.cy - second.cy
    return max(map(abs, changes)) <= MAX_LENS_CHANGE * first.focal


def _content(picture: Picture) -> bytes | None:
    """A copy of enough of a frame to tell it from the next, or None for a frame in GPU memory."""
    if picture.on_gpu:
        return None
    if not picture.planes:
        return bytes(picture.data)  # type: ignore[arg-type]
    return picture.planes[0][:: max(picture.size[1] // COMPARED_ROWS, 1)].tobytes()


def _on_pool(pool: Executor, network: Callable[[], Callable[[], Depth]]) -> Callable[[], Depth]:
    with suppress(RuntimeError):  # pools refuse work once the main thread has returned
        return pool.submit(lambda: network()()).result
    return network()
