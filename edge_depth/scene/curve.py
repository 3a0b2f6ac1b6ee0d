"""The part of a correction that depends on depth alone, and the known depths that it is fitted to."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_depth.compiled import Floats1, Floats2, compiled, inlined
from edge_depth.scene.grid import Grid

# A curve's stretch is the percentage by which corrected depth grows when a typical predicted depth grows by 1%.
STRETCHES = np.geomspace(0.3, 4.0, 27, dtype=np.float32)
_FITTED_STRETCHES = STRETCHES[::2].copy()
MISFIT = 0.15  # in log depth: what a network's errors of shape leave after the best curve
INDEPENDENT_PLACES = 8  # neighbouring errors are alike, so more known depths say no more about the curve
USUAL_RANGE = 4  # a picture's farthest depth over its nearest
_LEAST_INVERSE = 1e-12


@dataclass(frozen=True)
class KnownDepths:
    """Places in the picture whose true depth is known."""

    places: np.ndarray  # Nx2: x and y, as shares of the picture
    predicted: np.ndarray
    true_m: np.ndarray
    noise: np.ndarray  # the standard deviation of log(true_m)

    def __len__(self) -> int:
        return len(self.true_m)


@dataclass(frozen=True)
class Prior:
    """What is expected of a curve before any depth is known."""

    shift: float  # added to inverse depth
    spread: float  # of the log of the stretch
    far_growth: float  # how much the gain may still grow past the farthest known depth

    def penalties(self, stretches: np.ndarray) -> np.ndarray:
        """How unlikely each stretch is, as a negative log."""
        return np.square(np.log(stretches)) / (2 * self.spread**2)


def prior_for(grid: Grid, relative: bool) -> Prior:
    """A relative model's offset is arbitrary, so it starts from the one that gives the picture a usual range."""
    if not relative or not len(inverse := 1 / grid.depth[grid.depth > 0]):
        return Prior(shift=0.0, spread=0.4, far_growth=1.0)
    farthest, near = np.partition(inverse, ranks := [0, int(0.98 * len(inverse))])[ranks].tolist()
    shift = (near - farthest) / (USUAL_RANGE - 1) - farthest if near > 1.01 * farthest else 0.0
    return Prior(shift, spread=0.8, far_growth=3.0)


