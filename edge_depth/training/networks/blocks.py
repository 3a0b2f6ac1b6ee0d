"""Parts that `nano` and `small` share. Convolution, ReLU, addition and bilinear resizing all have INT8 kernels."""

from typing import Any

import numpy as np
from keras import layers

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
IMAGENET_DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)


def normalise(image: Any) -> Any:
    scale = 1 / IMAGENET_DEVIATION
    return layers.Rescaling(scale.tolist(), (-IMAGENET_MEAN * scale).tolist(), name="normalise")(image)


def padded_evenly(x: Any, kernel: int, stride: int) -> tuple[Any, str]:
    """A convolution's input and padding, as it was pretrained. With a stride, "same" would pad one side more."""
    return (layers.ZeroPadding2D(kernel // 2)(x), "valid") if stride > 1 and kernel > 1 else (x, "same")


def conv(x: Any, width: int, name: str, kernel: int = 3, stride: int = 1, relu: bool = True) -> Any:
    activation, start = ("relu", "he_uniform") if relu else (None, "glorot_uniform")
    return layers.Conv2D(width, kernel, stride, "same", activation=activation, kernel_initializer=start, name=name)(x)


def merge(coarse: Any, fine: Any, name: str, kernel: int = 1) -> Any:
    """`coarse` enlarged to the size of `fine`, with the detail of `fine` added."""
    enlarged = layers.Resizing(fine.shape[1], fine.shape[2], name=f"{name}_enlarge")(coarse)
    return layers.ReLU()(conv(fine, coarse.shape[-1], f"{name}_skip", kernel, relu=False) + enlarged)


def add_detail(eighth: Any, quarter: Any, half: Any) -> Any:
    """Takes features from an eighth of the image's size to half of it, drawing on each finer level."""
    x = conv(merge(conv(eighth, 64, "decode8"), quarter, "merge4"), 32, "decode4")
    return conv(merge(x, half, "merge2"), 16, "decode2")
