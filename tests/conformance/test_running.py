"""Sums and means of windows, and running ones, where rounding is hardest."""

from fractions import Fraction
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support import direct, oracle, samples
from tests.support.oracle import numbers
from tests.support.stores import chunked
from treefold_workers.tasks import folding

OPS = ["sum", "mean"]


def hard_lines(random, dtype, length):
    """As columns. Stretches cancel, tie, overflow and underflow, and some values are missing."""
    rows = samples.hard_rows(random, np.dtype(dtype), 6 * samples.ROUNDS * length // 6, 6).reshape(-1, length)
    rows[random.random(rows.shape) < 0.05] = np.nan
    return rows.T.copy()


def assert_rounded_once(outcome, values, taken):
    """`taken` gives the rows that an output row takes in."""
    for row in range(len(outcome["sum"])):
        for column, xs in enumerate(values[taken(row)].T):
            xs = [x for x in numbers(xs) if x == x]
            got = [float(outcome[op][row, column]) for op in OPS]
            wanted = [oracle.total(xs, values.dtype, n) if xs else np.nan for n in (1, len(xs))]
            assert repr(got) == repr(wanted), xs


@pytest.mark.parametrize(
    ("dtype", "size"), [("float64", 12), ("float32", 3), ("float32", 12), ("float16", 3)]
)
def test_windows_are_rounded_once(tmp_path, random, dtype, size):
    values = hard_lines(random, dtype, 30)
    window = {"size": [size, 1], "padding": [[size - 1, 0], [0, 0]]}
    job = {"source": chunked(tmp_path, values, (7, 4)), "op": OPS, "window": window, "skipna": True}
    outcome = direct.run(job, tmp_path, leaf_bytes=500)
    assert_rounded_once(outcome, values, lambda row: slice(max(0, row + 1 - size), row + 1))


@pytest.mark.parametrize(("dtype", "groups"), [("float64", 1), ("float32", 1), ("float32", 2)])
def test_running_sums_are_rounded_once(tmp_path, random, dtype, groups):
    values = hard_lines(random, dtype, 18)
    job = {"source": chunked(tmp_path, values, (5, 4)), "op": OPS, "scan": 0, "skipna": True}
    if groups > 1:
        job["groupby"] = {"labels": {"data": [row % groups for row in range(18)]}, "axis": 0}
    outcome = direct.run(job, tmp_path, leaf_bytes=100)
    assert_rounded_once(outcome, values, lambda row: slice(row % groups, row + 1, groups))


def test_running_variances_are_rounded_once(tmp_path, random):
    values = np.hstack([np.nan_to_num(hard_lines(random, "float64", 6)), 1e12 + random.normal(size=(6, 1))])
    got = direct.run({"source": chunked(tmp_path, values, (4, 4)), "op": "var", "scan": 0}, tmp_path).only
    for row, column in np.ndindex(got.shape):
        assert got[row, column] == oracle.nearest(
            oracle.variance(numbers(values[: row + 1, column])), got.dtype
        )


def test_a_scan_s_doubt_looks_back_over_earlier_blocks(tmp_path):
    values = np.zeros(2**21)
    values[:3], values[-2:] = [1e300, 1e150, 3], [-1e300, -1e150]
    outcome = direct.run({"source": chunked(tmp_path, values, (2**19,)), "op": OPS, "scan": 0}, tmp_path)
    assert (outcome["sum"][-3:].tolist(), outcome["mean"][-1]) == ([1e300, 1e150, 3], 3 / 2**21)


def test_a_mean_near_the_largest_float_does_not_overflow(tmp_path, random):
    values = random.uniform(1, 1.7, (14, 1)) * 1e308
    job = {"source": chunked(tmp_path, values), "op": OPS, "window": {"size": [12, 1]}, "skipna": True}
    outcome = direct.run(job, tmp_path)
    assert np.isfinite(outcome["mean"]).all()
    assert_rounded_once(outcome, values, lambda row: slice(row, row + 12))


def test_weighted_taps_are_rounded_once(tmp_path, random):
    values, taps = samples.hard_rows(random, np.dtype("float32"), 20, 3).ravel(), [0.1, 0.7, 0.1]
    job = {
        "source": chunked(tmp_path, values),
        "op": "mean",
        "window": {"size": [3], "weights": {"dim_0": taps}},
    }
    for start, got in enumerate(numbers(direct.run(job, tmp_path).only)):
        products = (Fraction(x) * Fraction(w) for x, w in zip(numbers(values[start:]), taps, strict=False))
        assert got == oracle.nearest(sum(products) / sum(map(Fraction, taps)), values.dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ordinary_data_seldom_needs_exact_totals(tmp_path, random, monkeypatch, dtype):
    settling = Mock(wraps=folding.exact_values)
    monkeypatch.setattr(folding, "exact_values", settling)
    noise = random.normal(size=(400, 200))
    rain = np.where(noise > 0, noise**8 * 1e-5, 0)
    values = np.hstack([noise, noise.round(2), 280 + noise, rain]).astype(dtype)
    values[random.random(values.shape) < 0.01] = np.nan
    for how in {"scan": 0}, {"window": {"size": [12, 1]}}:
        job = {"source": chunked(tmp_path, values), "op": OPS, "skipna": True, **how}
        last = direct.run(job, tmp_path)["sum"][-1]
        taken = values if "scan" in how else values[-12:]
        np.testing.assert_allclose(last, np.nansum(taken, 0, float), 1e-6, 1e-9)
    # Rain spans so many powers of two that a sum may lie within its bound of a tie.
    assert sum(len(call.args[2][0]) for call in settling.call_args_list) < values.size / 10**5
