import shutil
import subprocess
import sys

import onnx
import pytest

from edge_depth.card import Card, write_card
from edge_depth.errors import EdgeDepthError
from edge_depth.graph import onnx_file
from edge_depth.graph.lint import lint
from edge_depth.models import hub
from edge_depth.models.find import ASSETS, bundled_photos, find_model
from edge_depth.models.packing import is_packed_model
from edge_depth.models.presets import find_preset
from edge_depth.runtime.tensorrt import trt
from edge_depth.runtime.tensorrt.engine_file import EngineInfo, write_engine
from tests.tiny import tiny_model


@pytest.fixture
def offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *arguments, **options: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)


@pytest.mark.parametrize(("name", "most_bytes"), [("nano", 8e6), ("small", 4e6)])
def test_a_bundled_model_is_found_without_a_network(name, most_bytes, offline):
    found = find_model(name)
    assert (found.name, found.bundled, found.card.units) == (name, True, "metres")
    assert found.path.stat().st_size <= most_bytes


@pytest.mark.parametrize(("name", "size"), [("nano", (192, 144)), ("small", (336, 252))])
def test_a_name_keeps_the_input_size_that_programs_rely_on(name, size):
    assert find_model(name).card.input_size == size


def test_finding_a_bundled_model_does_not_import_onnx():
    code = "import sys, edge_depth.loading as m; m.find_model('nano').digest; print('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_nano_unpacks_to_a_graph_that_tensorrt_takes(offline):
    graph = find_model("nano").fp32()
    onnx.checker.check_model(graph, full_check=True)
    assert not is_packed_model(graph) and lint(graph) == []


@pytest.mark.parametrize("name", ["small", "depth-anything-indoor"])
def test_offline_the_message_says_which_file_goes_where(name, offline):
    with pytest.raises(EdgeDepthError) as caught:
        find_model(name).fp32()
    file = find_preset(name).hub_file
    assert f"{file.repository}/resolve/" in str(caught.value) and str(file.manual_path) in str(caught.value)


@pytest.mark.parametrize(
    ("problem", "has_encoder", "name", "words"),
    [("no driver", True, "nano", "without"), (None, True, "small", "with an"), (None, False, "nano", "put it at")],
)
def test_the_default_is_chosen_and_printed(problem, has_encoder, name, words, offline, monkeypatch, caplog):
    caplog.set_level("INFO", "edge_depth")
    monkeypatch.setattr(trt, "gpu_problem", lambda: problem)
    if has_encoder:
        hub.DINOV2_SMALL.manual_path.parent.mkdir(parents=True)
        hub.DINOV2_SMALL.manual_path.write_text("choosing must not read this")
    assert find_model(None).name == name
    assert name in caplog.text and words in caplog.text


def without_card():
    model = tiny_model()
    del model.metadata_props[:]
    return model.SerializeToString()


def with_wrong_card():
    model = tiny_model()
    write_card(model, Card("tiny", 32, 32))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX model"),
        (tiny_model().SerializeToString()[:5000], "cut short"),
        (without_card(), "edge-depth import"),
        (with_wrong_card(), "does not match its card"),
    ],
    ids=["empty", "text", "cut", "foreign", "mismatch"],
)
def test_a_faulty_file_is_explained(content, words, tmp_path):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(EdgeDepthError, match=words):
        find_model(path)


def test_other_things_that_are_no_model(tmp_path, tiny_onnx, monkeypatch):
    copy = shutil.copy(ASSETS / "nano.onnx", tmp_path)
    for name, words in (("nanoo", "nano, small"), (tmp_path, "edge-depth export"), (copy, "by name")):
        with pytest.raises(EdgeDepthError, match=words):
            find_model(name)
    monkeypatch.setattr(onnx_file, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(EdgeDepthError, match="the limit is 1,000"):
        find_model(tiny_onnx)


def test_an_engine_is_known_under_any_name(tmp_path):
    info = EngineInfo(Card("tiny", 64, 48), trt.Toolchain(trt.FULL, "10.3.0", None), "tiny.onnx")
    write_engine(path := tmp_path / "model.bin", b"plan", info)
    assert find_model(path).is_engine
    onnx.save(tiny_model(), path)  # the JSON beside it is now left over
    assert not find_model(path).is_engine


def test_weights_beside_the_file_count_towards_its_digest(tmp_path, tiny_onnx):
    path = tmp_path / "model.onnx"
    digests = set()
    for seed in (0, 1):
        onnx.save(tiny_model(seed=seed), path, save_as_external_data=True, location="weights")
        digests.add(find_model(path).digest)
        (tmp_path / "weights").unlink()
    assert len(digests) == 2
    with pytest.raises(EdgeDepthError, match="same folder"):
        find_model(path)


def test_every_photograph_is_credited():
    credits = (ASSETS / "photos" / "CREDITS.md").read_text()
    assert [photo.name in credits for photo in bundled_photos()] == [True] * 6
