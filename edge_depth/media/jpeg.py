"""JPEG frames, decoded at no more than the size that is needed, and refused unless they are whole."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import simplejpeg

from edge_depth.errors import EdgeDepthError
from edge_depth.geometry import Size
from edge_depth.media.images import Turn, exif_turn, opened, read_image, turn_pixels, upright_size

_START, _END, _SCAN = b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
_SEGMENT = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]..", re.DOTALL)  # a marker, and the length of what follows it
_REDUCTIONS = 8, 4, 2  # libjpeg-turbo's other factors have no SIMD code
_MANY_PIXELS = 300  # along a side, of which a fraction of one matters little
# Whole pictures give these: Logitech's webcams pad their restart intervals, and some phones zero a scan's header.
_HARMLESS = re.compile("extraneous bytes|Invalid SOS parameters")
_NAME = "the JPEG frame"
_DAMAGED = f"{_NAME} is damaged or cut short. Give the bytes of one whole picture."


class DamagedFrameError(EdgeDepthError):
    """One frame cannot be decoded. The next may be whole."""


@dataclass(frozen=True)
class Jpeg:
    content: bytes
    turn: Turn
    scan_start: int  # where the picture's data begins, after the header and its thumbnail
    has_end: bool  # some cameras leave the end marker out


def check_jpeg(content: bytes) -> tuple[Jpeg, Size]:
    """The frame and its upright size. Only the header is read, if the frame has its end marker."""
    if not content.startswith(_START):
        raise DamagedFrameError(f"{_NAME} does not start as a JPEG does. Give the bytes of one whole JPEG picture.")
    size, turn, scan_start = _read_header(content[: _header_length(content)])
    if content.rfind(_END, scan_start) > 0:
        return Jpeg(content, turn, scan_start, has_end=True), size
    jpeg = Jpeg(content.rstrip(b"\0") + _END, turn, scan_start, has_end=False)
    _decode(jpeg, size, max(_REDUCTIONS))
    return jpeg, size


def _header_length(content: bytes) -> int:
    """Up to the first scan's data. If the segments do not follow each other directly, it is the whole content."""
    length = len(_START)
    while segment := _SEGMENT.match(content, length):
        length += 2 + int.from_bytes(segment[0][2:], "big")
        if segment[0].startswith(_SCAN):
            return length
    return len(content)


@lru_cache(8)  # all the frames of a camera have one header, which Pillow takes a third of a millisecond to read
def _read_header(header: bytes) -> tuple[Size, Turn, int]:
    try:
        with opened(header, _NAME) as image:
            return upright_size(image), exif_turn(image), image.fp.tell()  # type: ignore[attr-defined]
    except EdgeDepthError as error:
        raise DamagedFrameError(str(error)) from error


def decode_jpeg(jpeg: Jpeg, size: Size, at_least: Size) -> np.ndarray:
    """Upright BGR, at a half, a quarter or an eighth of its `size` where that leaves `at_least`."""
    fits = [n for n in _REDUCTIONS if size[0] >= n * at_least[0] and size[1] >= n * at_least[1]]
    # A side that does not divide leaves a last row or column that is only partly picture, which shifts all the rest.
    reduction = next((n for n in fits if all(side % n == 0 or side > _MANY_PIXELS * n for side in size)), 1)
    return _decode(jpeg, size, reduction)


def _decode(jpeg: Jpeg, size: Size, reduction: int) -> np.ndarray:
    try:
        simplejpeg.decode_jpeg_header(jpeg.content)
    except ValueError:  # TurboJPEG takes no rare layout of colours, and no header with a small fault
        try:
            return read_image(jpeg.content if jpeg.has_end else jpeg.content.removesuffix(_END), _NAME)
        except EdgeDepthError as error:
            raise DamagedFrameError(_DAMAGED) from error
    width, height = (math.ceil(side / reduction) for side in (size[::-1] if jpeg.turn[0] else size))
    bgr = np.empty((height, width, 3), np.uint8)  # ours, since libjpeg finishes the picture after a warning
    try:
        simplejpeg.decode_jpeg(
            jpeg.content, "BGR", fastupsample=reduction > 1, min_width=width, min_height=height, buffer=bgr
        )
    except ValueError as error:
        if not (_HARMLESS.search(str(error)) and jpeg.has_end and _restarts_are_in_order(jpeg)):
            raise DamagedFrameError(_DAMAGED) from error
    return turn_pixels(bgr, jpeg.turn)


def _restarts_are_in_order(jpeg: Jpeg) -> bool:
    """Checks that no packet is lost. libjpeg reports only its first warning, so a harmless one could hide that."""
    numbers = re.findall(rb"\xff([\xd0-\xd7])", jpeg.content[jpeg.scan_start :].partition(_END)[0])
    return all(number[0] == 0xD0 + place % 8 for place, number in enumerate(numbers))
