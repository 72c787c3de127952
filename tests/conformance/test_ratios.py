"""Weighted means, variances, norms and covariances where rounding is hardest, and where it must be easy."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from tests.support import direct, oracle, samples
from tests.support.oracle import numbers
from tests.support.samples import hard_rows
from tests.support.stores import chunked

SPREADS = ["var", {"name": "std", "ddof": 0.5}, "norm"]


def divided(top, bottom):
    return top / bottom if bottom else math.nan


def variance(xs, ws, ddof=0):
    return oracle.comoment(xs, xs, ws) / (sum(ws) - ddof) if sum(ws) > ddof else math.nan


def dot(xs, ys):
    return sum(x * y for x, y in zip(xs, ys, strict=True))


def signed_root(square):
    return square if square != square else oracle.root(abs(square)) * (-1 if square < 0 else 1)


def correlation(xs, ys):
    both = oracle.comoment(xs, ys)
    return signed_root(divided(both * abs(both), oracle.comoment(xs, xs) * oracle.comoment(ys, ys)))


TRUTHS = {
    "sum": dot,
    "mean": lambda xs, ws: divided(dot(xs, ws), sum(ws)),
    "var": variance,
    "std": lambda xs, ws: signed_root(variance(xs, ws, Fraction(1, 2))),
    "norm": lambda xs, _: oracle.root(dot(xs, xs)),
    "cov": lambda xs, ys: oracle.comoment(xs, ys) / (len(xs) - 1),
    "corr": correlation,
}
"""Of a row, and of its weights or a second row."""


def assert_nearest(outcome, rows, others=None):
    for name, values in outcome.values.items():
        for number, got in enumerate(numbers(values)):
            xs = numbers(rows[number])
            ys = [1] * len(xs) if others is None else numbers(others[number])
            truth = TRUTHS[name](list(map(Fraction, xs)), list(map(Fraction, ys)))
            wanted = truth if truth != truth else oracle.nearest(truth, values.dtype)
            assert repr(got) == repr(wanted), (name, xs, ys)


def ordinary_rows(random, dtype, count, length):
    """Noise, two decimals, counts, and few digits on a large mean. Short rows are full of ties."""
    noise = random.normal(size=(6, count, length))
    noise[:, : count // 2, 2:] = noise[:, : count // 2, np.arange(length - 2) % 2]
    large = {"float64": 1e12, "float32": 1e5}.get(np.dtype(dtype).name, 100)
    kinds = [noise[0], noise[1].round(2), 280 + noise[2] / 5, (noise[3] * 4).round(), large + noise[4]]
    level = np.repeat(noise[5, :, :1], length, axis=1)
    return np.concatenate([*kinds, level, np.zeros((1, length))]).astype(dtype)


def all_rows(random, dtype):
    count = samples.ROUNDS
    hard = hard_rows(random, np.dtype(dtype), 30 * count, 4)
    return np.concatenate([hard, ordinary_rows(random, dtype, 6 * count, 4)])


def stored(root, rows):
    return chunked(root, rows.T.copy(), (3, 1000))


def run(root, source, ops, leaf_bytes=1000, **fields):
    return direct.run({"source": source, "op": ops, "axis": 0, **fields}, root, leaf_bytes=leaf_bytes)


@pytest.mark.parametrize("dtype", oracle.FLOATS, ids=str)
def test_spreads_are_rounded_once(tmp_path, random, dtype):
    rows = all_rows(random, dtype)
    assert_nearest(run(tmp_path, stored(tmp_path, rows), SPREADS), rows)


@pytest.mark.parametrize(("dtype", "result"), [("float64", "float32"), ("float32", "float64")])
def test_a_result_in_another_dtype_is_rounded_once(tmp_path, random, dtype, result):
    rows = all_rows(random, dtype)
    assert_nearest(run(tmp_path, stored(tmp_path, rows), {"name": "var", "dtype": result}), rows)


@pytest.mark.parametrize(
    ("dtype", "weights"),
    [("float64", "float64"), ("float32", "float64"), ("float32", "float32")],
)
def test_weighted_forms_are_rounded_once(tmp_path, random, dtype, weights):
    rows, ws = all_rows(random, dtype), random.permutation(all_rows(random, weights))
    source = stored(tmp_path, rows)
    assert_nearest(run(tmp_path, source, ["sum", "mean"], weights=stored(tmp_path, ws)), rows, ws)
    if weights != "float64":
        assert_nearest(run(tmp_path, source, SPREADS[:2], weights=stored(tmp_path, abs(ws))), rows, abs(ws))


@pytest.mark.parametrize(("dtype", "ops"), [("float32", ["cov", "corr"]), ("float64", ["cov"])])
def test_two_sources_are_rounded_once(tmp_path, random, dtype, ops):
    xs, ys = all_rows(random, dtype), all_rows(random, dtype)
    ys[::5] = -xs[::5]
    assert_nearest(run(tmp_path, [stored(tmp_path, xs), stored(tmp_path, ys)], ops), xs, ys)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ordinary_data_is_read_once(tmp_path, random, dtype):
    whole = partial(run, tmp_path, leaf_bytes=2**20)
    for length, count in (2, 2000), (4, 2000), (300, 20):
        xs, ys = (ordinary_rows(random, dtype, count, length) for _ in range(2))
        xs[-3, 0], xs[-4], xs[-5, 1] = np.nan, np.nan, np.inf
        source, other = chunked(tmp_path, xs.T.copy()), chunked(tmp_path, ys.T.copy())
        cosines = np.cos(random.random((1, len(xs)))).repeat(length, axis=0)
        assert whole(source, SPREADS).stages == 1
        assert whole([source, other], "cov").stages == 1
        for weights in cosines, random.integers(28, 32, cosines.shape).astype(float):
            assert whole(source, ["sum", "mean"], weights=chunked(tmp_path, weights)).stages == 1


def test_values_that_are_not_finite(tmp_path):
    inf, nan = math.inf, math.nan
    rows = np.array([[inf, 1, 1e300], [inf, -inf, 1], [nan, inf, 1], [1, 2, 3], [inf, 1, 1]])
    ws = np.array([[1, -2, 0], [1, 1, 1], [1, 1, 1], [1, -1, 0], [0, 1, 1.0]])
    spreads = run(tmp_path, stored(tmp_path, rows), SPREADS)
    weighted = run(tmp_path, stored(tmp_path, rows), ["sum", "mean"], weights=stored(tmp_path, ws))
    np.testing.assert_array_equal(spreads["var"], [nan, nan, nan, 2 / 3, nan])
    np.testing.assert_array_equal(spreads["norm"], [inf, inf, nan, math.sqrt(14), inf])
    np.testing.assert_array_equal(weighted["sum"], [inf, nan, nan, -1, nan])
    np.testing.assert_array_equal(weighted["mean"], [-inf, nan, nan, nan, nan])
    assert spreads.stages == weighted.stages == 1
