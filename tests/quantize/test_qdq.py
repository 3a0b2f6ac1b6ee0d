from functools import cache

import cv2
import numpy as np
import onnx
import pytest

from edge_depth.graph.edit import constants, copy_of, producers
from edge_depth.graph.fp16 import to_fp16
from edge_depth.graph.lint import lint
from edge_depth.quantize.apply import int8_model
from edge_depth.quantize.calibrate import Recipe, table_from_frames
from edge_depth.quantize.qdq import set_constants
from edge_depth.runtime.onnxruntime import onnx_session
from tests.graph.sketch import kernels
from tests.quantize.cases import mobile, scenes, transformer, unet


@cache
def quantised(make, target, *float_layers):
    table = table_from_frames(make(), target, scenes(4), scenes(1, seed=1), Recipe("minmax", search=False))
    model = int8_model(make(), table, float_layers)
    onnx.checker.check_model(model, full_check=True)
    return model


def quantised_inputs(model, name):
    makers = producers(model)
    return [each in makers and makers[each].op_type == "DequantizeLinear" for each in makers[name].input]


def test_tensorrt_form_follows_nvidias_rules():
    model = quantised(unet, "tensorrt")
    assert quantised_inputs(model, "inner") == [True, True, False]
    assert quantised_inputs(model, "residual") == [False, True]
    assert quantised_inputs(model, "inner_relu") == [False]
    assert not any(quantised_inputs(model, "head"))
    values = constants(model)
    assert all(value.dtype == np.int8 and not value.any() for name, value in values.items() if "zero_point" in name)
    assert values["w1/scale"].shape == (32,) and values["pooled/scale"].shape == ()


@pytest.mark.parametrize("make", [unet, mobile, transformer])
def test_tensorrt_form_passes_the_lint(make):
    assert lint(to_fp16(quantised(make, "tensorrt"))) == []


def test_cpu_form_stays_in_integer_kernels(tmp_path):
    found = kernels(quantised(unet, "cpu"), tmp_path)
    assert (found["QLinearConv"], found["QLinearAdd"], found["Relu"], found["Resize"]) == (6, 1, 0, 0)
    assert kernels(quantised(transformer, "cpu"), tmp_path)["MatMulIntegerToFloat"] == 2


def test_saturation_replaces_a_relu6_wherever_released_tables_have_its_range(tmp_path):
    model = quantised(mobile, "cpu")
    found = kernels(model, tmp_path)
    assert (found["QLinearConv"], found["Clip"]) == (4, 1)
    assert "features/scale" not in constants(model)


def test_a_released_table_without_a_thin_expansions_range_still_applies(tmp_path):
    table = table_from_frames(mobile(), "cpu", scenes(4), scenes(1, seed=1), Recipe("minmax", search=False))
    del table.ranges["doubled"]
    assert kernels(int8_model(mobile(), table, ()), tmp_path)["QLinearConv"] == 3


def test_a_float_layer_between_integer_ones_stays_float(tmp_path):
    assert kernels(quantised(unet, "cpu", "narrow"), tmp_path)["QLinearConv"] == 4
    assert kernels(quantised(unet, "cpu", "outer"), tmp_path)["QLinearConv"] == 5


def test_doubling_in_integers_is_bilinear_up_to_the_borders():
    model = copy_of(quantised(unet, "cpu"))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in ("narrow/q", "enlarged/q"))
    before, after = onnx_session(model).run(["narrow/q", "enlarged/q"], {"image": scenes(1)[0][None]})
    expected = [cv2.resize(np.float32(plane), None, fx=2, fy=2) for plane in before[0]]
    assert np.ptp(before) > 100
    np.testing.assert_allclose(after[0], expected, atol=0.501)


def test_a_resize_by_nearly_two_is_not_taken_for_doubling(tmp_path):
    def nearly():
        set_constants(model := unet(), {"twice": np.float32([1, 1, 2.05, 2.05])})
        return model

    assert kernels(quantised(nearly, "cpu"), tmp_path)["Resize"] == 1


def test_cpu_form_pools_without_rescaling_and_cannot_saturate():
    values = constants(quantised(unet, "cpu"))
    assert values["fine/scale"] == values["pooled/scale"]
    assert 2 * 255 * max(int(np.abs(values[f"w{n}/q"]).max()) for n in range(5)) < 2**15
