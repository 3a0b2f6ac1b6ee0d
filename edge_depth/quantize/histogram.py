"""A histogram that is fed a frame at a time, and four ways to choose where INT8 clips."""

from collections.abc import Callable

import cv2
import numpy as np

BINS = 4096
PERCENTILE = 99.999


class Histogram:
    """Magnitudes in equal bins. When a larger value comes the range doubles, so memory never grows."""

    def __init__(self) -> None:
        self.counts = np.zeros(BINS)
        self.width = 2.0**-32
        self.low = self.high = 0.0

    @property
    def peak(self) -> float:
        return max(self.high, -self.low)  # in this order, so that it is never -0.0

    def add(self, values: np.ndarray) -> None:
        """`values` are finite float32."""
        low = float(values.min())
        self.low, self.high = min(self.low, low), max(self.high, float(values.max()))
        while self.peak >= self.width * BINS:
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(1), (0, BINS // 2))
            self.width *= 2
        magnitudes = (np.abs(values) if low < 0 else values).reshape(1, -1)
        self.counts += cv2.calcHist([magnitudes], [0], None, [BINS], [0, self.width * BINS]).ravel()

    def percentile(self, percent: float) -> float:
        reached = np.cumsum(self.counts)
        return min(float(np.searchsorted(reached, reached[-1] * percent / 100) + 1) * self.width, self.peak)

    def clipped_range(self, method: str, signed_only: bool) -> tuple[float, float]:
        """With `signed_only`, the grid spends half its values on negatives even if there are none."""
        levels = 127 if signed_only else round(255 * self.peak / (self.high - self.low or 1))
        limit = METHODS[method](self, levels) if self.counts[1:].any() else self.peak
        return max(self.low, -limit), min(self.high, limit)


def _candidates(histogram: Histogram, levels: int) -> np.ndarray:
    """How many bins to keep, from one a level to all that are in use."""
    used = int(histogram.peak / histogram.width) + 1
    return np.unique(np.geomspace(min(levels, used), used, 64).round().astype(int))


def _least_squared_error(histogram: Histogram, levels: int) -> float:
    kept = _candidates(histogram, levels)[:, None]
    centres = np.arange(1, BINS) + 0.5  # the first bin is mostly exact zeros, which cost nothing
    errors = np.where(centres > kept, (centres - kept) ** 2, np.minimum((kept / levels) ** 2 / 12, centres**2))
    return float(kept[np.argmin(errors @ histogram.counts[1:]), 0]) * histogram.width


def _least_divergence(histogram: Histogram, levels: int) -> float:
    """Minimises the Kullback-Leibler divergence between the clipped and the quantised distribution."""
    counts = np.concatenate([histogram.counts[1:2], histogram.counts[1:]])  # without the spike of zeros

    def divergence(kept: int) -> float:
        clipped = counts[:kept].copy()
        clipped[-1] += counts[kept:].sum()
        used = clipped > 0
        level = (np.arange(kept) * levels // kept)[used]
        spread = np.bincount(level, counts[:kept][used])[level] / np.bincount(level)[level] + 1e-6
        # Over the same total, or clipping everything into one bin would look perfect.
        p, q = clipped[used] / counts.sum(), spread / counts.sum()
        return float(p @ np.log(p / q))

    return float(min(_candidates(histogram, levels), key=divergence)) * histogram.width


METHODS: dict[str, Callable[[Histogram, int], float]] = {
    "minmax": lambda histogram, _: histogram.peak,
    "percentile": lambda histogram, _: histogram.percentile(PERCENTILE),
    "entropy": _least_divergence,
    "mse": _least_squared_error,
}
