"""One frame's depth, and what can be made from it."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.camera.undistort import ray_slopes
from edge_depth.card import Card
from edge_depth.errors import EdgeDepthError
from edge_depth.geometry import OutputSize, Size, check_output_size
from edge_depth.media.colours import DepthRange, colours_from_depth
from edge_depth.media.gpu_array import GpuArray
from edge_depth.media.pixels import Picture
from edge_depth.metrics import has_value
from edge_depth.resize import size_of
from edge_depth.runtime.backend import EXTRAS, GpuMaps, Request
from edge_depth.runtime.boxes import object_distance_m, places_in_box
from edge_depth.runtime.prediction import Prediction, require_camera
from edge_depth.runtime.streaks import streaks
from edge_depth.scene.scan import Scan, scan_from_prediction
from edge_depth.scene.warnings import NO_FLOOR

log = logging.getLogger(__name__)

MAX_MILLIMETRES = 65535


class Depth:
    """One frame's result. It owns its maps, so they stay right after later frames and after the model is closed.

    Maps are made at the result's size when they are first read, so what is never read costs nothing.

    Attributes:
        size: (width, height) of the maps: the frame's, or the `output_size` given.
        mount: where the camera is above the floor, or None.
        model, model_digest: the model's name, and the SHA-256 of its weights.
        prediction: the depth at a small size, from which the maps are made.

    A `DepthCamera` or a stream also gives:
        picture: the frame in its camera's own format. It is not copied, so it changes if you reuse the array.
        camera: the camera's name, if it has one.
        index: counts the camera's results from 0.
        name: the image's name without its suffix, or else the index in six digits.
        timestamp_s: Unix time of capture from a live source, else the time within the recording.
        captured_at_s: the time of capture, on the clock of `time.monotonic()`.
        age_ms: from capture until the depth was ready.

    Example:
        >>> result = model(frame)
        >>> metres = result.depth[240, 320]
    """

    picture: Picture
    camera: str | None
    index: int
    name: str
    timestamp_s: float
    captured_at_s: float
    age_ms: float

    def __init__(
        self,
        prediction: Prediction,
        request: Request,
        card: Card,
        mount: Mount | None = None,
        gpu_maps: GpuMaps | None = None,
    ) -> None:
        self._request, self._gpu_maps = request, gpu_maps
        self._own_depth: np.ndarray | None = None  # from `with_depth`
        self._clouds: dict[float | None, np.ndarray] = {}
        self.prediction = prediction
        self.size: Size = request.size
        self.mount: Mount | None = mount
        self.model: str = card.name
        self.model_digest: str | None = card.weights_digest

    def __repr__(self) -> str:
        return f"Depth({', '.join([f'{self.size[0]}x{self.size[1]}', self.units, *self.warnings])})"

    @property
    def units(self) -> str:
        """The word "metres", or "relative" for a relative model that no scale, floor, anchor or motion gave metres."""
        return "metres" if self.prediction.in_metres else "relative"

    @property
    def trusted(self) -> bool:
        """Whether the depth is in metres that a robot may use.

        False for a blind or frozen frame, for relative depth, and under "no_floor" when nothing else fixed the scale.
        """
        prediction = self.prediction
        is_uncorrected = NO_FLOOR in prediction.warnings and not prediction.scale_known
        return prediction.has_depth and prediction.in_metres and not is_uncorrected

    @property
    def frame(self) -> np.ndarray:
        """The uint8 BGR `picture` at full size, made when it is first read: `cv2.imshow("camera", result.frame)`."""
        return self.picture.bgr

    @cached_property
    def depth(self) -> np.ndarray:
        """float32 HxW on the frame's own pixels, along the optical axis; 0 where there is no value."""
        return self._enlarged(self.prediction.depth) if self._own_depth is None else self._own_depth

    @cached_property
    def uncertainty(self) -> np.ndarray | None:
        """float32 HxW: half-width of the 90% interval in depth's units. None if the model gives none."""
        if (small := self.prediction.uncertainty) is None:
            return None
        made = self._made_by_gpu("uncertainty", small)
        return self._request.view.enlarge(small, self.size, is_depth=False) if made is None else made

    @cached_property
    def intrinsics(self) -> Intrinsics | None:
        """At the result's size: the camera given, else the one assumed from the model's card, else None."""
        camera = self._request.view.intrinsics
        return camera and camera.resized(self.size)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Any of "blind", "frozen", "unfamiliar", "no_floor", "anchors_rejected" and "poses_rejected".

        >>> model(np.zeros((480, 640, 3), np.uint8)).warnings[0]
        'blind'
        """
        return self.prediction.warnings

    def millimetres(self) -> np.ndarray:
        """uint16 HxW, 0 where there is no value or the depth is past 65.535 m. Relative depth is refused.

        >>> cv2.imwrite("depth.png", result.millimetres())
        """
        if not self._has_metres("millimetres"):
            return np.zeros(self.size[::-1], np.uint16)
        self._warn_if_out_of_range()
        if (made := self._made_by_gpu("millimetres", self.prediction.depth)) is not None:
            return made
        depth_mm = cv2.addWeighted(self.depth, 1000, self.depth, 0, 0, dtype=cv2.CV_16U)  # in one pass, with no floats
        if depth_mm.max() == MAX_MILLIMETRES:  # where it saturates
            depth_mm[self.depth >= np.float32((MAX_MILLIMETRES + 0.5) / 1000)] = 0
        return depth_mm

    def colours(self, colour_range: DepthRange | None = None) -> np.ndarray:
        """A uint8 BGR picture, from red at the near end of `colour_range` to blue at its far end.

        By default the range is the one given to the camera or to `submit`, else the model's range of depth.

        >>> cv2.imwrite("colours.jpg", result.colours((0.2, 5)))
        """
        colour_range = self._request.colour_range if colour_range is None else checked_colour_range(colour_range)
        made = self._made_by_gpu("colours", self.prediction.depth, colour_range=colour_range)
        return colours_from_depth(self.depth, colour_range) if made is None else made

    def mask(self, max_uncertainty: float | None = None) -> np.ndarray:
        """bool HxW: the pixels that `points` keeps.

        They have a value, do not trail behind an edge, and have an uncertainty of at most `max_uncertainty`.

        >>> colours_of_points = frame[result.mask()]
        """
        made = self._made_by_gpu("mask", self._kept(max_uncertainty))
        return self._cloud_depth(max_uncertainty) > 0 if made is None else made

    def points(self, max_uncertainty: float | None = None, *, frame: str = "optical") -> np.ndarray:
        """Nx3 float32 metres for the pixels of `mask(max_uncertainty)`, row by row. It is empty unless `trusted`.

        Args:
            frame: "optical" has x right, y down and z ahead, from the lens. "floor" has x ahead of the camera, y left
                and z up, from the floor under the lens; it needs the mount.

        Example:
            >>> heights_m = result.points(frame="floor")[:, 2]
        """
        transform = self._transform_for_points(frame)
        if (made := self._made_by_gpu("points", self._kept(max_uncertainty), transform)) is not None:
            return made
        points = points_in_rows(self, slice(None), max_uncertainty)[0]
        if transform is None or not len(points):
            return points
        return cv2.transform(points[:, None], transform)[:, 0]

    def distance_m(self, box: ArrayLike) -> float:
        """The straight distance from the lens to the object in a box, and not to what shows behind it.

        Args:
            box: (x1, y1, x2, y2) in the frame's own pixels, as a detector gives it.

        Returns:
            Metres, or NaN if the box has no depth or the result is not `trusted`.

        Example:
            >>> person_m = result.distance_m((210, 80, 330, 460))
        """
        view = self._request.view
        places, camera = places_in_box(box, view.frame), require_camera(view.intrinsics, "distances")
        if not (self._has_metres("a distance") and self.trusted):
            return math.nan
        depth = self._small_on_frame_pixels if self._own_depth is None else self._own_depth
        columns, rows = (places * size_of(depth) / view.frame).astype(int).T
        return object_distance_m(depth[rows, columns] / camera.rays(places - 0.5)[:, 2])

    def on_gpu(self, name: str = "depth", max_uncertainty: float | None = None, *, frame: str = "optical") -> GpuArray:
        """A map that stays in the GPU's memory, with `__cuda_array_interface__`. Ask before the model is closed.

        Args:
            name: "depth", "uncertainty", "millimetres", "colours", "mask" or "points".
            max_uncertainty, frame: as for `mask` and `points`.

        Example:
            >>> tensor = torch.as_tensor(result.on_gpu("depth"), device="cuda")
        """
        if name not in (*EXTRAS, "mask"):
            raise EdgeDepthError(f"there is no map {name!r}. Choose from {', '.join(EXTRAS)} and mask.")
        if self._gpu_maps is None or self._own_depth is not None:
            raise EdgeDepthError('this result has no maps on a GPU. Load the model with backend="tensorrt".')
        transform = self._transform_for_points(frame) if name == "points" else None
        small = self._kept(max_uncertainty) if name in ("mask", "points") else self.prediction.depth
        if name == "uncertainty":
            small = self._small_uncertainty()
        elif name == "millimetres" and not self._has_metres(name):
            small = np.zeros_like(small)
        return self._gpu_maps.keep(name, small, self._request, transform)

    def scan(
        self,
        min_height_m: float | None = None,
        max_height_m: float | None = None,
        *,
        max_range_m: float = 10.0,
        step_deg: float = 1.0,
    ) -> Scan:
        """The nearest obstacle at each bearing, as a laser scanner would give it. A drop counts as one at its edge.

        It needs something that fixes the scale: a mount, anchors, poses or a tape scale.

        Args:
            min_height_m, max_height_m: what counts as an obstacle, above the floor: 0.05 to 1 m by default.
                They need the mount. Without one, the scan is a slice at the height of a level lens.
            max_range_m: how far it looks.
            step_deg: between bearings.

        Returns:
            A `Scan`, with `angles_rad` (left is positive), `ranges_m`, `clear_m` and `clearance_m(width_m)`.

        Example:
            >>> may_drive = result.scan().clearance_m(width_m=0.4) > 0.5
        """
        require_camera(self.prediction.intrinsics, "scans")
        self._has_metres("a scan")
        limits = min_height_m, max_height_m
        return scan_from_prediction(self.prediction, self.mount, *limits, max_range_m=max_range_m, step_deg=step_deg)

    def resized(self, size: OutputSize) -> "Depth":
        """This result at (width, height), at "network" for the network's own size, or at None for the frame's.

        >>> result.resized((160, 120)).depth.shape
        (120, 160)
        """
        size = self._request.view.result_size(check_output_size(size))
        return self if size == self.size else self._changed(self.prediction, size)

    def with_depth(self, depth: np.ndarray) -> "Depth":
        """This result with a filtered depth map of the same size in place of its own.

        >>> cloud = result.with_depth(cv2.medianBlur(result.depth, 5)).points()
        """
        small = self._request.view.shrink(depth.astype(np.float32, copy=False), size_of(self.prediction.depth))
        prediction = self.prediction.changed(depth=small, parallax_error=None)
        return self._changed(prediction, size_of(depth), depth)

    def with_prediction(self, prediction: Prediction) -> "Depth":
        """This result with another small prediction of the same view.

        >>> result.with_prediction(dataclasses.replace(result.prediction, uncertainty=None)).uncertainty
        """
        return self._changed(prediction, self.size)

    def _changed(self, prediction: Prediction, size: Size, own_depth: np.ndarray | None = None) -> "Depth":
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), prediction=prediction, size=size, _own_depth=own_depth, _clouds={})
        if size != self.size:
            changed._request = replace(self._request, size=size)
        for made in ("depth", "uncertainty", "intrinsics", "_streaks", "_small_on_frame_pixels"):
            vars(changed).pop(made, None)
        return changed

    def _made_by_gpu(
        self, name: str, small: np.ndarray, transform: np.ndarray | None = None, **changes: Any
    ) -> np.ndarray | None:
        if self._gpu_maps is None or self._own_depth is not None:
            return None
        request = replace(self._request, **changes) if changes else self._request
        return self._gpu_maps.make(name, small, request, transform)

    def _enlarged(self, small_depth: np.ndarray) -> np.ndarray:
        made = self._made_by_gpu("depth", small_depth)
        return self._request.view.enlarge(small_depth, self.size) if made is None else made

    @cached_property
    def _small_on_frame_pixels(self) -> np.ndarray:
        height, width = self.prediction.depth.shape
        return self._request.view.enlarge(self.prediction.depth, (2 * width, 2 * height))

    @cached_property
    def _streaks(self) -> np.ndarray:
        small, pinhole = self.prediction.depth, self.prediction.intrinsics
        return streaks(small, pinhole.focal if pinhole else max(small.shape))

    def _dropped(self, max_uncertainty: float | None) -> np.ndarray:
        """The small map's pixels that a cloud leaves out."""
        if self.prediction.had_references and not self.trusted:
            return np.ones_like(self._streaks)
        return (
            self._streaks if max_uncertainty is None else self._streaks | (self._small_uncertainty() > max_uncertainty)
        )

    def _kept(self, max_uncertainty: float | None) -> np.ndarray:
        return self.prediction.depth * ~self._dropped(max_uncertainty)

    def _cloud_depth(self, max_uncertainty: float | None) -> np.ndarray:
        """`depth`, with 0 at the pixels that a cloud leaves out. The last one is kept, for `mask` and `points`."""
        if (depth := self._clouds.get(max_uncertainty)) is None:
            if self._own_depth is None:
                depth = self._enlarged(self._kept(max_uncertainty))
            else:
                is_kept = self._enlarged((~self._dropped(max_uncertainty)).astype(np.float32)) > 0
                depth = np.where(is_kept & has_value(self._own_depth), self._own_depth, 0).astype(np.float32)
            self._clouds = {max_uncertainty: depth}
        return depth

    def _small_uncertainty(self) -> np.ndarray:
        if self.prediction.uncertainty is None:
            raise EdgeDepthError(f"{self.model} gives no uncertainty. Use a model that does, such as nano or small.")
        return self.prediction.uncertainty

    def _transform_for_points(self, frame: str) -> np.ndarray | None:
        """Checks that there can be points, and gives the 3x4 matrix that takes them to `frame`, if they must move."""
        self._has_metres("points")
        require_camera(self.intrinsics, "points")
        if frame == "optical":
            return None
        if frame != "floor":
            raise EdgeDepthError(f'the points\' frame is {frame!r:.40}. Choose "optical" or "floor".')
        if self.mount is None:
            raise EdgeDepthError("points above the floor need the mount. Give height_m and pitch_deg.")
        return np.column_stack([self.mount.rotation, (0, 0, self.mount.height_m)])

    def _has_metres(self, wanted: str) -> bool:
        """Refuses a relative model that can never have metres. One frame that failed to get them is no error."""
        if not self.prediction.had_references:
            require_metres(self.units, wanted)
        return self.units == "metres"

    def _warn_if_out_of_range(self) -> None:
        view, small = self._request.view, self.prediction.depth
        kept = cv2.countNonZero(cv2.inRange(small, 0.0005, MAX_MILLIMETRES / 1000))  # type: ignore[call-overload]
        if view.warned_of_millimetres or kept >= 0.9 * cv2.countNonZero(small):
            return
        known_m = small[has_value(small)]
        if (lost := known_m.size - kept) > 0.1 * known_m.size:
            view.warned_of_millimetres = True
            log.warning(
                f"{lost / known_m.size:.0%} of the depth is 0 in 16-bit millimetres, which hold 0.001 to 65.535 m: "
                f"its median is {np.median(known_m):.4g} m. Check the scale, which multiplies metres, "
                "or keep floats (--save-npy, or .depth in Python)"
            )


