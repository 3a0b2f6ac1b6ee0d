"""The baseline gets the very weights that ship."""

import sys

import numpy as np
import pytest

from edge_depth.models.find import find_model
from edge_depth.runtime.onnxruntime import onnx_session

pytest.importorskip("tensorflow")

from benchmarks import plain_export


def test_the_plain_graph_gives_the_bundled_depth(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["plain_export", "nano", "-o", str(tmp_path)])
    plain_export.main()
    feed = {"image": np.random.default_rng(0).integers(0, 256, (1, 144, 192, 3), np.uint8)}
    plain, bundled = (
        onnx_session(graph).run(["depth"], feed) for graph in (tmp_path / "nano_plain.onnx", find_model("nano").fp32())
    )
    np.testing.assert_allclose(plain, bundled, rtol=1e-4)


def test_weights_that_come_back_wrong_are_refused(monkeypatch):
    monkeypatch.setattr("edge_depth.training.exported_weights.LOG_SCALE_LIMIT", 1)
    with pytest.raises(AssertionError, match="not the bundled nano"):
        plain_export.function_of("nano")
