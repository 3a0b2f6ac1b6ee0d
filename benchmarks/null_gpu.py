"""A CUDA driver whose calls do nothing, so that only the host's own work is left to time. It yields no GPU timing."""

import ctypes
import sys
import threading
import time
from collections import Counter
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np


def nothing(*arguments):
    return 0


class Anything:
    """A context, stream, event or kernel."""

    handle = 0
    push = pop = synchronize = wait_for_event = record = prepared_async_call = free = get_attribute = nothing

    def __init__(self, *arguments):
        pass

    def __int__(self):
        return 256

    def itself(self, *arguments):
        return self

    retain_primary_context = get_function = prepare = itself


class Pinned(Anything):
    def __init__(self, nbytes):
        self._bytes = np.ones(nbytes, np.uint8)
        self.__array_interface__ = self._bytes.__array_interface__


class Library:
    def __getattr__(self, name):
        setattr(self, name, nothing)
        return nothing


class NullGpu:
    """Installs itself in this process. Each frame's tensors are those last given to `answer_with`."""

    def __init__(self):
        self._block, self._untimed_s = np.empty(0, np.uint8), Counter()
        cuda = ModuleType("pycuda.driver")
        vars(cuda).update(
            dict.fromkeys(["Device", "Context", "Stream", "Event", "mem_alloc", "module_from_buffer"], Anything),
            init=nothing,
            memcpy_htod_async=nothing,
            memcpy_dtoh_async=self._download,
            pagelocked_empty=lambda nbytes, dtype, mem_flags: np.asarray(Pinned(nbytes)),
            Error=OSError,
            MemoryError=MemoryError,
            device_attribute=SimpleNamespace(INTEGRATED=0),
            event_flags=SimpleNamespace(DISABLE_TIMING=0),
        )
        sys.modules.update({"pycuda": ModuleType("pycuda"), "pycuda.driver": cuda})
        load = ctypes.CDLL
        ctypes.CDLL = lambda name, *more, **named: Library() if name == "libcuda.so.1" else load(name, *more, **named)

    def backend(self, card, tensors):
        """The real GPU back end, on an engine that has tensors like these."""
        from edge_depth.runtime.tensorrt.backend import GpuBackend
        from edge_depth.runtime.tensorrt.device import DeviceArrays

        specs = {name: (tensor.dtype.name, tensor.shape) for name, tensor in tensors.items()}

        def network(device, owner):
            self._arrays = DeviceArrays(device, specs, owner)
            return SimpleNamespace(tensors=specs, arrays=self._arrays, input=0, enqueue=nothing, save_jit_cache=nothing)

        backend = GpuBackend(card, network)
        if hasattr(backend, "sweep"):
            backend.sweep = partial(self._sweep, backend.sweep)
        return backend

    def block_of(self, tensors):
        """The tensors as they would lie on the device."""
        block = np.zeros(self._arrays.nbytes, np.uint8)
        for name, tensor in tensors.items():
            block[self._arrays.offsets[name] :][: tensor.nbytes] = tensor.reshape(-1).view(np.uint8)
        return block

    def answer_with(self, block):
        self._block = block

    def thread_time_s(self):
        """This thread's processor time, without what it spent in the GPU's place."""
        return time.thread_time() - self._untimed_s[threading.get_ident()]

    def untimed(self, call, *arguments):
        """Makes the call, and leaves its time out of `thread_time_s`."""
        start_s = time.thread_time()
        answer = call(*arguments)
        self._untimed_s[threading.get_ident()] += time.thread_time() - start_s
        return answer

    def _sweep(self, on_gpu, task):
        from edge_depth.motion.sweep import sweep_on_cpu

        on_gpu(task)
        return self.untimed(sweep_on_cpu, task)

    def _download(self, target, source, stream):
        if target.shape == self._block.shape:
            np.copyto(target, self._block)
        elif target.dtype == np.int32:  # the count of points in each row
            target[:] = 1
