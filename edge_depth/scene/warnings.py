"""The warnings that a result can carry, and the two that are told from the frames alone."""

import math

import cv2
import numpy as np

from edge_depth.compiled import Bytes3, compiled, inlined

BLIND, FROZEN, UNFAMILIAR = "blind", "frozen", "unfamiliar"
NO_FLOOR, ANCHORS_REJECTED, POSES_REJECTED = "no_floor", "anchors_rejected", "poses_rejected"
EXPLANATIONS = {
    BLIND: "the picture is too dark or shows nothing, so it has no depth. Check the lens, the light and the exposure.",
    FROZEN: "the source repeats one frame, so its depth is old. Check the camera and its link.",
    UNFAMILIAR: "the scene is unlike the model's training data, so its metres may be far off. "
    "Give the camera's height or range anchors, or fine-tune the model.",
    NO_FLOOR: "no floor was found, so the metres may be far off. If floor is in view, check the height and the pitch.",
    ANCHORS_REJECTED: "the anchors do not fit the picture, and were left out. "
    "Give them in metres, with x to the right, y down and z ahead of the lens.",
    POSES_REJECTED: "the poses do not fit the pictures, and were left out. "
    "Check their axes, their units and their timestamps, and the camera's mount.",
}
_UNFAMILIAR_WITH_MOUNT = (
    "the scene is unlike the model's training data, so shapes may be wrong. "
    "Fine-tune the model on a drive of this camera."
)

BRIGHT_ENOUGH, MAX_BRIGHTENING = 80, 8  # a picture's mean level, and the most that it is multiplied by
FROZEN_REPEATS, FROZEN_S = 10, 1.0  # fewer repeats are normal where a slow camera is padded to a fixed rate
KEY_FRAME_GAP_S = 5.0  # cameras send one every 1 to 4 s
_SETTLING_S = 2.0  # an encoder refines the picture for a while after each
_COMPARED_ROWS = 64
_SIDE = 96
_LEAST_SIDE_FOR_QUICK_TEST = 32  # a smaller picture gains too little to pay for importing Numba
# Along both axes it removes all but noise, with a median of 4 sigma.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
_LEAST_EDGE, _LEAST_CONTRAST = 0.3, 0.9  # grey levels
_OVER_NOISE, _OVER_BRIGHTNESS, _OVER_CONTRAST = 0.8, 0.01, 0.09
_PLAIN_BRIGHTNESS, _PLAIN_ROUGHNESS, _PLAIN_OVER_NOISE, _PLAIN_OVER_CONTRAST = 45, 1.2, 0.9, 0.055
_EDGE_SHARE = 0.02  # of the picture
_FINE_BLUR, _COARSE_BLUR = cv2.getGaussianKernel(5, 1, cv2.CV_32F), cv2.getGaussianKernel(9, 1.5, cv2.CV_32F)
_DARK, _DARK_NOISE = 20, 12  # grey levels, and standard deviations of noise. Below their sum, brightening does not help
_FLESH, _LIT_FLESH, _FLESH_SPREAD = 0.77, 0.33, 0.04  # green and blue over red; little else is as red as lit flesh
_BLURRED = 0.02  # detail over brightness


def explain(warning: str, has_mount: bool) -> str:
    """What a warning means and what to do about it, without advice that the user has already followed."""
    return _UNFAMILIAR_WITH_MOUNT if warning == UNFAMILIAR and has_mount else EXPLANATIONS[warning]


def brightened(small_rgb: np.ndarray) -> np.ndarray:
    """A dim uint8 picture as the network should see it, since networks misjudge dim ones. Others stay as they are."""
    mean = sum(cv2.mean(small_rgb)[:3]) / 3
    if mean >= BRIGHT_ENOUGH:
        return small_rgb
    return cv2.convertScaleAbs(small_rgb, alpha=BRIGHT_ENOUGH / max(mean, BRIGHT_ENOUGH / MAX_BRIGHTENING))


