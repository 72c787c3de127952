"""Long runs of narrow floats, on both sides of the spread of sizes that an unchecked sum can hold."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support import oracle, samples
from tests.support.oracle import numbers, same_bits
from tests.support.stores import chunked

LENGTH = 150


def spread_rows(random):
    """Large values that cancel, and small ones whose last bits decide the result."""
    rows = []
    for gap in [0, *range(14, 36), 60] * samples.ROUNDS:
        large = (1 + random.random(LENGTH // 3)) * 2.0**gap
        small = random.choice([-1, 0, 1, 1], LENGTH // 3) * (1 + random.random(LENGTH // 3))
        scale = 2.0 ** random.choice([-140, -126, -30, 0, 0, 60])
        rows += [np.concatenate([large, small, -large]) * scale]
        rows += [random.permutation(rows[-1])]
    return np.array(rows, "float32")


def fractions(row):
    return list(map(Fraction, numbers(row)))


def nearest(exacts, like):
    return np.array([oracle.nearest(exact, like.dtype) for exact in exacts], like.dtype)


@pytest.mark.parametrize("axis", [0, 1])
def test_totals_and_variances(compute, tmp_path, random, axis):
    rows = spread_rows(random)
    ops = [{"name": "sum", "dtype": "float64"}, "mean", {"name": "var", "dtype": "float64"}]
    got = compute(chunked(tmp_path, np.moveaxis(rows, 1, axis).copy()), ops, axis=axis)
    exact = list(map(fractions, rows))
    assert same_bits(got["sum"], nearest(map(sum, exact), got["sum"]))
    assert same_bits(got["mean"], nearest((sum(xs) / LENGTH for xs in exact), got["mean"]))
    assert same_bits(got["var"], nearest((oracle.comoment(xs, xs) / LENGTH for xs in exact), got["var"]))


def test_a_total_of_everything(compute, tmp_path, random):
    for row in spread_rows(random)[20:40:3]:
        got = compute(chunked(tmp_path, row.repeat(16)), {"name": "sum", "dtype": "float64"})
        assert got.only == oracle.nearest(16 * sum(fractions(row)), np.dtype("float64"))


@pytest.mark.parametrize("varies", [False, True])
def test_weights_that_hold_for_a_run_or_vary_along_it(compute, tmp_path, random, varies):
    rows = spread_rows(random)
    weights = random.random((LENGTH if varies else 1, len(rows)))
    source, op = chunked(tmp_path, rows.T.copy()), {"name": "sum", "dtype": "float64"}
    got = compute(source, op, axis=0, weights=chunked(tmp_path, weights)).only
    spread = np.broadcast_to(weights.T, rows.shape)
    exact = (np.dot(fractions(xs), fractions(ws)) for xs, ws in zip(rows, spread, strict=True))
    assert same_bits(got, nearest(exact, got))


def test_groups_that_come_in_runs(compute, tmp_path, random):
    rows, labels = spread_rows(random), np.array([1, 0, np.nan, 1]).repeat([135, 9, 3, 3])
    groupby = {"labels": chunked(tmp_path, labels), "axis": 0}
    got = compute(chunked(tmp_path, rows.T.copy()), "sum", axis=0, groupby=groupby).only
    for label, sums in enumerate(got):
        assert same_bits(sums, nearest((sum(fractions(row[labels == label])) for row in rows), sums))


@pytest.mark.parametrize("size", [5, 120])
def test_windows(compute, tmp_path, random, size):
    rows = spread_rows(random)[::4]
    window = {"size": [size, 1]}
    got = compute(
        chunked(tmp_path, rows.T.copy()), [{"name": "sum", "dtype": "float64"}, "mean"], window=window
    )
    totals = np.cumsum([[0] * len(rows), *zip(*map(fractions, rows), strict=True)], axis=0)
    exact = (totals[size:] - totals[:-size]).ravel()
    assert same_bits(got["sum"].ravel(), nearest(exact, got["sum"]))
    assert same_bits(got["mean"].ravel(), nearest(exact / size, got["mean"]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("skipna", [False, True])
def test_special_values_give_what_short_runs_give(compute, tmp_path, random, dtype, skipna):
    pool = np.array([0.0, -0.0, 1.5, -1.5, np.nan, -np.nan, np.inf, -np.inf, 3e38, 1e-45], dtype)
    values = np.stack([random.choice(random.choice(pool, 1 + k % 3), 40) for k in range(300)], axis=1)
    ops = ["sum", "mean", "std", "min", "max"]
    long, short = (
        compute(
            chunked(tmp_path, values, (rows, 300)), ops, {"leaf_bytes": 300 * rows}, axis=0, skipna=skipna
        )
        for rows in (40, 1)
    )
    for op in ops:
        assert same_bits(long[op], short[op]), op
    np.testing.assert_array_equal(long["max"], (np.fmax if skipna else np.maximum).reduce(values))
