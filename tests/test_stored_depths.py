"""The bundled models still give the depths that release 0.2.0 gave, in FP32, on the bundled photographs."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import edge_depth
from edge_depth.models.presets import bundled_photos

STORED = json.loads(Path(__file__).with_name("stored_depths.json").read_text())  # mean metres in 3x3 cells
TOLERANCE = 0.01  # that release's shrinking rounded twice, which alone moves a cell of nano's by up to 0.8%


@pytest.mark.parametrize("name", STORED)
def test_a_bundled_model_gives_its_stored_depths(name):
    with edge_depth.load(name, precision="fp32", backend="cpu") as model:
        depths = {path.stem: model(cv2.imread(str(path))).depth for path in bundled_photos()}
    assert depths.keys() == STORED[name].keys()
    for photo, depth in depths.items():
        cells = cv2.resize(depth, (3, 3), interpolation=cv2.INTER_AREA).ravel()
        np.testing.assert_allclose(cells, STORED[name][photo], rtol=TOLERANCE, err_msg=photo)
