"""The one resize rule: frames go in by area averaging (linearly when enlarged) and maps come back linearly."""

import math
from functools import lru_cache

import cv2
import numpy as np

from edge_depth.card import Card
from edge_depth.compiled import Bytes3, Floats2, Ints1, compiled, inlined, prefetch
from edge_depth.geometry import Box, Size, input_box
from edge_depth.metrics import has_value

PAD_GREY = 114
_LEAST_BYTES_FOR_LOOP = 300_000  # a smaller picture gains too little to pay for importing Numba
_CACHE_LINE = 64  # bytes


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Each axis follows the rule by itself, so a frame that shrinks along only one does not alias either."""
    width, height = size_of(image)
    shrunk = min(width, size[0]), min(height, size[1])
    if shrunk != (width, height):
        image = _area_average(image, shrunk)
        if shrunk == size:
            return image
    return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def _area_average(image: np.ndarray, size: Size) -> np.ndarray:
    """INTER_AREA's result, but faster. Halving first, or sampling linearly, is faster still, but moves depth by 2%."""
    width, height = size_of(image)
    # OpenCV has vector code only to halve 1, 3 or 4 channels.
    is_halved = (width, height) == (2 * size[0], 2 * size[1]) and image.shape[2:] != (2,)
    if image.dtype != np.uint8 or image.size < _LEAST_BYTES_FOR_LOOP or is_halved:
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    pixels = np.ascontiguousarray(image).reshape(height, width, -1)
    averages = _weighted_sums(pixels, *_spans(height, size[1]), *_spans(width, size[0]))
    return averages[..., 0] if averages.shape[2] == 1 else averages


@lru_cache(64)
def _spans(pixels_in: int, pixels_out: int) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis: each new pixel's first old pixel, and the weights of the old pixels from there on."""
    edges = np.arange(pixels_out + 1) * pixels_in / pixels_out
    starts, ends = edges[:-1, None], edges[1:, None]
    count = int((np.ceil(ends) - np.floor(starts)).max())
    covered = np.minimum(starts.astype(np.int64), pixels_in - count) + np.arange(count)
    overlaps = np.maximum(np.minimum(covered + 1, ends) - np.maximum(covered, starts), 0)
    return covered[:, 0].copy(), (overlaps * (pixels_out / pixels_in)).astype(np.float32)


@compiled
def _weighted_sums(pixels: Bytes3, tops: Ints1, row_weights: Floats2, lefts: Ints1, column_weights: Floats2) -> Bytes3:
    """Rows are summed first, since that takes vector instructions and leaves less for the columns."""
    height, width, channels = pixels.shape
    rows, sums = pixels.reshape(height, width * channels), np.empty(width * channels, np.float32)
    result, band = np.empty((len(tops), len(lefts), channels), np.uint8), row_weights.shape[1]
    for y in range(len(tops)):
        _sum_rows(rows[tops[y] :], row_weights[y], sums)
        next_rows = rows[tops[y] + band : tops[y] + 2 * band]
        for channel in range(0, channels, 3):
            _sum_columns(sums, lefts, column_weights, channel, result[y], next_rows)
    return result


@inlined
def _sum_rows(rows: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Two rows at a time, which halves the stores. Of an odd number, the first goes alone."""
    odd = len(weights) % 2
    row, weight = rows[0], weights[0] * np.float32(odd)
    for x in range(len(sums)):
        sums[x] = weight * np.float32(row[x])
    for y in range(odd, len(weights), 2):
        row, weight, next_row, next_weight = rows[y], weights[y], rows[y + 1], weights[y + 1]
        for x in range(len(sums)):
            sums[x] += weight * np.float32(row[x]) + next_weight * np.float32(next_row[x])


@inlined
def _sum_columns(
    sums: np.ndarray, lefts: np.ndarray, weights: np.ndarray, channel: int, row: np.ndarray, next_rows: np.ndarray
) -> None:
    """Three channels from this one on, in about the time of one. Meanwhile `next_rows` come from memory.

    Unsigned indices save Numba's test for negative ones.
    """
    channels, share = row.shape[1], (next_rows.size // (_CACHE_LINE * len(lefts)) + 1) * _CACHE_LINE
    first, second, third = channel, min(channel + 1, channels - 1), min(channel + 2, channels - 1)
    for x in range(len(lefts)):
        for offset in range(x * share, (x + 1) * share, _CACHE_LINE):
            prefetch(next_rows, offset)
        first_sum = second_sum = third_sum = np.float32(0.5)  # to round
        for step in range(weights.shape[1]):
            weight, pixel = weights[x, step], np.uint64((lefts[x] + step) * channels)
            first_sum += weight * sums[pixel + np.uint64(first)]
            second_sum += weight * sums[pixel + np.uint64(second)]
            third_sum += weight * sums[pixel + np.uint64(third)]
        row[x, first], row[x, second], row[x, third] = first_sum, second_sum, third_sum


def quick_size(frame: Size, at_least: Size) -> Size:
    """A size up to a quarter larger than `at_least`, to which the frame shrinks by a simple fraction, and so fast."""
    most = min(frame[0] / at_least[0], frame[1] / at_least[1])
    for pixels_out in (1, 2, 3, 4):
        for pixels_in in range(math.floor(most * pixels_out), 0, -1):
            size = frame[0] * pixels_out // pixels_in, frame[1] * pixels_out // pixels_in
            is_near = all(
                side <= min(1.25 * least, whole) for side, least, whole in zip(size, at_least, frame, strict=True)
            )
            if is_near and frame[0] % pixels_in == frame[1] % pixels_in == 0:
                return size
    return at_least


def resize_labels(labels: np.ndarray, size: Size) -> np.ndarray:
    """For measured depth and classes, which must never blend across holes or edges."""
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def input_from_frame(card: Card, frame_bgr: np.ndarray) -> np.ndarray:
    """The network's `image` tensor: uint8, 1xHxWx3, RGB."""
    box = input_box(card, size_of(frame_bgr))
    return pad_input(card, box, cv2.cvtColor(resize_image(frame_bgr, box.size), cv2.COLOR_BGR2RGB))


def pad_input(card: Card, box: Box, rgb: np.ndarray) -> np.ndarray:
    if box.size == card.input_size:
        return rgb[None]
    image = np.full((1, card.input_height, card.input_width, 3), PAD_GREY, np.uint8)
    image[0][box.slices] = rgb
    return image


def enlarge_depth(depth: np.ndarray, size: Size) -> np.ndarray:
    """Linearly, but 0 wherever a pixel without a value would be blended in."""
    if depth.min() > 0 and depth.max() < np.inf:
        return cv2.resize(depth, size, interpolation=cv2.INTER_LINEAR)
    # A pixel without a value outweighs whatever it is blended with, and leaves it below 0.
    enlarged = cv2.resize(np.where(has_value(depth), depth, np.float32(-1e20)), size, interpolation=cv2.INTER_LINEAR)
    return cv2.threshold(enlarged, 0, 0, cv2.THRESH_TOZERO, enlarged)[1]
