import json
import subprocess
import sys

import pytest

from edge_depth import compiled
from edge_depth.measure import doctor
from edge_depth.runtime.tensorrt import trt
from edge_depth.sources import usb


@pytest.fixture
def examined(cli, tmp_path, monkeypatch):
    """The exit status and the checks by name, on a machine whose devices and release file lie in tmp_path."""
    monkeypatch.setattr(usb, "DEVICES", tmp_path)
    monkeypatch.setattr(trt, "JETSON_RELEASE", tmp_path / "release")

    def examine():
        outcome = cli("doctor", "--json")
        return outcome.status, {check["name"]: check for check in json.loads(outcome.out)["checks"]}

    return examine


@pytest.fixture
def no_driver(monkeypatch):
    def refuse():
        raise OSError

    monkeypatch.setattr(trt, "libcuda", refuse)


def test_a_machine_without_a_gpu_has_no_fault(examined, no_driver):
    status, checks = examined()
    assert status == 0
    assert {"driver", "GPU", "JetPack", "TensorRT", "pycuda", "GStreamer", "camera", "engine"} < set(checks)
    assert (checks["engine"]["status"], checks["Numba"]["status"]) == ("absent", "ok")


def test_a_numba_that_cannot_be_imported_is_a_fault(examined, no_driver, monkeypatch):
    monkeypatch.setattr(compiled, "_dispatchers", {})
    monkeypatch.setitem(sys.modules, "numba", None)
    status, checks = examined()
    assert status != 0 and checks["Numba"]["status"] == "fault" and "pip install" in checks["Numba"]["cure"]


@pytest.mark.parametrize(("linux", "jetpack", "verdict"), [(35, 5, "fault"), (36, 6, "ok"), (38, 7, "ok")])
def test_a_jetsons_faults_each_have_a_fix(examined, no_driver, tmp_path, monkeypatch, linux, jetpack, verdict):
    monkeypatch.setattr(doctor, "has_gstreamer", lambda: False)
    (tmp_path / "release").write_text(f"# R{linux} (release), REVISION: 4.3, GCID: 1, BOARD: generic\n")
    with (tmp_path / "video0").open("w"):
        status, checks = examined()
    assert (checks["JetPack"]["status"], checks["JetPack"]["detail"]) == (
        verdict,
        f"{jetpack} (Jetson Linux {linux}.4.3)",
    )
    faults = {name: check["cure"] for name, check in checks.items() if check["status"] == "fault"}
    assert status == 1
    assert {"driver", "GStreamer", "camera"} <= set(faults)
    assert all(faults.values())


def test_the_report_replaces_only_an_earlier_report(cli, no_driver, tmp_path):
    report, mine = tmp_path / "report.json", tmp_path / "camera.json"
    mine.write_text('{"fx": 500}')
    assert [cli("doctor", "-o", path).status for path in (report, report, mine)] == [0, 0, 2]
    assert json.loads(report.read_text())["edge_depth_doctor"] == 1
    assert mine.read_text() == '{"fx": 500}'


WITHOUT_ONNXRUNTIME = """
import sys
from edge_depth import EdgeDepthError, ort

def refuse():
    raise EdgeDepthError("it crashes while CPU cores are switched off")

ort.load_onnxruntime, sys.modules["onnxruntime"] = refuse, None
from edge_depth.cli.main import main
sys.exit(main())
"""


def test_an_onnx_runtime_that_would_crash_is_one_fault_among_the_checks(tmp_path):
    command = [sys.executable, "-c", WITHOUT_ONNXRUNTIME, "doctor", "-o", tmp_path / "report.json"]
    assert subprocess.run(command, capture_output=True).returncode == 1
    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    assert "switched off" in checks[0]["cure"] and checks[-1]["name"] == "engine"


@pytest.mark.gpu
def test_the_real_gpu_passes(examined):
    if problem := trt.gpu_problem():
        pytest.skip(problem)
    engine = examined()[1]["engine"]
    assert engine["status"] == "ok", engine
