"""The work on a key frame: follow the corners, check the given pose, refine the poses, and measure depth."""

from dataclasses import dataclass, replace

import numpy as np

from edge_depth.motion.adjustment import Adjusted, Step
from edge_depth.motion.carry import UNMEASURED_ERROR, Carrier, FusedDepth
from edge_depth.motion.key_depth import Parallax, Points, fuse
from edge_depth.motion.locating import MIN_CORNERS, Located, PoseCheck, expected_places, locate
from edge_depth.motion.rigid import inverse, length_m, rigid
from edge_depth.motion.shot import Shot, values_at
from edge_depth.motion.sweep import Sweep
from edge_depth.motion.tracks import follow_checked, is_inside
from edge_depth.motion.window import Window, floor_step, odometry_step
from edge_depth.scene.curve import median

PROBATION, MAX_PROBATION = 2, 6  # key frames without measurement, for each one whose scene moves
ENOUGH_FOUND = 0.6  # of the corners that should be in view
# How many times too far the depth may be, at least and at most, before the poses' unit is doubted.
MEASURED_SCALES, NETWORK_SCALES, ANY_SCALES = (0.5, 2.0), (1 / 15, 25.0), (1e-6, 1e6)
MAX_SCALE_ERROR = 0.2  # of a window; past it, the camera has turned much and travelled little
MAX_MOVING_SHARE = 0.27  # of the corners. Still scenes give up to 0.15, and a queue of traffic 0.5
# Of the corners too. With no poses, the adjustment can follow the moving things, and only the misfits show it.
MAX_MISFITS, MAX_MISFITS_BY_FLOOR = 0.5, 0.25
MIN_FLOOR_SHARE = 0.65
SURE_MISFIT, SURE_SIGMAS = 2.0, 2.5
AGEING, AGEING_BY_TRAVEL = 0.03, 0.3  # the error that a measurement gains in a key frame, and as a share of the step
GAIN_MEMORY = 0.8
LOST_TRAVEL = 0.2  # what a step that could not be followed counts as, as a share of the depth


@dataclass(frozen=True, eq=False)
class KeyFrame:
    shot: Shot
    pose: np.ndarray | None  # in the stage's own world; None if the camera's way here is not known
    corners: np.ndarray  # Nx2
    inverse_depth: np.ndarray  # of the corners: by `depth`, or else by the network
    depth: FusedDepth | None  # None while motion gives no scale
    carrier: Carrier | None
    poses_rejected: bool


