"""Loops that Numba compiles, for a frame's work on small maps, where NumPy's calls cost more than their arithmetic.

A loop's annotations are its signature, so other types raise TypeError. Only NUMBA_BOUNDSCHECK=1 checks its indices.
Numba's cache on disk notices changes only in the loop's own file. So a loop takes all else as arguments.
"""

import functools
import inspect
import logging
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_args

import numpy as np

from edge_depth.imports import import_without
from edge_depth.ort import usable_cores

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# C-contiguous arrays, by their type and their number of axes.
Bools1 = Annotated[np.ndarray, "boolean", 1]
Bools2 = Annotated[np.ndarray, "boolean", 2]
Bytes2 = Annotated[np.ndarray, "uint8", 2]
Bytes3 = Annotated[np.ndarray, "uint8", 3]
Shorts2 = Annotated[np.ndarray, "int16", 2]
Shorts3 = Annotated[np.ndarray, "int16", 3]
Ints1 = Annotated[np.ndarray, "int64", 1]
Ints2 = Annotated[np.ndarray, "int64", 2]
Ints3 = Annotated[np.ndarray, "int64", 3]
Floats1 = Annotated[np.ndarray, "float32", 1]
Floats2 = Annotated[np.ndarray, "float32", 2]
Floats3 = Annotated[np.ndarray, "float32", 3]
Doubles1 = Annotated[np.ndarray, "float64", 1]
Doubles2 = Annotated[np.ndarray, "float64", 2]
Doubles3 = Annotated[np.ndarray, "float64", 3]

MANY_LOOPS, MOST_PROCESSES = 8, 4  # each process loads Numba, and a Jetson has little memory
_SCALARS = {bool: "boolean", int: "int64", float: "float64", np.float32: "float32"}
# Sums may be reordered, which lets them use vector instructions. NaN and inf keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_lock = threading.Lock()
_loops: list[Callable[..., Any]] = []
_dispatchers: dict[Callable[..., Any], Callable[..., Any]] = {}
_inlined: list[Callable[..., Any]] = []

if hasattr(os, "register_at_fork"):  # a child forked in mid-compile would wait for ever for Numba's locks
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def compiled(loop: Function) -> Function:
    """It is compiled, or read from the cache, at its first call. It only reads its arrays, and returns new ones."""
    _loops.append(loop)

    @functools.wraps(loop)
    def call(*arguments: object) -> object:
        return (_dispatchers.get(loop) or _dispatcher_for(loop))(*arguments)

    return cast(Function, call)


def inlined(step: Function) -> Function:
    """A step of the loops in its file. It takes any types, and may write to its arrays."""
    _inlined.append(step)
    return step


def prefetch(array: np.ndarray, offset: int) -> None:
    """In a loop: starts to bring the byte at `offset` into the cache. It is only a hint, so any offset is safe."""


@functools.cache
def compile_all(package: str = "edge_depth") -> None:
    """Compiles the imported loops of a package or module now, or they would hold up a frame in mid-drive."""
    loops = [loop for loop in _loops if loop.__module__.startswith(package) and loop not in _dispatchers]
    while loops and not _dispatcher_for(loops.pop()).stats.cache_misses:
        pass
    if len(loops) >= MANY_LOOPS:
        log.warning(
            "compiling for this processor, which can take a minute or two. Later starts read the result from a cache."
        )
        _fill_cache(loops)
    for loop in loops:
        _dispatcher_for(loop)


def _fill_cache(loops: list[Callable[..., Any]]) -> None:
    """Numba compiles on one core, so other processes each take a share of the loops."""
    count, processes = min(usable_cores(), MOST_PROCESSES), []
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    home = Path(__file__).parents[1]  # Python would import from the user's own folder first
    with ExitStack() as stack:
        for share in range(1, count):
            names = [f"{loop.__module__}:{loop.__name__}" for loop in loops[share::count]]
            command = [sys.executable, "-c", f"from {__name__} import _compile_named; _compile_named({names})"]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=home, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            processes.append(process)
        for loop in loops[::count]:
            _dispatcher_for(loop)
        for process in processes:
            process.wait()


def _compile_named(names: list[str]) -> None:
    for name in names:
        _dispatcher_for(pkgutil.resolve_name(name).__wrapped__)


def _dispatcher_for(loop: Callable[..., Any]) -> Any:
    with _lock:
        if loop not in _dispatchers:
            _dispatchers[loop] = _compile(loop)
    return _dispatchers[loop]


def _compile(loop: Callable[..., Any]) -> Any:
    # Numba would import coverage, which deletes the modules that other threads import meanwhile. And it fails beside
    # an old coverage, such as ROS 2 Humble's.
    numba = import_without("numba", hidden="coverage")
    import numpy.ma  # noqa: F401  (or a loop's first call would import it)

    def type_of(annotation: Any) -> Any:
        if annotation in _SCALARS:
            return getattr(numba.types, _SCALARS[annotation])
        _, element, axes = get_args(annotation)
        return numba.types.Array(getattr(numba.types, element), axes, "C", readonly=True)

    _define_prefetch()
    while _inlined:
        numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_inlined.pop())
    signature = tuple(type_of(each.annotation) for each in inspect.signature(loop).parameters.values())
    dispatcher: Any = numba.njit(**_OPTIONS)(loop)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        dispatcher.enable_caching()
    try:
        dispatcher.compile(signature)
    except numba.core.errors.NumbaError:
        raise
    except Exception:  # a full disk, or a cache file that a power cut has damaged, may raise anything
        with suppress(OSError):
            dispatcher.recompile()  # which empties the cache, so that the next start fills it again
        dispatcher = numba.njit(**_OPTIONS)(loop)
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def _define_prefetch() -> None:
    from llvmlite import ir
    from numba import extending, types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), [arguments[1]])
        values = [address, *map(ir.IntType(32), (0, 3, 1))]  # to be read, to be kept in the nearest cache, and data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), values)
        return context.get_dummy_value()

    extending.type_callable(prefetch)(lambda context: lambda array, offset: types.none)
    extending.lower_builtin(prefetch, types.Array, types.int64)(emit)