def points_in_rows(result: Depth, rows: slice, max_uncertainty: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The part of `result.points()` and of `result.mask()` in these rows, so that a large cloud can go by strips."""
    result._has_metres("points")
    camera, depth = require_camera(result.intrinsics, "points"), result._cloud_depth(max_uncertainty)[rows]
    if camera.is_distorted:
        across, down = np.moveaxis(ray_slopes(camera)[rows], 2, 0)
    else:
        across = ((np.arange(camera.width) - camera.cx) / camera.fx).astype(np.float32)
        down = ((np.arange(camera.height)[rows] - camera.cy) / camera.fy).astype(np.float32)[:, None]
    points = cv2.merge([depth * across, depth * down, depth]).reshape(-1, 3)
    kept = depth > 0
    return points if kept.all() else points.compress(kept.ravel(), axis=0), kept


def checked_colour_range(colour_range: DepthRange) -> DepthRange:
    try:
        near, far = map(float, colour_range)
    except (TypeError, ValueError):
        raise EdgeDepthError(f"the colour range is {colour_range!r:.40}. Give two depths, such as (0.2, 5).") from None
    if not 0 <= near < far < math.inf:
        raise EdgeDepthError(f"the colour range is {near:g} to {far:g}; give the near end first, at 0 or more.")
    return near, far


def require_metres(units: str, wanted: str) -> None:
    if units != "metres":
        raise EdgeDepthError(
            f"this model gives relative depth, which has no unit, so it cannot give {wanted}.\n"
            "Give it the camera's height (--height), anchors or a scale (--scale), or use a metric model."
        )
