"""From the network's outputs to corrected depth, all at the network's size."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from edge_depth.blas import one_blas_thread
from edge_depth.camera.intrinsics import Intrinsics
from edge_depth.camera.mount import Mount
from edge_depth.errors import EdgeDepthError
from edge_depth.runtime.backend import Outputs, Request
from edge_depth.scene.correction import Corrector
from edge_depth.scene.scan_memory import Remembered
from edge_depth.scene.warnings import BLIND, FROZEN, UNFAMILIAR, is_blind


@dataclass(frozen=True, eq=False)
class Prediction:
    """One frame's depth at a small size, on a pinhole and without padding. Every larger map is made from it.

    Attributes:
        rgb: the network's input, uint8 HxWx3.
        depth, uncertainty: float32 hxw; the uncertainty may be None. With motion they may be larger than the
            network's output, over the same view.
        intrinsics: the pinhole of `depth`, or None if the camera is unknown.
        in_metres: False for a relative model that nothing gave a unit.
        warnings: as `Depth.warnings`.
        had_references: a mount, anchors or a pose were given, whether or not they were of use.
        scale_known: the floor, anchors, motion or a tape scale fixed the metres.
        anchors: Nx3 metres, those that the correction accepted; or None.
        floor_mask: bool, on a coarse grid over the same view: what was taken for floor; or None.
        parallax_error: float32 like `depth`, or None: the relative standard deviation with which parallax
            measured each pixel, and inf where it did not.
        pose: 4x4, the optical frame in a continuous world, refined by the pictures; or None.
        motion: where the pose came from: "poses", "floor" or None.
        is_unchanged: the camera stands, and nothing has come or gone since the last frame that had depth.
        remembered: obstacles that earlier frames showed, for the scan; or None.

    Example:
        >>> model(frame).prediction.depth.shape
        (72, 96)
    """

    rgb: np.ndarray
    depth: np.ndarray
    uncertainty: np.ndarray | None
    intrinsics: Intrinsics | None
    in_metres: bool
    warnings: tuple[str, ...] = ()
    had_references: bool = False
    scale_known: bool = False
    anchors: np.ndarray | None = None
    floor_mask: np.ndarray | None = None
    parallax_error: np.ndarray | None = None
    pose: np.ndarray | None = None
    motion: str | None = None
    is_unchanged: bool = False
    remembered: Remembered | None = None

    @property
    def has_depth(self) -> bool:
        """False for a blind or frozen frame, whose depth is all 0."""
        return BLIND not in self.warnings and FROZEN not in self.warnings

    def changed(self, **fields: Any) -> "Prediction":
        """As `dataclasses.replace`, but several times as fast, since each stage of a frame calls it."""
        if unknown := fields.keys() - vars(self).keys():
            raise TypeError(f"a prediction has no {', '.join(unknown)}")
        copy = object.__new__(Prediction)
        vars(copy).update(vars(self), **fields)
        return copy

    def without_depth(self, warning: str) -> "Prediction":
        """This prediction with no value at any pixel, and the warning that says why."""
        uncertainty = None if self.uncertainty is None else np.zeros_like(self.uncertainty)
        warnings = (BLIND,) * (BLIND in self.warnings) + (warning,)
        return self.changed(depth=np.zeros_like(self.depth), uncertainty=uncertainty, warnings=warnings)


def from_network(outputs: Outputs, request: Request, relative: bool, scaled: bool) -> Prediction:
    """The network's outputs, corrected for the focal length and the tape scale. A blind frame gets no depth."""
    view, tensors = request.view, outputs.tensors
    depth = view.shown_map(tensors["depth"][0], request.factor)
    uncertainty = view.shown_map(tensors["uncertainty"][0], request.factor) if "uncertainty" in tensors else None
    unfamiliar = "novelty" in tensors and cv2.mean(tensors["novelty"][0][view.output_box.slices])[0] > 1
    warnings = (UNFAMILIAR,) if unfamiliar else ()
    prediction = Prediction(
        outputs.rgb, depth, uncertainty, view.pinhole, scaled or not relative, warnings, scale_known=scaled
    )
    return prediction.without_depth(BLIND) if is_blind(outputs.rgb) else prediction


def corrected(
    prediction: Prediction,
    relative: bool,
    mount: Mount | None,
    anchors: ArrayLike | None,
    corrector: Corrector | None = None,
    time_s: float | None = None,
) -> Prediction:
    """The prediction, corrected by the floor and the anchors. A camera passes its own `corrector`, which remembers."""
    if mount is None and anchors is None:
        return prediction
    pinhole = require_camera(prediction.intrinsics, "a mount and anchors")
    if not prediction.has_depth:
        return prediction.changed(had_references=True)
    maps = prediction.depth, prediction.uncertainty, prediction.rgb
    corrector = corrector or Corrector()
    with one_blas_thread():
        fixed = corrector(*maps, pinhole, relative=relative, mount=mount, anchors=anchors, time_s=time_s)
    return prediction.changed(
        depth=fixed.depth,
        uncertainty=fixed.uncertainty,
        in_metres=prediction.in_metres or fixed.in_metres,
        warnings=prediction.warnings + fixed.warnings,
        had_references=True,
        scale_known=prediction.scale_known or fixed.scale_known,
        anchors=fixed.anchors,
        floor_mask=fixed.floor_mask,
    )


def require_camera(intrinsics: Intrinsics | None, wanted: str) -> Intrinsics:
    if intrinsics is None:
        raise EdgeDepthError(
            f"{wanted} need the camera, and this model's card names none.\n"
            "Give --intrinsics or --fov (intrinsics= or fov= in Python)."
        )
    return intrinsics
