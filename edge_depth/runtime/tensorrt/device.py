"""The GPU through pycuda: its primary context, and memory that the host shares with it."""

import ctypes
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from edge_depth.errors import EdgeDepthError
from edge_depth.media.gpu_array import libcuda
from edge_depth.runtime.tensorrt.trt import load_pycuda

_NON_BLOCKING = 1  # such a stream never waits for the default stream, which other libraries use
_ALIGNMENT = 256  # as TensorRT asks of its tensors
_lost: dict[Any, str] = {}  # for pycuda's module, what ended its context


@cache
def _primary_context(cuda: Any) -> Any:
    """The GPU's primary context. It is never destroyed, since pycuda would detach it as if it were an ordinary one."""
    cuda.init()
    context = cuda.Device(0).retain_primary_context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


class LaunchError(EdgeDepthError):
    """The driver or TensorRT refused work. It stands in for pycuda's errors in calls that bypass pycuda."""


class GpuLostError(EdgeDepthError):
    """After an error such as an illegal address, every CUDA call in the process fails. Only a restart helps."""


class Device:
    """The first GPU. Call its other methods only inside `with device.current()`."""

    def __init__(self) -> None:
        self.cuda, self.driver = load_pycuda(), libcuda()  # the driver itself, for what pycuda lacks
        try:
            self._context = _primary_context(self.cuda)
            self.integrated = bool(self.cuda.Device(0).get_attribute(self.cuda.device_attribute.INTEGRATED))
        except (self.cuda.MemoryError, self.cuda.Error) as error:
            raise self._explained(error) from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current in this thread. pycuda aborts a process in which a thread ends while holding it."""
        if self.cuda in _lost:
            raise GpuLostError(_lost[self.cuda])
        try:
            try:
                self._context.push()  # within the try, since Ctrl-C is raised as a call returns
                yield
            except (self.cuda.Error, LaunchError):
                self.check_context()
                raise
            finally:
                self.cuda.Context.pop()
        except (self.cuda.MemoryError, self.cuda.Error) as error:
            raise self._explained(error) from error

    def stream(self) -> Any:
        return self.cuda.Stream(_NON_BLOCKING)

    def wait_for_stream(self, handle: int) -> None:
        """Wait for another library's stream, which pycuda has no object for."""
        if status := self.driver.cuStreamSynchronize(ctypes.c_void_p(handle)):
            raise LaunchError(f"the GPU failed with CUDA error {status}.\nRun edge-depth doctor, or use --backend cpu.")

    def allocate(self, nbytes: int, owner: ExitStack) -> int:
        """The address of device memory that is freed with `owner`."""
        allocation = self.cuda.mem_alloc(nbytes)
        owner.callback(allocation.free)
        return int(allocation)

    def pin(self, nbytes: int, owner: ExitStack, mapped: bool = False) -> Any:
        """Page-locked bytes as a NumPy array, which are freed with `owner`."""
        flags = self.cuda.host_alloc_flags.DEVICEMAP if mapped else 0
        host = self.cuda.pagelocked_empty(nbytes, np.uint8, mem_flags=flags)
        owner.callback(host.base.free)
        return host

    def check_context(self) -> None:
        """Raises GpuLostError after a sticky error, which makes a call that does nothing wrong fail too."""
        try:
            self.cuda.Context.synchronize()
        except self.cuda.Error as sticky:
            _lost[self.cuda] = (
                f"the GPU failed, and this process cannot use it again: {sticky}\n"
                "Start the program again. If it recurs, run edge-depth doctor, or use --backend cpu."
            )
            raise GpuLostError(_lost[self.cuda]) from sticky

    def _explained(self, error: Exception) -> EdgeDepthError:
        if isinstance(error, self.cuda.MemoryError):
            return EdgeDepthError(
                f"the GPU is out of memory ({error}).\nClose other programs that use it, or use smaller frames."
            )
        return EdgeDepthError(f"the GPU failed: {error}\nRun edge-depth doctor, or use --backend cpu.")


class DeviceArrays:
    """Arrays, given as name: (dtype, shape), in one block of device memory, so that one copy fetches them all."""

    def __init__(
        self, device: Device, specs: Mapping[str, tuple[DTypeLike, tuple[int, ...]]], owner: ExitStack
    ) -> None:
        self.specs, self.offsets, self.nbytes = specs, {}, 0
        for name, (dtype, shape) in specs.items():
            self.offsets[name] = math.ceil(self.nbytes / _ALIGNMENT) * _ALIGNMENT
            self.nbytes = self.offsets[name] + math.prod(shape) * np.dtype(dtype).itemsize
        self.address = device.allocate(self.nbytes, owner)
        self.addresses = {name: self.address + offset for name, offset in self.offsets.items()}


class Upload:
    """Pinned bytes that are copied to the device. An integrated GPU maps them, and nothing is copied."""

    def __init__(self, device: Device, nbytes: int, owner: ExitStack) -> None:
        self._cuda, self._mapped = device.cuda, device.integrated
        self.host = device.pin(nbytes, owner, self._mapped)
        self.address = self.host.base.get_device_pointer() if self._mapped else device.allocate(nbytes, owner)

    def start(self, stream: Any) -> None:
        if not self._mapped:
            self._cuda.memcpy_htod_async(self.address, self.host, stream)


class Download:
    """Pinned memory that device arrays are copied to, even on a Jetson, whose stores to mapped memory are slow."""

    def __init__(self, device: Device, arrays: DeviceArrays, owner: ExitStack) -> None:
        self._cuda, self._arrays = device.cuda, arrays
        self.host = device.pin(arrays.nbytes, owner)

    def start(self, stream: Any) -> None:
        self._cuda.memcpy_dtoh_async(self.host, self._arrays.address, stream)

    def copies(self) -> dict[str, np.ndarray]:
        return {
            name: np.ndarray(shape, dtype, self.host, self._arrays.offsets[name]).copy()
            for name, (dtype, shape) in self._arrays.specs.items()
        }
