"""What this machine has, and the fix for what it lacks."""

import platform
import re
from collections.abc import Iterator
from importlib import import_module

import cv2
import numpy as np

from edge_depth import __version__
from edge_depth.errors import EdgeDepthError
from edge_depth.measure.diagnosis import Diagnosis
from edge_depth.ort import load_onnxruntime
from edge_depth.resize import resize_image
from edge_depth.runtime.backends import OPENVINO
from edge_depth.runtime.tensorrt import trt
from edge_depth.sources.gstreamer import GSTREAMER_FIX, has_gstreamer
from edge_depth.sources.usb import camera_problem, cameras

JETPACK_OF_LINUX = {32: 4, 34: 5, 35: 5, 36: 6}  # by Jetson Linux release
FIRST_JETPACK_7 = 38


def examine() -> Iterator[Diagnosis]:
    gpu, is_jetson = trt.find_gpu(), trt.JETSON_RELEASE.exists()
    yield _software()
    yield _numba()
    yield _openvino()
    yield _jetpack() if is_jetson else Diagnosis("JetPack", "absent", "this is not a Jetson")
    driver = _driver(is_jetson)
    yield driver
    yield _gpu(gpu, driver.status == "ok", is_jetson)
    yield _tensorrt(gpu is not None)
    yield _pycuda(gpu is not None)
    yield _gstreamer(is_jetson)
    yield from _cameras()


def _software() -> Diagnosis:
    try:
        libraries = [f"{module.__name__} {module.__version__}" for module in (np, load_onnxruntime())]
    except EdgeDepthError as error:
        return Diagnosis("edge-depth", "fault", "ONNX Runtime cannot be used", str(error))
    versions = [__version__, f"Python {platform.python_version()}", f"OpenCV {cv2.__version__}", *libraries]
    return Diagnosis("edge-depth", "ok", ", ".join(versions))


def _numba() -> Diagnosis:
    """Shrinks a frame with a compiled loop, as a CPU does with every frame."""
    fix = "Numba must suit this NumPy: pip install --upgrade numba"
    try:
        shrunk = resize_image(np.full((480, 640, 3), (0, 90, 255), np.uint8), (64, 48))
    except Exception as error:  # a broken install may fail in any way
        return Diagnosis("Numba", "fault", f"{type(error).__name__}: {error}", fix)
    if not (shrunk == (0, 90, 255)).all():
        return Diagnosis("Numba", "fault", "its compiled code gives wrong results", fix)
    return Diagnosis("Numba", "ok", import_module("numba").__version__)


def _openvino() -> Diagnosis:
    if problem := OPENVINO.problem():
        return Diagnosis("OpenVINO", "absent", "a CPU runs models on ONNX Runtime", problem)
    return Diagnosis("OpenVINO", "ok", OPENVINO.version())


def _jetpack() -> Diagnosis:
    release = re.search(r"R(\d+)\b.*REVISION: ([\d.]+)", trt.JETSON_RELEASE.read_text(errors="replace"))
    if not release:
        return Diagnosis("JetPack", "fault", "the system names no release", "sudo apt install nvidia-jetpack")
    major = int(release[1])
    jetpack = 7 if major >= FIRST_JETPACK_7 else JETPACK_OF_LINUX.get(major, 0)
    detail = f"{jetpack or 'unknown'} (Jetson Linux {major}.{release[2]})"
    if jetpack < 6:
        return Diagnosis("JetPack", "fault", detail, "Flash JetPack 6.1 or later, which needs an Orin or a Thor.")
    return Diagnosis("JetPack", "ok", detail)


def _driver(is_jetson: bool) -> Diagnosis:
    if version := trt.driver_cuda_version():
        return Diagnosis("driver", "ok", "for CUDA {}.{}".format(*version))
    if is_jetson:
        return Diagnosis("driver", "fault", "no libcuda", "sudo apt install nvidia-jetpack")
    fix = "With an NVIDIA GPU, install its driver (in Docker, add --gpus all). Without one, the CPU is used."
    return Diagnosis("driver", "absent", trt.unused_gpu() or "no NVIDIA driver", fix)


def _gpu(gpu: trt.Gpu | None, has_driver: bool, is_jetson: bool) -> Diagnosis:
    if gpu:
        return Diagnosis("GPU", "ok", f"{gpu.name}, compute capability {gpu.compute_capability}")
    if not has_driver:
        return Diagnosis("GPU", "absent", "none can be used without the driver")
    fix = (
        "Join the groups that may use it, then log in again: sudo usermod -aG video,render $USER"
        if is_jetson
        else "See what nvidia-smi says, and check CUDA_VISIBLE_DEVICES. After a driver update, reboot."
    )
    return Diagnosis("GPU", "fault", "the driver finds none", fix)


def _tensorrt(has_gpu: bool) -> Diagnosis:
    try:
        tools = trt.toolchain()
    except trt.LibraryError as error:
        return Diagnosis("TensorRT", "fault" if has_gpu else "absent", "cannot be used", error.problem)
    return Diagnosis("TensorRT", "ok", f"{tools.library} {tools.version}", trt.known_faults(tools) or "")


def _pycuda(has_gpu: bool) -> Diagnosis:
    try:
        trt.load_pycuda()
    except trt.LibraryError as error:
        fix = f"Only a GPU needs it, and nvcc compiles it: PATH=/usr/local/cuda/bin:$PATH {trt.install_command()}"
        return Diagnosis("pycuda", "fault" if has_gpu else "absent", f"cannot be imported: {error.__cause__}", fix)
    return Diagnosis("pycuda", "ok", getattr(import_module("pycuda"), "VERSION_TEXT", "installed"))


def _gstreamer(is_jetson: bool) -> Diagnosis:
    if has_gstreamer():
        return Diagnosis("GStreamer", "ok", "OpenCV has it")
    detail = "this OpenCV lacks it; only csi:// and pipelines need it"
    return Diagnosis("GStreamer", "fault" if is_jetson else "absent", detail, GSTREAMER_FIX)


def _cameras() -> Iterator[Diagnosis]:
    found = cameras()
    if not found:
        yield Diagnosis("camera", "absent", "none", "Plug one in; in Docker, add --device /dev/video0.")
    for camera in found:
        problem = camera_problem(camera.path)
        yield Diagnosis("camera", "fault" if problem else "ok", str(camera), problem or "")