@dataclass(frozen=True)
class Curve:
    """1 / metres = max(scale * inverse + offset, far_scale * inverse), where inverse = 1 / depth + shift.

    A line in inverse depth is the freedom that a relative model has. It is also how a metric model errs when it
    misplaces the horizon, and it keeps planes flat. The second line stops far things from going to infinity.
    """

    shift: float
    scale: float
    offset: float
    far_scale: float

    def apply(self, depth: np.ndarray) -> np.ndarray:
        """The corrected depth as float32, with 0 and NaN kept."""
        return _corrected(as_floats(depth).ravel(), self._terms).reshape(depth.shape)

    def apply_with_gain(self, depth: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """A corrected map times a float32 map of its shape, with 0 wherever the depth has no value."""
        return _corrected_with_gain(as_floats(depth).ravel(), self._terms, gain.ravel()).reshape(depth.shape)

    @cached_property
    def _terms(self) -> np.ndarray:
        """The fraction expanded by depth, so metres = depth / max(a * depth + b, c * depth + d, least)."""
        near, far = self.scale * self.shift + self.offset, self.far_scale * self.shift
        return np.array([near, self.scale, far, self.far_scale, self.far_scale / 100], np.float32)


@compiled
def _corrected(depth: Floats1, terms: Floats1) -> Floats1:
    metres = np.empty(len(depth), np.float32)
    for i in range(len(depth)):
        metres[i] = _metres(depth[i], terms)
    return metres


@compiled
def _corrected_with_gain(depth: Floats1, terms: Floats1, gain: Floats1) -> Floats1:
    metres = np.empty(len(depth), np.float32)
    for i in range(len(depth)):
        corrected = _metres(depth[i], terms) * gain[i]
        metres[i] = corrected if 0 < depth[i] < np.inf else np.float32(0)
    return metres


@inlined
def _metres(depth: np.float32, terms: np.ndarray) -> np.float32:
    return depth / max(terms[0] * depth + terms[1], terms[2] * depth + terms[3], terms[4])


class Candidates:
    """Curves of several stretches, each still without its scale."""

    def __init__(self, predicted: np.ndarray, true_m: np.ndarray, prior: Prior) -> None:
        self._inverse = np.maximum(1 / as_floats(predicted) + prior.shift, _LEAST_INVERSE)
        self._true_m, self._prior = as_floats(true_m), prior
        ordered = np.sort(self._inverse)
        self._far, self._typical = ordered.item(len(ordered) // 20), ordered.item(len(ordered) // 2)

    def errors(self, stretches: np.ndarray) -> np.ndarray:
        """log(true / corrected), with a row for each stretch."""
        return np.log(_ratios(self._inverse, self._true_m, self._lines(stretches)))

    def curve(self, stretch: float, log_gain: float) -> Curve:
        scale, (offset, far_scale) = math.exp(-log_gain), self._lines(np.array([stretch], np.float32))[0].tolist()
        return Curve(self._prior.shift, scale, scale * offset, scale * far_scale)

    def _lines(self, stretches: np.ndarray) -> np.ndarray:
        return _offsets_and_far_scales(stretches, self._far, self._typical, self._prior.far_growth)


@compiled
def _offsets_and_far_scales(stretches: Floats1, far: float, typical: float, far_growth: float) -> Floats2:
    lines = np.empty((len(stretches), 2), np.float32)
    for i, stretch in enumerate(stretches):
        lines[i, 0] = offset = (1 / stretch - 1) * typical
        lines[i, 1] = min(max(1 + offset / far, 1 / (stretch * USUAL_RANGE)) / far_growth, 1.0)
    return lines


@compiled
def _ratios(inverse: Floats1, true_m: Floats1, lines: Floats2) -> Floats2:
    ratios = np.empty((len(lines), len(inverse)), np.float32)
    for row in range(len(lines)):
        offset, far_scale = lines[row, 0], lines[row, 1]
        for i in range(len(inverse)):
            ratios[row, i] = max(inverse[i] + offset, inverse[i] * far_scale) * true_m[i]
    return ratios


def fit_curve(known: KnownDepths, prior: Prior) -> Curve:
    """The curve that fits the known depths. It stays right while fewer than half of them are wrong."""
    candidates = Candidates(known.predicted, known.true_m, prior)
    errors = candidates.errors(_FITTED_STRETCHES)
    stretch = _mean_stretch(errors, median(errors), _FITTED_STRETCHES, prior.penalties(_FITTED_STRETCHES))
    return candidates.curve(stretch, median(candidates.errors(np.array([stretch], np.float32))).item())


@compiled
def _mean_stretch(errors: Floats2, log_gains: Floats1, stretches: Floats1, penalties: Floats1) -> float:
    """Each stretch is weighed by its likelihood. The best of a list would jump from frame to frame."""
    places = errors.shape[1]
    total = weighted = 0.0
    for row in range(len(stretches)):
        misfit = 0.0
        for i in range(places):
            misfit += math.log1p(((errors[row, i] - log_gains[row]) / MISFIT) ** 2)
        likelihood = math.exp(-min(places, INDEPENDENT_PLACES) * misfit / places - penalties[row])
        total += likelihood
        weighted += likelihood * math.log(stretches[row])
    return math.exp(weighted / total)


def as_floats(values: np.ndarray) -> np.ndarray:
    """As compiled loops take them."""
    return np.ascontiguousarray(values, np.float32)


def median(values: np.ndarray) -> np.ndarray:
    """The median along the last axis. On a few dozen values, np.median takes ten times as long."""
    ordered, count = np.sort(values), values.shape[-1]
    return (ordered[..., count // 2] + ordered[..., (count - 1) // 2]) / 2
