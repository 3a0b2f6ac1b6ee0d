"""A frame in its camera's own format, which is shrunk before it is converted."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from edge_depth.errors import EdgeDepthError
from edge_depth.geometry import MAX_FRAME_SIDE, Size
from edge_depth.media.gpu_array import GpuArray, OnGpu, as_gpu_array
from edge_depth.media.jpeg import check_jpeg, decode_jpeg
from edge_depth.resize import resize_image, size_of

SHAPES = {
    "bgr": "HxWx3 (BGR), HxWx4 (BGRA) or HxW (grey)",
    "rgb": "HxWx3 (RGB), HxWx4 (RGBA) or HxW (grey)",
    "nv12": "(H*3/2)xW, with H and W even",
    "i420": "(H*3/2)xW, with H and W even",
    "yuyv": "HxWx2, with W even",
    "uyvy": "HxWx2, with W even",
}
PIXEL_FORMATS = (*SHAPES, "jpeg")
LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}  # of red and of blue
JPEG_MARGIN = 2  # decoded pixels to each one wanted; with fewer, the two resizes together blur the picture
_TO_BGR = {"nv12": cv2.COLOR_YUV2BGR_NV12, "yuyv": cv2.COLOR_YUV2BGR_YUYV, "uyvy": cv2.COLOR_YUV2BGR_UYVY}
_UNCHANGED = np.eye(3, 4, dtype=np.float32)

Pixels = np.ndarray | OnGpu | tuple[np.ndarray | OnGpu, ...] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class Channel:
    """Where one of a frame's three channels lies: every `step`th byte of a plane's rows, from `start` on."""

    plane: int
    start: int
    step: int


_YUV_CHANNELS = {
    "nv12": (Channel(0, 0, 1), Channel(1, 0, 2), Channel(1, 1, 2)),
    "i420": (Channel(0, 0, 1), Channel(1, 0, 1), Channel(2, 0, 1)),
    "yuyv": (Channel(0, 0, 2), Channel(0, 1, 4), Channel(0, 3, 4)),
    "uyvy": (Channel(0, 1, 2), Channel(0, 0, 4), Channel(0, 2, 4)),
}


class Picture:
    """A frame in its camera's own pixel format. It refers to `data`, and copies nothing that it can read in place.

    data: a uint8 array in OpenCV's shape for the format, or a JPEG's bytes. "i420" also takes its planes as (y, u, v),
        with any strides and any size of u and v, so 4:2:2 and 4:4:4 too; "nv12" takes (y, uv) with uv as hxwx2.
        An array may be in a GPU's memory: anything with `__cuda_array_interface__`.
    matrix, full_range: how YUV becomes colour. The defaults are OpenCV's, and those of most cameras.
    """

    def __init__(
        self, data: Pixels, pixel_format: str = "bgr", matrix: str = "bt601", full_range: bool = False
    ) -> None:
        if pixel_format not in PIXEL_FORMATS:
            raise EdgeDepthError(f"pixel_format is {pixel_format!r}. Choose from {', '.join(PIXEL_FORMATS)}.")
        if matrix not in LUMA_WEIGHTS:
            raise EdgeDepthError(f"the YUV matrix is {matrix!r}. Choose from {', '.join(LUMA_WEIGHTS)}.")
        if data is None:
            raise EdgeDepthError("the frame is None, which OpenCV gives for a file or camera that it cannot read.")
        self.data, self.pixel_format, self.matrix, self.full_range = data, pixel_format, matrix, full_range
        self._bgr: np.ndarray | None = None
        self.planes: tuple[np.ndarray, ...] = ()  # each HxW or HxWxC; a JPEG has none
        self.gpu_planes: tuple[GpuArray, ...] = ()  # in their place, for a frame in a GPU's memory
        if pixel_format == "jpeg":
            self._jpeg, self.size = check_jpeg(_jpeg_bytes(data))
            _check_size(self.size)
            return
        planes = _planes(data, pixel_format)
        self.size = size_of(planes[0])
        _check_size(self.size)
        if isinstance(planes[0], GpuArray):
            self.gpu_planes = planes
        elif pixel_format in ("bgr", "rgb"):
            pixels, self.pixel_format = _as_stored(planes[0], pixel_format)
            self.planes = (pixels,)
        else:
            self.planes = planes

    @property
    def on_gpu(self) -> bool:
        return bool(self.gpu_planes)

    @property
    def stored_planes(self) -> tuple[np.ndarray | GpuArray, ...]:
        """The planes, wherever they lie."""
        return self.gpu_planes or self.planes

    @property
    def bgr(self) -> np.ndarray:
        """uint8 HxWx3 at full size, made when it is first asked for."""
        if self._bgr is None:
            self._bgr = self._full_size()
        return self._bgr

    @property
    def channels(self) -> tuple[Channel, ...]:
        """Y, U and V, or else R, G and B."""
        if self.pixel_format in _YUV_CHANNELS:
            return _YUV_CHANNELS[self.pixel_format]
        if (step := (*self.stored_planes[0].shape, 1)[2]) == 1:
            return (Channel(0, 0, 1),) * 3
        return tuple(Channel(0, self.pixel_format.index(colour), step) for colour in "rgb")

    @property
    def rgb_from_channels(self) -> np.ndarray:
        """3x4: the last column is added."""
        return _rgb_from_yuv(self.matrix, self.full_range) if self.pixel_format in _YUV_CHANNELS else _UNCHANGED

    def decoded(self, size: Size) -> "Picture":
        """A picture with planes in the host's memory, and with enough pixels to be shrunk to `size`."""
        if self.planes:
            return self
        if self.gpu_planes:
            planes = tuple(plane.to_host() for plane in self.gpu_planes)
            return Picture(planes if len(planes) > 1 else planes[0], self.pixel_format, self.matrix, self.full_range)
        return Picture(decode_jpeg(self._jpeg, self.size, (size[0] * JPEG_MARGIN, size[1] * JPEG_MARGIN)))

    def shrunk(self, size: Size, pixel_format: str = "bgr") -> np.ndarray:
        """A new "bgr" or "rgb" array of this size, by the one resize rule."""
        picture = self.decoded(size)
        if picture.pixel_format in _YUV_CHANNELS:
            to_rgb = picture.rgb_from_channels
            return cv2.transform(picture._yuv(size), to_rgb if pixel_format == "rgb" else to_rgb[::-1].copy())
        return _three_channels(resize_image(picture.planes[0], size), swap=picture.pixel_format != pixel_format)

    def _yuv(self, size: Size) -> np.ndarray:
        if self.pixel_format in ("nv12", "i420"):
            return cv2.merge([resize_image(plane, size) for plane in self.planes])
        packed, (width, height) = self.planes[0], self.size
        y, u, v = (channel.start for channel in self.channels)
        pixels, pairs = resize_image(packed, size), resize_image(packed.reshape(height, width // 2, 4), size)
        return cv2.merge([pixels[..., y], pairs[..., u], pairs[..., v]])

    def _full_size(self) -> np.ndarray:
        picture = self.decoded(self.size)
        if picture.pixel_format in ("bgr", "rgb"):
            return _three_channels(picture.planes[0], swap=picture.pixel_format == "rgb")
        if (
            self.pixel_format in _TO_BGR
            and isinstance(self.data, np.ndarray)
            and (self.matrix, self.full_range) == ("bt601", False)
        ):
            return cv2.cvtColor(self.data, _TO_BGR[self.pixel_format])
        return picture.shrunk(self.size)


def encode_frame(frame_bgr: np.ndarray, pixel_format: str) -> np.ndarray | bytes:
    """What a camera with this format would give for a frame, for checks and benchmarks."""
    if pixel_format in ("bgr", "rgb"):
        return _three_channels(frame_bgr, swap=pixel_format == "rgb")
    if pixel_format == "jpeg":
        return cv2.imencode(".jpg", frame_bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    (width, height), is_packed = size_of(frame_bgr), pixel_format in ("yuyv", "uyvy")
    if width % 2 or (height % 2 and not is_packed):
        raise EdgeDepthError(f"no {pixel_format} frame is {width}x{height}. Give a size with even sides.")
    to_rgb = np.vstack([_rgb_from_yuv("bt601", False), (0, 0, 0, 1)])
    yuv = cv2.transform(_three_channels(frame_bgr, swap=True), np.linalg.inv(to_rgb)[:3])
    y, uv = yuv[..., 0], resize_image(yuv, (width // 2, height if is_packed else height // 2))[..., 1:]
    if is_packed:
        return np.dstack([y, uv.reshape(y.shape)][:: 1 if pixel_format == "yuyv" else -1])
    return np.vstack([y, (uv if pixel_format == "nv12" else uv.transpose(2, 0, 1)).reshape(-1, width)])


@cache
def _rgb_from_yuv(matrix: str, full_range: bool) -> np.ndarray:
    red, blue = LUMA_WEIGHTS[matrix]
    luma = np.array([red, 1 - red - blue, blue])
    yuv_from_rgb = np.array([luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)])
    gains = np.linalg.inv(yuv_from_rgb) * (1 if full_range else 255 / np.array([219, 224, 224]))
    return np.column_stack([gains, -gains @ (0 if full_range else 16, 128, 128)]).astype(np.float32)


def _three_channels(pixels: np.ndarray, swap: bool) -> np.ndarray:
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    if pixels.shape[2] == 4:
        return cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGB if swap else cv2.COLOR_BGRA2BGR)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if swap else pixels


def _as_stored(pixels: np.ndarray, pixel_format: str) -> tuple[np.ndarray, str]:
    """Undoes `rgb[..., ::-1]` and `bgra[..., :3]`, which would else be copied a byte at a time."""
    if pixels.shape[2:] in ((), (1,)):
        return pixels.reshape(pixels.shape[:2]), pixel_format
    if pixels.shape[2] == 3 and pixels.strides[2] == -1:
        pixels, pixel_format = pixels[..., ::-1], pixel_format[::-1]
    whole = pixels.base
    if (
        isinstance(whole, np.ndarray)
        and (whole.shape, whole.strides, whole.dtype) == ((*pixels.shape[:2], 4), pixels.strides, np.uint8)
        and whole.ctypes.data == pixels.ctypes.data
    ):
        pixels = whole
    return pixels, pixel_format


def _jpeg_bytes(data: Pixels) -> bytes:
    is_flat = isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.size == max(data.shape, default=0)
    if not is_flat and not isinstance(data, bytes | bytearray | memoryview):
        found = f"an array of {data.dtype} {data.shape}" if isinstance(data, np.ndarray) else type(data).__name__
        raise EdgeDepthError(f'a "jpeg" frame is the bytes of the file, not {found}. Check pixel_format.')
    return data.tobytes() if isinstance(data, np.ndarray) else bytes(data)  # type: ignore[arg-type]


def _planes(data: Pixels, pixel_format: str) -> tuple[Any, ...]:
    """All NumPy arrays, or all GpuArrays."""
    if isinstance(data, tuple) and pixel_format in ("nv12", "i420"):
        planes = tuple(_checked_array(plane, pixel_format) for plane in data)
        wanted = [(), (2,)] if pixel_format == "nv12" else [(), (), ()]
        if [plane.shape[2:] for plane in planes] != wanted or not all(each.ndim > 1 and each.size for each in planes):
            raise EdgeDepthError(f"the planes {[plane.shape for plane in planes]} are not those of {pixel_format}.")
        if len({isinstance(plane, GpuArray) for plane in planes}) > 1:
            raise EdgeDepthError("some planes are in the GPU's memory and some in the host's. Keep them all in one.")
        return planes
    pixels = _checked_array(data, pixel_format)
    (rows, width), rest = (*pixels.shape, 0, 0)[:2], pixels.shape[2:]
    if pixels.ndim > 1 and pixel_format in ("bgr", "rgb") and rest in ((), (1,), (3,), (4,)):
        return (pixels,)
    if pixel_format in ("yuyv", "uyvy") and rest == (2,) and width % 2 == 0:
        return (pixels,)
    if pixels.ndim > 1 and pixel_format in ("nv12", "i420") and rest in ((), (1,)) and rows % 3 == width % 2 == 0:
        height = rows // 3 * 2
        if isinstance(pixels, GpuArray):
            return _gpu_yuv_planes(pixels, pixel_format, (width, height))
        luma, chroma = pixels[:height].reshape(height, width), pixels[height:]
        if pixel_format == "nv12":
            return luma, chroma.reshape(height // 2, width // 2, 2)
        return luma, *chroma.reshape(2, height // 2, width // 2)
    raise EdgeDepthError(
        f'a "{pixel_format}" frame is {SHAPES[pixel_format]}, not {pixels.shape}. Check its shape and pixel_format.'
    )


def _gpu_yuv_planes(pixels: GpuArray, pixel_format: str, size: Size) -> tuple[GpuArray, ...]:
    (width, height), (row, pixel) = size, pixels.strides[:2]
    luma, half = pixels.part(0, (height, width), (row, pixel)), (height // 2, width // 2)
    if pixel_format == "nv12":
        return luma, pixels.part(height * row, (*half, 2), (row, 2 * pixel, pixel))
    if row != width * pixel:
        raise EdgeDepthError('an "i420" frame on the GPU with gaps between its rows must be given as (y, u, v).')
    return luma, *(pixels.part(quarters * height * row // 4, half, (row // 2, pixel)) for quarters in (4, 5))


def _checked_array(data: object, pixel_format: str) -> np.ndarray | GpuArray:
    if isinstance(data, bytes | bytearray | memoryview):
        raise EdgeDepthError(
            f'a "{pixel_format}" frame is a NumPy array, {SHAPES[pixel_format]}, not {type(data).__name__}.\n'
            'Use np.frombuffer(data, np.uint8).reshape(...), or pixel_format="jpeg" for the bytes of a JPEG.'
        )
    if (array := data if isinstance(data, np.ndarray) else as_gpu_array(data)) is None:
        raise EdgeDepthError(
            f"a frame is a NumPy array or an array on the GPU, not {type(data).__name__}. Read one with cv2.imread."
        )
    if array.dtype != np.uint8:
        raise EdgeDepthError(f"a frame is uint8, not {array.dtype}. Scale it to 0-255 and use .astype(np.uint8).")
    return array


def _check_size(size: Size) -> None:
    if not all(0 < side <= MAX_FRAME_SIDE for side in size):
        raise EdgeDepthError(f"the frame is {size[0]}x{size[1]}; each side must be 1 to {MAX_FRAME_SIDE}.")
