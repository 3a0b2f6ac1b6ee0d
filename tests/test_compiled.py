import importlib.util
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

from edge_depth import compiled

LOOPS = """
from edge_depth.compiled import Floats1, compiled

@compiled
def last(values: Floats1, gain: float) -> float:
    return gain * values[-1]
"""
VALUES = np.float32([1, 2, 3])


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives the loop as a new process would find it. Its cache is tmp_path / "cache"."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiled, "_loops", [])
    (tmp_path / "loops.py").write_text(LOOPS)

    def start():
        spec = importlib.util.spec_from_file_location("loops", tmp_path / "loops.py")
        monkeypatch.setitem(sys.modules, "loops", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module.last

    return start


def was_compiled(loop):
    """In this process, and not read from the cache."""
    return bool(compiled._dispatchers[loop.__wrapped__].stats.cache_misses)


def test_a_loop_takes_read_only_arrays_and_refuses_other_types(start):
    last = start()
    assert last(VALUES, 2.0) == last(np.frombuffer(VALUES.tobytes(), np.float32), 2) == 6
    for wrong in VALUES.astype(np.float64), VALUES[::2], VALUES[None], None:
        with pytest.raises(TypeError):
            last(wrong, 2.0)


def test_threads_share_one_compile_which_the_next_start_reads(start):
    last = start()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last, [VALUES] * 4, range(4))) == [0, 3, 6, 9]
    again = start()
    assert again(VALUES, 1.0) == 3 and was_compiled(last) and not was_compiled(again)


def test_other_processes_share_a_long_compile_which_is_announced_only_when_it_is_cold(tmp_path, monkeypatch, caplog):
    names = "first", "second", "third"
    (tmp_path / "several_loops.py").write_text("".join(LOOPS.replace("last", name) for name in names))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(compiled, "MANY_LOOPS", 2)
    monkeypatch.setattr(compiled, "usable_cores", lambda: 2)
    for expected in [True, False, True], [False, False, False]:
        monkeypatch.setattr(compiled, "_loops", [])
        monkeypatch.delitem(sys.modules, "several_loops", raising=False)
        module = importlib.import_module("several_loops")
        compiled.compile_all.__wrapped__("several_loops")
        assert [was_compiled(getattr(module, name)) for name in names] == expected
    assert ["compiling" in message for message in caplog.messages] == [True]


def test_only_the_named_packages_loops_are_compiled_ahead(start):
    loop = start().__wrapped__
    compiled.compile_all.__wrapped__("another")
    assert loop not in compiled._dispatchers
    compiled.compile_all.__wrapped__("loops")
    assert loop in compiled._dispatchers


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_filled_again(start, tmp_path, suffix):
    start()(VALUES, 1.0)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    for _ in range(3):
        assert (last := start())(VALUES, 1.0) == 3
    assert not was_compiled(last)


def test_a_loop_runs_where_no_folder_can_be_written(start, tmp_path, monkeypatch):
    for blocked in "cache", "__pycache__":
        (tmp_path / blocked).touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    assert start()(VALUES, 1.0) == 3 and not list(tmp_path.rglob("*.nbi"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_another_threads_compile(start, monkeypatch):
    last, under_way = start(), threading.Event()
    compile_loop = compiled._compile
    monkeypatch.setattr(compiled, "_compile", lambda loop: under_way.set() or compile_loop(loop))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(last, VALUES, 1.0)
        assert under_way.wait(60)
        if not (child := os.fork()):
            os._exit(99 if compiled._lock.locked() else int(last(VALUES, 2.0)))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 6


def test_numba_is_not_imported_for_the_help_or_for_a_small_picture():
    program = """
import sys, numpy, edge_depth.cli.main, edge_depth.depth_camera
edge_depth.resize.resize_image(numpy.zeros((240, 320, 3), numpy.uint8), (96, 72))
edge_depth.scene.warnings.is_blind(numpy.zeros((48, 64, 3), numpy.uint8))
try:
    edge_depth.cli.main.main(["--help"])
finally:
    assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_numba_does_not_import_coverage(tmp_path):
    (tmp_path / "coverage.py").write_text("raise SystemExit('coverage was imported')")
    (tmp_path / "loops.py").write_text(LOOPS)
    program = "import loops, numpy; assert loops.last(numpy.float32([1, 2]), 2.0) == 4"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