class Mapper:
    """Takes one camera's key frames in order."""

    def __init__(self, shot: Shot, sweep: Sweep) -> None:
        self._sweep, self._window, self._check = sweep, Window(shot), PoseCheck()
        self._scene_probation = 0
        self._log_gain: float | None = None  # of the measured depth over the network's, lately
        self._unmeasured_travel = 0.0  # since then, as a share of the depth
        self.key = self._key_frame(shot, np.eye(4), None)

    def add(self, shot: Shot, guess: np.ndarray) -> KeyFrame:
        """`guess` is the step from the last key frame, as far as it is known."""
        last, given = self.key, given_step(self.key.shot, shot)
        found, is_found, seen = self._follow(shot, [guess, given, np.eye(4)])
        if given is not None and seen:
            was_unproven = self._check.is_unproven
            self._check.add(given, seen, self._scales())
            if was_unproven and self._check.rejects:  # so what these poses measured was wrong too
                self.key, self._log_gain = replace(last, depth=None, carrier=None), None
                self._window.forget()
        if self._check.rejects or (given is not None and not seen and _is_jump(given, last)):
            given = None
        step, parallax = seen.step if seen and given is None else given, None
        if seen and (expected := self._expected_step(shot, seen, given)):
            pixels, adjusted, step = self._window.advance(shot, found, is_found, *expected, given is not None)
            parallax = self._parallax(shot, pixels, adjusted, given is not None)
        else:
            self._window = Window(shot)
        carried = None if step is None else self._carried(shot, step)
        depth = self._or_remembered(fuse(shot, parallax, carried, self._sweep), carried, shot, step)
        pose = None if step is None else step if last.pose is None else rigid(last.pose @ step)
        self.key = self._key_frame(shot, pose, depth)
        return self.key

    def _key_frame(self, shot: Shot, pose: np.ndarray | None, depth: FusedDepth | None) -> KeyFrame:
        corners = self._window.corners
        inverse_depth = np.exp(-values_at((depth or shot).log_depth, corners), dtype=np.float64)
        rejected = self._check.rejects and shot.given_pose is not None
        return KeyFrame(shot, pose, corners, inverse_depth, depth, Carrier(shot, depth) if depth else None, rejected)

    def _follow(self, shot: Shot, guesses: list[np.ndarray | None]) -> tuple[np.ndarray, np.ndarray, Located | None]:
        """Tries one guess of the step after another, until most corners are found."""
        corners, inverse_depth, tried = self.key.corners, self.key.inverse_depth, []
        if len(corners) < MIN_CORNERS:
            return corners, np.zeros(len(corners), bool), None
        for guess in (each for each in guesses if each is not None):
            places = expected_places(corners, inverse_depth, guess, shot.pinhole)
            tried.append((*follow_checked(self.key.shot.grey, shot.grey, corners, places), guess))
            if tried[-1][1].sum() > ENOUGH_FOUND * max(is_inside(places, shot.grey).sum(), len(corners) / 2):
                break
        found, kept, guess = max(tried, key=lambda each: each[1].sum())
        return found, kept, locate(corners[kept], inverse_depth[kept], found[kept], guess, shot.pinhole, rounds=6)

    def _scales(self) -> tuple[float, float]:
        if self.key.depth and self.key.depth.weight.any():
            return MEASURED_SCALES
        return NETWORK_SCALES if self.key.shot.prediction.in_metres else ANY_SCALES

    def _expected_step(self, shot: Shot, seen: Located, given: np.ndarray | None) -> tuple[np.ndarray, Step] | None:
        """The corners' rough inverse depth after the step, and the step. None if nothing gives it a length."""
        inverse_depth = self.key.inverse_depth / np.maximum(1 - self.key.inverse_depth * seen.step[2, 3], 0.2)
        if given is not None:
            if self.key.depth is None and length_m(given) > 0:  # put the network's depth into the poses' unit
                inverse_depth *= np.clip(length_m(seen.step) / length_m(given), *self._scales())
            return inverse_depth, odometry_step(given, inverse_depth)
        if shot.mount and (self.key.depth or (shot.is_corrected and self.key.shot.is_corrected)):
            return inverse_depth, floor_step(seen.step, shot.mount.rotation[2], shot.mount.height_m)
        return None

    def _parallax(self, shot: Shot, pixels: np.ndarray, adjusted: Adjusted, has_poses: bool) -> Parallax | None:
        """What the window can measure, or None if its scale is unsure or much of the scene moves."""
        is_moving = _moving_share(adjusted, np.exp(-values_at(shot.log_depth, pixels))) > MAX_MOVING_SHARE
        is_moving |= float(np.mean(adjusted.misfit > SURE_MISFIT)) > (
            MAX_MISFITS if has_poses else MAX_MISFITS_BY_FLOOR
        )
        if not has_poses and self.key.depth is None and _floor_share(shot, pixels, adjusted) < MIN_FLOOR_SHARE:
            self._window.forget()  # its scale is from something else, such as the reflections in a glossy floor
            return None
        # The longer a scene has moved, the longer it must then be still.
        self._scene_probation = int(np.clip(self._scene_probation + (PROBATION if is_moving else -1), 0, MAX_PROBATION))
        if self._scene_probation or not adjusted.scale_error < MAX_SCALE_ERROR:
            return None
        sure = (adjusted.inverse_depth > SURE_SIGMAS * adjusted.inverse_error) & (adjusted.misfit < SURE_MISFIT)
        inverse_depth, error = adjusted.inverse_depth[sure], adjusted.inverse_error[sure]
        corners = Points(pixels[sure], -np.log(inverse_depth), (inverse_depth / error) ** 2)
        return Parallax(corners, self._window.views, adjusted.scale_error)

    def _carried(self, shot: Shot, step: np.ndarray) -> FusedDepth | None:
        if self.key.carrier is None:
            return None
        carried = self.key.carrier.into(shot, step)
        ageing = AGEING**2 + (AGEING_BY_TRAVEL * length_m(step) * np.exp(-carried.log_depth)) ** 2
        # A turn on the spot brings no new measurement, so there the old ones must last.
        ageing *= min(length_m(step) * float(np.exp(-carried.log_depth.mean())) / 0.01, 1)
        return replace(carried, weight=carried.weight / (1 + carried.weight * ageing))

    def _or_remembered(
        self, depth: FusedDepth | None, carried: FusedDepth | None, shot: Shot, step: np.ndarray | None
    ) -> FusedDepth | None:
        """With nothing measured in view, as after a turn, the network keeps its gain until the camera moves on."""
        if depth:
            self._unmeasured_travel = 0
            if not shot.is_corrected:
                log_gain = median((depth.log_depth - shot.log_depth)[::4, ::4].ravel())
                past = log_gain if self._log_gain is None else self._log_gain
                self._log_gain = GAIN_MEMORY * past + (1 - GAIN_MEMORY) * log_gain
            return depth
        if shot.mount or shot.is_corrected or self._log_gain is None or (shot.relative and not carried):
            return None
        log_depth = carried.log_depth if carried and shot.relative else shot.log_depth + self._log_gain
        self._unmeasured_travel += LOST_TRAVEL if step is None else length_m(step) * float(np.exp(-log_depth.mean()))
        if self._unmeasured_travel > 1:
            return None
        zeros = np.zeros_like(shot.log_depth)
        return FusedDepth(log_depth, zeros + UNMEASURED_ERROR, zeros)


def given_step(earlier: Shot, later: Shot) -> np.ndarray | None:
    if earlier.given_pose is None or later.given_pose is None:
        return None
    return inverse(earlier.given_pose) @ later.given_pose


def _is_jump(step: np.ndarray, key: KeyFrame) -> bool:
    """For a step that no picture confirms: whether it leads past most of what the key frame saw."""
    return bool(length_m(step) > np.exp(median((key.depth or key.shot).log_depth.ravel())))


def _floor_share(shot: Shot, pixels: np.ndarray, adjusted: Adjusted) -> float:
    """Of the corners that the network puts on the floor, those that parallax puts there too."""
    expected = shot.floor_dips(pixels, np.exp(-values_at(shot.log_depth, pixels))) > 0
    return float(np.mean(shot.floor_dips(pixels, adjusted.inverse_depth)[expected] > 0)) if expected.any() else 1.0


def _moving_share(adjusted: Adjusted, by_network: np.ndarray) -> float:
    """Of the well-measured corners, those that seem far beyond their place, as a thing does that moves along."""
    ratios, errors = adjusted.inverse_depth / by_network, adjusted.inverse_error / by_network
    usual = np.sort(ratios)[3 * (len(ratios) - 1) // 4]
    telling = errors < max(usual, median(np.abs(ratios))) / 2
    return float(np.mean((ratios + 2 * errors)[telling] < max(usual, 0) / 4)) if telling.sum() >= MIN_CORNERS else 0.0
