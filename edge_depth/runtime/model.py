"""A loaded model: frames in, depth out, on either back end."""

import ctypes
import math
import os
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from edge_depth.camera.scale import merge_setups
from edge_depth.camera.setup import CameraLike, CameraSetup, camera_setup
from edge_depth.card import Card
from edge_depth.errors import EdgeDepthError
from edge_depth.geometry import OutputSize, Size, check_output_size
from edge_depth.media.colours import DepthRange
from edge_depth.media.pixels import Picture, Pixels
from edge_depth.motion.sweep import Sweep, sweep_on_cpu
from edge_depth.runtime.backend import EXTRAS, Backend, Maps, Request
from edge_depth.runtime.prediction import corrected, from_network, require_camera
from edge_depth.runtime.result import Depth, checked_colour_range, require_metres
from edge_depth.runtime.view import view_of


class DepthModel:
    """A loaded model, from `edge_depth.load`. Call it with frames of any size, from any thread.

    Attributes:
        backend: "cpu" or "tensorrt".
        runtime, device: "tensorrt", "openvino" or "onnxruntime", and "gpu" or "cpu".
        precision: "fp32", "fp16" or "int8".
        units: "metres", or "relative" for a relative model with neither a scale nor a mount.
        card, digest: what the model takes and gives, and the SHA-256 of its weights.
        camera, scale, output_size: as given to `load`.
        asynchronous: whether `submit` returns before the work is done.
        simulated: whether a CPU runs TensorRT's graph, which shows its accuracy but not its speed.

    Example:
        >>> with edge_depth.load("nano") as model:
        ...     depth = model(cv2.imread("room.jpg")).depth
    """

    def __init__(
        self,
        backend: Backend,
        card: Card,
        camera: CameraLike = None,
        scale: float | None = None,
        output_size: OutputSize = None,
    ) -> None:
        self._backend, self._process = backend, os.getpid()
        self._close = weakref.finalize(self, _release, backend, self._process)  # when it is dropped, or Python ends
        if scale is not None and not 0 < scale < math.inf:
            raise EdgeDepthError(f"the scale is {scale}; it must be a number above 0.")
        self._view = lru_cache(64)(partial(view_of, card, backend.output_size))
        self.card, self.digest = card, card.weights_digest
        self.backend, self.runtime, self.device = backend.name, backend.runtime, backend.device
        self.asynchronous = backend.asynchronous
        self.precision = card.precision
        self.simulated = card.is_simulated_on_cpu and backend.device == "cpu"
        self.camera: CameraSetup = camera_setup(camera)
        if scale is not None:
            self.camera = replace(self.camera, scale=scale, scale_model=None)
        self.scale = self.camera.scale_for(card)
        self.output_size = check_output_size(output_size)
        self.units = "metres" if self.scale or self.camera.height_m else card.units

    def __call__(
        self,
        frame: Pixels | Picture,
        intrinsics: CameraLike = None,
        *,
        fov: float | None = None,
        rectified: bool | None = None,
        height_m: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        camera_name: str | None = None,
        anchors: ArrayLike | None = None,
        pixel_format: str = "bgr",
        output_size: OutputSize = None,
    ) -> Depth:
        """The depth of a single picture. It remembers nothing: for a camera's frames, use a `DepthCamera`.

        Args:
            frame: a uint8 array in OpenCV's shape for `pixel_format`, or the bytes of a JPEG.
            intrinsics, fov, rectified, height_m, pitch_deg, roll_deg, camera_name, output_size: as for `load`,
                for this frame alone. What is left out is as it was loaded.
            anchors: Nx3 metres in the camera's frame (x right, y down, z ahead), from any range sensor.
            pixel_format: "bgr", "rgb", "nv12", "i420", "yuyv", "uyvy" or "jpeg".

        Example:
            >>> model(jpeg_bytes, "camera.yaml", pixel_format="jpeg", output_size=(320, 240)).depth.shape
            (240, 320)
        """
        mount = {"height_m": height_m, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
        lens = {"fov": fov, "rectified": rectified, "camera_name": camera_name}
        options = {"anchors": anchors, "pixel_format": pixel_format, "output_size": output_size}
        return self.submit(frame, intrinsics, **lens, **mount, **options)()  # type: ignore[arg-type]

    def submit(
        self,
        frame: Pixels | Picture,
        intrinsics: CameraLike = None,
        *,
        fov: float | None = None,
        rectified: bool | None = None,
        height_m: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
        camera_name: str | None = None,
        anchors: ArrayLike | None = None,
        pixel_format: str = "bgr",
        output_size: OutputSize = None,
        extras: Iterable[str] = (),
        colour_range: DepthRange | None = None,
    ) -> Callable[[], Depth]:
        """Start on a frame, which may then be overwritten, and return a function that collects its result.

        On a GPU, submitting the next frame before collecting this one overlaps its upload with this one's compute.

        Args:
            extras: the maps that you will read, so that one that cannot be made is refused at once: any of
                "depth", "uncertainty", "millimetres", "colours" and "points". A GPU makes each when it is read.
            colour_range: the nearest and farthest depth that `colours()` tells apart.
            The others are as for calling the model.

        Example:
            >>> first, second = model.submit(frame_1, extras=["millimetres"]), model.submit(frame_2)
            >>> depth_mm = first().millimetres()
        """
        picture = frame if isinstance(frame, Picture) else Picture(frame, pixel_format)
        given = {"height_m": height_m, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
        own = camera_setup(intrinsics, fov, rectified=rectified, camera_name=camera_name, **given)
        camera = merge_setups(own, self.camera)
        if extras := frozenset(extras):
            self._check_extras(extras, picture.size, camera, anchors is not None)
        anchors = anchors.copy() if isinstance(anchors, np.ndarray) else anchors
        collect = start_network(self, picture, camera, check_output_size(output_size), colour_range)
        done: list[Depth] = []

        def finish() -> Depth:
            if not done:
                raw = collect()
                fixed = corrected(raw.prediction, self.card.units == "relative", raw.mount, anchors)
                done.append(raw if fixed is raw.prediction else raw.with_prediction(fixed))
            return done[0]

        return finish

    def infer(self, image: np.ndarray) -> Maps:
        """The bare network's outputs by name, for a uint8 1xHxWx3 RGB tensor of the card's size.

        >>> model.infer(np.zeros((1, 144, 192, 3), np.uint8))["depth"].shape
        (1, 72, 96)
        """
        shape = (1, self.card.input_height, self.card.input_width, 3)
        if image.dtype != np.uint8 or image.shape != shape:
            raise EdgeDepthError(f"the network takes uint8 {shape}, not {image.dtype} {image.shape}.")
        return self._backend.infer(np.ascontiguousarray(image))

    def close(self) -> None:
        """Finish the frames under way, and free the model's memory. Leaving a `with` does the same.

        >>> model.close()
        """
        if os.getpid() != self._process:
            raise EdgeDepthError(
                "this model was loaded before the process forked, so only the parent can close it.\n"
                'Load a model in each process, or start them with multiprocessing.get_context("spawn").'
            )
        self._close()

    def __enter__(self) -> "DepthModel":
        return self

    def __exit__(self, *exception: object) -> None:
        if os.getpid() == self._process or exception[0] is None:  # a forked child's sys.exit() passes through
            self.close()

    def _request(
        self, size: Size, camera: CameraSetup, output_size: OutputSize, colour_range: DepthRange | None
    ) -> Request:
        view, scale = self._view(size, camera.lens(size)), camera.scale_for(self.card) or 1.0
        own_range = self.card.depth_range[0] * scale, self.card.depth_range[1] * scale
        size = view.result_size(output_size or self.output_size)
        colour_range = own_range if colour_range is None else checked_colour_range(colour_range)
        return Request(view, size, view.factor * scale, colour_range)

    def _check_extras(self, extras: frozenset[str], size: Size, camera: CameraSetup, has_anchors: bool) -> None:
        if unknown := extras.difference(EXTRAS):
            raise EdgeDepthError(f"unknown extras {sorted(unknown)}; choose from {', '.join(EXTRAS)}.")
        if not (has_anchors or camera.mount or camera.scale_for(self.card)):
            for name in extras & {"millimetres", "points"}:
                require_metres(self.card.units, name)
        if "points" in extras:
            require_camera(self._view(size, camera.lens(size)).intrinsics, "points")


def start_network(
    model: DepthModel,
    picture: Picture,
    camera: CameraSetup,
    output_size: OutputSize = None,
    colour_range: DepthRange | None = None,
) -> Callable[[], Depth]:
    """Start the network on a frame. The function returned gives its depth, before the floor or anything corrects it."""
    request = model._request(picture.size, camera, output_size, colour_range)
    collect = model._backend.submit(picture, request)

    def finish() -> Depth:
        outputs, scaled = collect(), camera.scale_for(model.card) is not None
        prediction = from_network(outputs, request, model.card.units == "relative", scaled)
        return Depth(prediction, request, model.card, camera.mount, outputs.gpu_maps)

    return finish


def _release(backend: Backend, process: int) -> None:
    if os.getpid() == process:
        backend.close()
    else:  # freeing it would wait for threads that only the parent has
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend))


def frame_stages(model: DepthModel, frame: np.ndarray | Picture) -> dict[str, Callable[[], object]]:
    """The steps of `model(frame).depth`, each on its own for timing."""
    picture = frame if isinstance(frame, Picture) else Picture(frame)
    request = model._request(picture.size, model.camera, None, None)
    stages, raw = model._backend.stages(picture, request), start_network(model, picture, model.camera)()
    if raw.mount:
        stages["correction"] = partial(corrected, raw.prediction, model.card.units == "relative", raw.mount, None)
    return {**stages, "upsample": lambda: raw.with_prediction(raw.prediction).depth}


def use_graph_replay(model: DepthModel, wanted: bool) -> None:
    """Whether a GPU replays each frame as one CUDA graph, or launches its steps one by one."""
    model._backend.graph_replay = wanted and model.device == "gpu"


def sweep_of(model: DepthModel) -> Sweep:
    """The plane sweep for depth from motion, on the model's GPU if it has one."""
    return getattr(model._backend, "sweep", sweep_on_cpu)


def replays_graphs(model: DepthModel) -> bool:
    """Whether frames run as CUDA graphs. False on a CPU, and once the driver has refused a capture."""
    return model._backend.graph_replay
