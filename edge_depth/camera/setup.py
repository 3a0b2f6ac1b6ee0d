"""All that is known of one camera: its lens, its mount and its scale."""

import json
import logging
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from edge_depth.camera.calibration import Calibration
from edge_depth.camera.calibration_files import is_own_document, read_calibration_file
from edge_depth.camera.camera_file import read_camera_file, stated_mount, stated_number
from edge_depth.camera.intrinsics import Intrinsics, check_fov
from edge_depth.camera.mount import MOUNT_KEYS, Mount, check_mount_value
from edge_depth.card import Card
from edge_depth.errors import EdgeDepthError, warn_once
from edge_depth.geometry import Size
from edge_depth.text import cache_by_file

log = logging.getLogger(__name__)

CAMERA_FILE = "camera.json"
MAX_PINHOLE_FOV_DEG = 130
MAX_USUAL_HEIGHT_M = 10

_FRAMES_FOLDER = re.compile(r"rgb|colou?r|images?|imgs?|frames|photos", re.I)


class NoCameraError(EdgeDepthError):
    """A valid file that describes no camera."""


@dataclass(frozen=True)
class CameraSetup:
    """A camera's settings. None means "not given", and `over` fills that in. Make one with `camera_setup`."""

    calibration: Intrinsics | Calibration | float | None = None  # a float is the field of view, in degrees
    camera_name: str | None = None
    rectified: bool | None = None
    height_m: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    scale: float | None = None
    scale_model: str | None = None  # the identity, as JSON, of the model that the scale was measured with
    ahead_m: float | None = None
    left_m: float | None = None
    yaw_deg: float | None = None

    @property
    def has_lens(self) -> bool:
        return self.calibration is not None

    def lens(self, size: Size) -> Intrinsics | None:
        """For frames of `size`; None if no lens is known."""
        if self.calibration is None:
            return None
        return _lens(self.calibration, (size[0], size[1]), self.camera_name, bool(self.rectified))

    @cached_property
    def mount(self) -> Mount | None:
        """None without a height. Read it after `over`, which may still bring the height."""
        if self.height_m is None:
            if self.pitch_deg or self.roll_deg:
                warn_once("the camera's pitch and roll have no effect without its height: give --height or height_m")
            return None
        return Mount(**{key: value or 0.0 for key, value in self.mount_values.items()})

    @property
    def mount_values(self) -> dict[str, float | None]:
        return {key: getattr(self, key) for key in MOUNT_KEYS}

    @property
    def size(self) -> Size | None:
        """The frame size that the lens was given for; None if it holds for any, or its file does not say."""
        if isinstance(self.calibration, Calibration):
            return self.calibration.modes(self.camera_name, bool(self.rectified))[0].size
        return self.calibration.size if isinstance(self.calibration, Intrinsics) else None

    def scale_for(self, card: Card) -> float | None:
        """The scale, unless it was measured with another model."""
        if difference := self.scale_model and model_difference(self.scale_model, card):
            warn_once(f"the camera's scale is not used: it was measured with another model: {difference}")
            return None
        return self.scale

    def over(self, default: "CameraSetup | None") -> "CameraSetup":
        """This setup, with what it leaves open taken from `default`."""
        if default is None or self == NO_CAMERA:
            return default or self
        lens = self if self.has_lens or self.scale_model else default  # a scale measured without a lens corrects for it
        chosen = lens if default.has_lens else default  # a name or `rectified` alone is for the lens still to come
        scaled = default if self.scale is None else self
        mount = {key: getattr(default if getattr(self, key) is None else self, key) for key in MOUNT_KEYS}
        return CameraSetup(
            lens.calibration,
            self.camera_name or chosen.camera_name,
            chosen.rectified if self.rectified is None else self.rectified,
            scale=scaled.scale,
            scale_model=scaled.scale_model,
            **mount,
        )


NO_CAMERA = CameraSetup()

CameraLike = CameraSetup | Intrinsics | str | os.PathLike | None


def camera_setup(
    intrinsics: CameraLike = None,
    fov: float | None = None,
    *,
    rectified: bool | None = None,
    height_m: float | None = None,
    pitch_deg: float | None = None,
    roll_deg: float | None = None,
    ahead_m: float | None = None,
    left_m: float | None = None,
    yaw_deg: float | None = None,
    camera_name: str | None = None,
) -> CameraSetup:
    """Make a setup from what a user gives. The keywords win over a file's values.

    A faulty file or value is refused here, before any frame is read. A file is read again only once it has changed.
    """
    if intrinsics is None or isinstance(intrinsics, Intrinsics):
        base = CameraSetup(intrinsics)
    elif isinstance(intrinsics, CameraSetup):
        base = intrinsics
    elif isinstance(intrinsics, str | os.PathLike):
        base = _setup_in(Path(intrinsics))
    else:
        raise EdgeDepthError(
            f"intrinsics are an edge_depth.Intrinsics or the path of a calibration, not {type(intrinsics).__name__}.\n"
            "From a matrix: Intrinsics(K[0, 0], K[1, 1], K[0, 2], K[1, 2], width, height)."
        )
    if fov is not None:
        if base.has_lens:
            raise EdgeDepthError("intrinsics and a field of view both describe the camera. Give only one of them.")
        if base.scale_model:
            raise EdgeDepthError("that scale was measured without intrinsics, so it already corrects for the lens.")
        base = replace(base, calibration=check_fov(fov))
    given = zip(MOUNT_KEYS, (height_m, pitch_deg, roll_deg, ahead_m, left_m, yaw_deg), strict=True)
    mount = {key: check_mount_value(key, value) for key, value in given if value is not None}
    name = None if camera_name is None else str(camera_name)
    setup = CameraSetup(None, name, None if rectified is None else bool(rectified), **mount).over(base)  # type: ignore[arg-type]
    if isinstance(setup.calibration, Calibration):
        _check(setup.calibration, setup.camera_name, bool(setup.rectified))
    if (setup.height_m or 0) > MAX_USUAL_HEIGHT_M:
        warn_once(f"the camera is {setup.height_m:g} m above the floor: check that this is in metres")
    return setup


