"""`nano`, the network of `nano-v1`: ResNet-18 to its third stage, a branch for the whole picture, a thin decoder."""

from typing import Any

import keras
import numpy as np
from keras import layers

from edge_depth.models.hub import RESNET_18, hub_tensors
from edge_depth.training.networks.blocks import add_detail, conv, merge, normalise, padded_evenly
from edge_depth.training.networks.network import Architecture

# Adam's steps do not depend on a weight's size. Storing pretrained kernels at about ten times their usual size,
# behind a fixed gain, fine-tunes them ten times more gently than the decoder learns.
STORED_RMS = 0.25


class GainedConv(layers.Conv2D):
    """A convolution and its frozen batch norm in one, which trains faster than the two."""

    def build(self, shape: tuple[int, ...]) -> None:
        super().build(shape)
        self.gain = self.add_weight((self.filters,), "ones", trainable=False, name="gain")

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        return super().convolution_op(inputs, kernel * self.gain)

    def assign_pretrained(self, kernel: np.ndarray, gain: np.ndarray) -> None:
        enlargement = STORED_RMS / np.sqrt(np.mean(kernel**2))
        self.kernel.assign(kernel * enlargement)
        self.gain.assign(gain / enlargement)


def split_gain(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A GainedConv's kernel and gain, from their product."""
    gain = np.maximum(np.sqrt(np.mean(kernel**2, (0, 1, 2))) / STORED_RMS, 1e-12)
    return kernel / gain, gain


def _encoder_conv(x: Any, width: int, kernel: int, stride: int, name: str) -> Any:
    x, padding = padded_evenly(x, kernel, stride)
    # The stem and first stage stay as pretrained: they are generic, and a third of the cost of a step.
    return GainedConv(width, kernel, stride, padding, trainable=width > 64, name=name)(x)


def _stage(x: Any, width: int, stride: int, name: str) -> Any:
    for block, step in enumerate((stride, 1)):
        prefix = f"{name}.layers.{block}"
        y = layers.ReLU()(_encoder_conv(x, width, 3, step, f"{prefix}.layer.0"))
        y = _encoder_conv(y, width, 3, 1, f"{prefix}.layer.1")
        x = layers.ReLU()(y + (x if step == 1 else _encoder_conv(x, width, 1, step, f"{prefix}.shortcut")))
    return x


def features(image: Any) -> Any:
    half = layers.ReLU()(_encoder_conv(normalise(image), 64, 7, 2, "embedder.embedder"))
    quarter = _stage(layers.MaxPooling2D(3, 2, "same")(half), 64, 1, "encoder.stages.0")
    eighth = _stage(quarter, 128, 2, "encoder.stages.1")
    sixteenth = _stage(eighth, 256, 2, "encoder.stages.2")

    coarse = conv(conv(sixteenth, 128, "context32", stride=2), 128, "context32b")
    whole = conv(conv(coarse, 128, "context64", stride=2), 96, "context64b")
    x = conv(merge(whole, coarse, "merge32"), 96, "decode32")
    x = conv(merge(x, sixteenth, "merge16"), 96, "decode16")
    return add_detail(merge(x, eighth, "merge8"), quarter, half)


def summary(model: keras.Model) -> Any:
    return layers.GlobalAveragePooling2D(keepdims=True, name="summary")(model.get_layer("context32").input)


def load_pretrained(model: keras.Model) -> None:
    tensors = hub_tensors(RESNET_18)
    for layer in model.layers:
        if isinstance(layer, GainedConv):
            kernel = tensors[f"resnet.{layer.name}.convolution.weight"].transpose(2, 3, 1, 0)
            gamma, beta, mean, variance = (
                tensors[f"resnet.{layer.name}.normalization.{part}"]
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            gain = gamma / np.sqrt(variance + 1e-5)
            layer.assign_pretrained(kernel, gain)
            layer.bias.assign(beta - mean * gain)


NANO = Architecture(
    features,
    load_pretrained,
    size=(192, 144),
    size_step=16,
    resize="pad",
    head_kernel=1,
    log_depth=True,
    summary=summary,
)
