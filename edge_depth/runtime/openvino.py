"""Running a network with OpenVINO, which the extra `cpu` installs on x86."""

import ctypes
import io
import json
import os
import platform
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from edge_depth.cache import CacheError, cache_dir, cache_key, is_intact, write_entry
from edge_depth.card import CARD_KEY, card_from_metadata
from edge_depth.errors import EdgeDepthError
from edge_depth.imports import import_without
from edge_depth.ort import usable_cores
from edge_depth.runtime.network import Tensors, model_name

OUTPUTS = "depth", "uncertainty", "novelty"
SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "NUM_STREAMS": 1,  # with more, frames go to its own threads, which a forked process lacks
    "ENABLE_CPU_PINNING": False,
    # The graph alone sets the precision. By default OpenVINO takes BF16 where it can, and quantises some activations.
    "INFERENCE_PRECISION_HINT": "f32",
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
}
_TELEMETRY = "openvino_telemetry"
_DTYPES = {"u8": "uint8", "f32": "float32"}


def problem() -> str | None:
    """Why OpenVINO is not used here, or None if it is."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "it is used on x86 only"
    if find_spec("openvino") is None:
        return 'it is not installed (pip install "edge-depth[cpu]")'
    if _core.cache_info().currsize and _core()[1] != os.getpid():
        return "it was started before this process forked, and its threads stayed in the parent"
    return None


@cache
def load_openvino() -> Any:
    """The `openvino` module. Importing it sends a usage event, unless its telemetry package cannot be imported."""
    try:
        return import_without("openvino", hidden=_TELEMETRY)
    except (ImportError, OSError) as error:
        raise EdgeDepthError(f"OpenVINO cannot be imported: {error}\nInstall it again.") from error


def version() -> str:
    return load_openvino().__version__.partition("-")[0]


@cache
def _core() -> tuple[Any, int]:
    """OpenVINO's one Core, and the process that made it."""
    core = load_openvino().Core()
    # A forked child that freed it would wait for ever, for threads that only the parent has.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(core))
    return core, os.getpid()


class OpenVinoNetwork:
    """A compiled model runs one frame at a time. Where `threads` leaves cores free, further callers get a copy."""

    def __init__(self, model: Path | bytes, threads: int | None = None) -> None:
        cores = usable_cores()
        self._settings = {**SETTINGS, "INFERENCE_NUM_THREADS": min(threads or 0, cores)}  # 0 is every physical core
        try:
            compiled, blob, metadata = self._open(model)
        except RuntimeError as error:
            raise EdgeDepthError(f"OpenVINO {version()} cannot load {model_name(model)}: {_cause(error)}") from error
        self.card = card_from_metadata(metadata, model_name(model))
        ports = {name: port for port in (*compiled.inputs, *compiled.outputs) for name in port.get_names()}
        self.tensors: Tensors = {name: _describe(ports[name]) for name in ("image", *OUTPUTS) if name in ports}
        self._outputs = [name for name in OUTPUTS if name in ports]
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._idle.put(compiled.create_infer_request())
        copies = max(cores // (threads or cores) - 1, 0)
        self._copies_left, self._blob = threading.Semaphore(copies), blob if copies else b""

    def run(self, image: np.ndarray) -> dict[str, np.ndarray]:
        try:
            request = self._take_request()
            try:
                request.get_input_tensor().data[...] = image
                request.infer(share_outputs=True)
                return {name: request.get_tensor(name).data.copy() for name in self._outputs}
            finally:
                self._idle.put(request)
        except RuntimeError as error:
            raise EdgeDepthError(
                f"OpenVINO could not run {self.card.name}: {_cause(error)}\nCheck that there is memory free for it."
            ) from error

    def _take_request(self) -> Any:
        with suppress(Empty):
            return self._idle.get_nowait()
        if _core()[1] != os.getpid():  # the thread that holds it may have stayed in the parent
            raise EdgeDepthError("this model was loaded before the process forked. Load one in each process.")
        if self._copies_left.acquire(blocking=False):
            return self._import(self._blob).create_infer_request()
        return self._idle.get()

    def _open(self, model: Path | bytes) -> tuple[Any, bytes, dict[str, str]]:
        """The compiled model, its stored form and the graph's metadata. The last two are cached for later starts."""
        core = _core()[0]
        cpu = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = cache_key(model.read_bytes() if isinstance(model, Path) else model, version(), cpu, SETTINGS)
        path = cache_dir() / "openvino" / f"{key}.blob"
        if is_intact(path):
            with path.open("rb") as file, suppress(RuntimeError):  # made on a CPU of this name with other instructions
                metadata, blob = json.loads(file.readline()), file.read()
                return self._import(blob), blob, metadata
        graph, where = core.read_model(model), ["framework", CARD_KEY]
        metadata = {CARD_KEY: graph.get_rt_info(where).astype(str)} if graph.has_rt_info(where) else {}
        compiled = core.compile_model(graph, "CPU", self._settings)
        blob = compiled.export_model().getvalue()
        with suppress(CacheError):  # then it is compiled at every start
            write_entry(path, json.dumps(metadata).encode() + b"\n" + blob)
        return compiled, blob, metadata

    def _import(self, blob: bytes) -> Any:
        return _core()[0].import_model(io.BytesIO(blob), "CPU", self._settings)


def _describe(port: Any) -> tuple[str, tuple[object, ...]]:
    dtype = port.get_element_type().get_type_name()
    shape = tuple(side.get_length() if side.is_static else None for side in port.get_partial_shape())
    return _DTYPES.get(dtype, dtype), shape


def _cause(error: Exception) -> str:
    """The message on one line, without the lines that only name OpenVINO's source files."""
    lines = (line.strip() for line in str(error).splitlines())
    return " ".join(line for line in lines if line and not line.startswith(("Exception from", "Check '")))[:400]