def camera_file_beside(path: str | Path) -> Path | None:
    return file_beside(path, CAMERA_FILE)


def file_beside(path: str | Path, name: str) -> Path | None:
    """The file `name` in the folder `path` or in that of the file `path`; for a folder such as rgb/, also above it."""
    folder = Path(os.path.abspath(path if os.path.isdir(path) else Path(path).parent))
    folders = [folder, folder.parent] if _FRAMES_FOLDER.fullmatch(folder.name) else [folder]
    return next(filter(os.path.isfile, (folder / name for folder in folders)), None)


def camera_beside(path: str | Path) -> CameraSetup | None:
    """The setup in `camera_file_beside(path)`. Use it as `given.over(camera_beside(path))`."""
    file = camera_file_beside(path)
    return camera_in(file) if file else None


def camera_in(file: Path) -> CameraSetup | None:
    """Read a file that was found beside the frames. None if it describes no camera."""
    try:
        return _setup_in(file)
    except NoCameraError:
        warn_once(f"{file} describes no camera that can be read, so it is not used")
        return None


def model_identity(card: Card) -> str:
    """The JSON that a scale file stores to recognise its model."""
    return json.dumps(card.identity | ({"weights_digest": card.weights_digest} if card.weights_digest else {}))


def model_difference(identity: str, card: Card) -> str | None:
    """How `card`'s model differs from the one of that identity, in words; None if it does not."""
    then, now = json.loads(identity), json.loads(model_identity(card))
    differing = [key for key in ("name", *then) if key in then and key in now and then[key] != now[key]]
    return next((f"its {key} was {then[key]!r}, and this one's is {now[key]!r}" for key in differing), None)


@cache_by_file
def _setup_in(path: Path) -> CameraSetup:
    found = read_calibration_file(path)
    lens = found.calibration or stated_number(found.fields, "fov_deg", path)
    setup = CameraSetup(lens, **stated_mount(found.fields, path))  # type: ignore[arg-type]
    if isinstance(lens, float):
        check_fov(lens)
    if is_own_document(found.fields):
        stored = read_camera_file(path)
        if "mount" in stored:  # a released scale file has none, and its scale counts only when it is given as that
            setup = replace(
                setup, scale=stored["scale"], scale_model=json.dumps(stored["model"]) if stored["model"] else None
            )
    elif setup != NO_CAMERA and "scale" in found.fields:
        warn_once(f'"scale" in {path} is not used, as other programs mean other things by it: give --scale')
    if setup == NO_CAMERA:
        raise (NoCameraError if found.fields else EdgeDepthError)(
            f"found no camera in {path}.\n"
            "Give a calibration from ROS, OpenCV, Kalibr, COLMAP, MATLAB, an OAK, a RealSense or a ZED, "
            "JSON with fx, fy, cx and cy, or the matrix as .npy or as three lines of text:\n"
            "fx 0 cx / 0 fy cy / 0 0 1"
        )
    return setup


@lru_cache(256)
def _check(calibration: Calibration, name: str | None, rectified: bool) -> None:
    for mode in calibration.modes(name, rectified):
        mode.check(calibration.source)
    if calibration.default_name and not name and len({(e.pinhole, e.size) for e in calibration.entries}) > 1:
        log.info(
            "using the camera %s of %s; --camera-name chooses another", calibration.default_name, calibration.source
        )


@lru_cache(256)
def _lens(calibration: Intrinsics | Calibration | float, size: Size, name: str | None, rectified: bool) -> Intrinsics:
    if isinstance(calibration, Calibration):
        _check(calibration, name, rectified)
        lens = calibration.lens(size, name, rectified)
    elif isinstance(calibration, Intrinsics):
        lens = (calibration.without_distortion() if rectified else calibration).fitted_to(size)
    else:
        lens = Intrinsics.from_fov(calibration, size)
    if not lens.is_distorted and lens.fov_deg > MAX_PINHOLE_FOV_DEG:
        warn_once(
            f"the camera sees {lens.fov_deg:.0f} degrees, which is too wide for a pinhole. Check that its focal "
            "length is in pixels; calibrate a fisheye with `edge-depth camera --chessboard`"
        )
    if not (0 < lens.cx < size[0] and 0 < lens.cy < size[1]) and min(size) > 1:
        warn_once("the camera's cx, cy is not inside its frames. Check that they are in pixels, from the top left")
    return lens