def is_blind(small_rgb: np.ndarray) -> bool:
    """Whether a uint8 picture, shrunk for the network but not brightened, shows too little to judge depth by.

    Edges are weighed against the picture's own noise, brightness and contrast, so that haze and blur pass.
    """
    height, width = small_rgb.shape[:2]
    zoom = min(_SIDE / max(height, width), 0.5)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    if (width, height) != (twice := (2 * size[0], 2 * size[1])):  # OpenCV has fast code only for halving
        small_rgb = cv2.resize(small_rgb, twice)
    rgb = cv2.resize(small_rgb, size, interpolation=cv2.INTER_AREA)
    if min(size) >= _LEAST_SIDE_FOR_QUICK_TEST and _is_plainly_a_scene(rgb):
        return False
    unrounded = cv2.cvtColor(small_rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey = cv2.resize(unrounded, size, interpolation=cv2.INTER_AREA)
    smooth = cv2.sepFilter2D(grey, -1, _FINE_BLUR, _FINE_BLUR)
    brightness, contrast = (value.item() for value in cv2.meanStdDev(smooth))
    noise = _quantile(np.abs(cv2.sepFilter2D(grey, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)[::3, ::3]), 0.5) / 4
    # A covered camera still prints its clock along the top or the bottom.
    level, spread = cv2.meanStdDev(smooth[len(grey) // 8 : len(grey) - len(grey) // 8])
    if contrast < _LEAST_CONTRAST or (level + spread).item() < _DARK + _DARK_NOISE * noise:
        return True
    detail = cv2.absdiff(smooth, cv2.sepFilter2D(smooth, -1, _COARSE_BLUR, _COARSE_BLUR))
    least = max(_LEAST_EDGE, _OVER_NOISE * noise, _OVER_BRIGHTNESS * brightness, _OVER_CONTRAST * contrast)
    if np.count_nonzero(detail > least) < _EDGE_SHARE * detail.size:
        return True
    return _is_finger(rgb, detail, smooth)


@compiled
def _is_plainly_a_scene(rgb: Bytes3) -> bool:
    """A quick test that most frames pass: bright, not red, and with edges that outlast a halving, unlike noise."""
    grey, reddish = _grey_and_reddish(rgb)
    halved = _halved(grey)
    total = squares = 0
    for level in halved.ravel():
        total += level
        squares += level * level
    brightness = total / halved.size
    contrast = math.sqrt(max(squares / halved.size - brightness**2, 0.0))
    least = max(_PLAIN_ROUGHNESS, _PLAIN_OVER_NOISE * _roughness(grey), _PLAIN_OVER_CONTRAST * contrast)
    return reddish <= grey.size / 2 and brightness > _PLAIN_BRIGHTNESS and _roughness(halved) > least


@inlined
def _grey_and_reddish(rgb: np.ndarray) -> tuple[np.ndarray, int]:
    """The picture in whole grey levels, and how many of its pixels are as red as flesh."""
    values, grey, reddish = rgb.ravel(), np.empty(rgb.size // 3, np.int32), 0
    for i in range(len(grey)):
        red, green, blue = np.float32(values[3 * i]), np.float32(values[3 * i + 1]), np.float32(values[3 * i + 2])
        grey[i] = np.float32(0.299) * red + np.float32(0.587) * green + np.float32(0.114) * blue + np.float32(0.5)
        reddish += int(max(green, blue) < np.float32(_FLESH) * (red + np.float32(1)))
    return grey.reshape(rgb.shape[:2]), reddish


@inlined
def _halved(grey: np.ndarray) -> np.ndarray:
    halved = np.empty((grey.shape[0] // 2, grey.shape[1] // 2), np.int32)
    for y in range(halved.shape[0]):
        upper, lower = grey[2 * y], grey[2 * y + 1]
        for x in range(halved.shape[1]):
            halved[y, x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
    return halved


@inlined
def _roughness(grey: np.ndarray) -> float:
    """The mean distance of a pixel from the middle of its neighbours to the left and right, in whole grey levels."""
    total = np.float32(0)
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1] - 2):
            middle = np.rint(np.float32(grey[y, x] + grey[y, x + 2]) * np.float32(0.5))
            total += abs(middle - np.float32(grey[y, x + 1]))
    return float(total) / (grey.shape[0] * (grey.shape[1] - 2))


def _is_finger(rgb: np.ndarray, detail: np.ndarray, brightness: np.ndarray) -> bool:
    """Whether most of the picture is one red that is blurred up to its rim. A red floor or a warm lamp leaves edges."""
    red, green, blue = cv2.split(rgb)
    paleness = np.maximum(green, blue) / (red + np.float32(1))
    reddish = paleness < _FLESH
    if np.count_nonzero(reddish) <= reddish.size / 2:
        return False
    usual = _quantile(paleness[reddish], 0.5)
    flesh = paleness <= usual + _FLESH_SPREAD
    return _quantile(detail[flesh] / (brightness[flesh] + 1), 0.88 if usual < _LIT_FLESH else 0.97) < _BLURRED


def _quantile(values: np.ndarray, share: float) -> float:
    return float(np.partition(values.ravel(), rank := int(share * values.size))[rank])


class FreezeDetector:
    """Tells when one live source repeats a frame. A sensor's noise makes the frames of a still scene differ.

    H.264 and its like repeat a still scene exactly, and let the noise through only at key frames. Such a stream is
    frozen if it comes back to the same picture after a key frame, or repeats one for longer than key frames are apart.
    """

    def __init__(self) -> None:
        self._last = self._before_key = b""
        self._first_seen_s = 0.0
        self.repeats = 0  # of the last picture
        self._key_frames: int | None = None
        self._frozen = False
        self._settles_at_s = -math.inf

    def is_frozen(self, frame: np.ndarray | bytes, time_s: float, key_frames: int | None = None) -> bool:
        """Takes frames in order, as pixels in any format or as JPEG bytes, each with the time at which it came.

        `key_frames` counts those so far, in a stream whose other frames are predicted from them.
        """
        if isinstance(frame, np.ndarray) and frame.ndim > 1:
            frame = frame[:: max(len(frame) // _COMPARED_ROWS, 1)].tobytes()
        if key_frames != self._key_frames:
            self._key_frames, self._before_key = key_frames, self._last
            if self._frozen:
                self._settles_at_s = time_s + _SETTLING_S
        if (content := bytes(frame)) == self._last:
            self.repeats += 1
        else:
            self._last, self._first_seen_s, self.repeats = content, time_s, 0
        repeated_s = time_s - self._first_seen_s
        repeats = self.repeats >= FROZEN_REPEATS or (self.repeats > 1 and repeated_s >= FROZEN_S)
        self._frozen = repeats and (key_frames is None or content == self._before_key or repeated_s >= KEY_FRAME_GAP_S)
        return self._frozen or time_s < self._settles_at_s
