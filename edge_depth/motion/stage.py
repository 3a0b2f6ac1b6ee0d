"""Depth from motion, frame by frame. Some frames are key frames, and the rest carry the last key frame's depth."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

import cv2
import numpy as np

from edge_depth.blas import one_blas_thread
from edge_depth.camera.mount import Mount
from edge_depth.motion.carry import FusedDepth
from edge_depth.motion.follower import Follower
from edge_depth.motion.mapper import KeyFrame, Mapper
from edge_depth.motion.shot import SIGMAS_IN_INTERVAL, Shot
from edge_depth.motion.sweep import Sweep, sweep_on_cpu
from edge_depth.scene.warnings import NO_FLOOR, POSES_REJECTED

if TYPE_CHECKING:
    from edge_depth.runtime.prediction import Prediction

MIN_SIDE = 32  # of the network's picture, in pixels
KEY_FLOW_PIXELS = 2.5  # of the mean corner since the last key frame, to make a new one
MAX_LAG = 0.3  # see `Follower.lag`
REST_SHARE = 5  # after a live key frame's work, its thread rests for this many times the CPU time that it used


class MotionStage:
    """Takes one camera's frames in order.

    relative: the model's depth has no unit of its own.
    live: key frames are worked on by another thread, and no frame waits for it while it keeps up.
    """

    def __init__(self, relative: bool, live: bool = False, sweep: Sweep = sweep_on_cpu) -> None:
        self._relative, self._sweep = relative, sweep
        self._pool = ThreadPoolExecutor(1, "key frames") if live else None
        self._mapper: Mapper | None = None
        self._job: tuple[Future[KeyFrame], np.ndarray] | None = None  # and the step to its frame
        self._rests_until_s = 0.0

    def __call__(self, prediction: "Prediction", pose: np.ndarray | None, mount: Mount | None) -> "Prediction":
        """The prediction with what motion adds to it. Without a pose, the floor's flow gives the motion."""
        if pose is None and mount is None and (self._mapper is None or self._follower.key.depth is None):
            self._mapper = self._job = None
            return prediction
        if prediction.intrinsics is None or min(prediction.rgb.shape[:2]) < MIN_SIDE:
            return prediction
        shot = Shot(prediction, self._relative, mount, pose)
        if self._mapper is None:
            self._mapper = Mapper(shot, self._sweep)
            self._follower: Follower = Follower(self._mapper.key)
            first = _with_motion(shot, self._mapper.key, None, self._mapper.key.pose)
            return first if pose is not None else first.changed(motion=None)  # one picture shows no flow
        follower = self._follower
        # A thread that falls far behind would miss what has come near. Then a frame must wait after all.
        if self._job and (self._job[0].done() or follower.lag(shot) > MAX_LAG):
            (work, step), self._job = self._job, None
            follower.change_key(work.result(), step)
        if follower.advance(shot) > KEY_FLOW_PIXELS and not self._hands_over(self._mapper, shot, follower.step):
            follower.change_key(key := self._mapper.add(shot, follower.step), follower.step)
            return _with_motion(shot, key, key.depth, key.pose)
        is_new = follower.carry_into(shot)
        prediction = _with_motion(shot, follower.key, follower.depth, follower.pose)
        return prediction if is_new else prediction.changed(is_unchanged=True)

    def _hands_over(self, mapper: Mapper, shot: Shot, step: np.ndarray) -> bool:
        """Whether key frames are the other thread's work. It takes this frame, unless it is busy or resting."""
        may_rest = time.monotonic() < self._rests_until_s and self._follower.lag(shot) < MAX_LAG / 3
        if self._pool and self._job is None and not may_rest:
            try:
                self._job = self._pool.submit(self._work, mapper, shot, step), step
            except RuntimeError:  # pools refuse work once the main thread has returned
                self._pool = None
        return self._pool is not None

    @one_blas_thread()
    def _work(self, mapper: Mapper, shot: Shot, step: np.ndarray) -> KeyFrame:
        started_s = time.thread_time()  # waiting for a core, the GIL or the GPU costs the frames nothing
        key = mapper.add(shot, step)
        self._rests_until_s = time.monotonic() + REST_SHARE * (time.thread_time() - started_s)
        return key


def _with_motion(shot: Shot, key: KeyFrame, depth: FusedDepth | None, pose: np.ndarray | None) -> "Prediction":
    by_poses = shot.given_pose is not None and not key.poses_rejected
    motion = "poses" if by_poses else "floor" if shot.mount else None
    warnings = shot.prediction.warnings + (POSES_REJECTED,) * key.poses_rejected
    pose = pose if motion else None
    if depth is None:
        return shot.prediction.changed(warnings=warnings, had_references=True, pose=pose, motion=motion)
    depth_m = np.exp(depth.log_depth)
    if shot.has_value is not None:
        depth_m = cv2.copyTo(depth_m, shot.has_value.view(np.uint8))
    if by_poses and NO_FLOOR in warnings and depth.weight.any():  # parallax has corrected what the floor could not
        warnings = tuple(each for each in warnings if each != NO_FLOOR)
    with np.errstate(divide="ignore"):
        parallax_error = 1 / np.sqrt(depth.weight)
    return shot.prediction.changed(
        depth=depth_m,
        uncertainty=cv2.multiply(depth_m, depth.error, scale=SIGMAS_IN_INTERVAL),
        intrinsics=shot.pinhole,
        in_metres=True,
        warnings=warnings,
        had_references=True,
        scale_known=True,
        parallax_error=parallax_error,
        pose=pose,
        motion=motion,
    )
