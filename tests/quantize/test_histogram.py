import numpy as np
import pytest

from edge_depth.quantize.histogram import BINS, METHODS, Histogram


def filled(*batches):
    histogram = Histogram()
    for batch in batches:
        histogram.add(np.asarray(batch, np.float32))
    return histogram


def test_streaming_growing_values_counts_as_one_pass_would():
    rng = np.random.default_rng(0)
    batches = [rng.normal(0, size, 5000).astype(np.float32) for size in (1e-3, 1, 50, 2)]
    histogram, everything = filled(*batches), np.concatenate(batches)
    expected, _ = np.histogram(np.abs(everything), BINS, (0, histogram.width * BINS))
    assert np.array_equal(histogram.counts, expected)
    assert (histogram.low, histogram.high) == (everything.min(), everything.max())
    assert histogram.percentile(99) == pytest.approx(np.percentile(np.abs(everything), 99), rel=0.01)


@pytest.mark.parametrize("method", ["percentile", "entropy", "mse"])
def test_methods_clip_an_outlier_and_keep_the_bulk(method):
    values = np.maximum(np.random.default_rng(0).normal(size=2_000_000), 0)
    histogram = filled(values, [20])
    assert histogram.clipped_range("minmax", True) == (0, 20)
    low, high = histogram.clipped_range(method, True)
    assert low == 0 and 3 < high < 15


def test_mse_finds_the_least_squared_error():
    values = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)

    def error(limit):
        step = limit / 127
        return np.mean((np.clip(np.rint(values / step), -127, 127) * step - values) ** 2)

    chosen = max(np.abs(filled(values).clipped_range("mse", True)))
    assert error(chosen) < 1.05 * min(map(error, np.linspace(4, 14, 41)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("signed_only", [True, False])
def test_dead_and_constant_tensors_keep_their_value(method, signed_only):
    assert filled(np.zeros(9)).clipped_range(method, signed_only) == (0, 0)
    assert filled(np.full(9, -3)).clipped_range(method, signed_only) == pytest.approx((-3, 0), rel=1e-3)


def test_no_error_at_all_is_not_shown_as_negative():
    histogram = Histogram()
    histogram.add(np.zeros(4, np.float32))
    assert f"{histogram.percentile(99):.2%}" == "0.00%"
