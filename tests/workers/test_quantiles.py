"""Quantiles and modes by sorting and by counting, against exact arithmetic and each other."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support import direct, oracle, samples
from tests.support.oracle import assert_near, numbers, same_bits
from tests.support.stores import chunked
from treefold_engine.errors import TreefoldError
from treefold_engine.logical.reductions import Ranks
from treefold_engine.planning import planner, tallying
from treefold_engine.planning.counting import CountPass
from treefold_engine.planning.tallying import TallyPass

Q = [0, 0.1, 0.5, 0.999, 1]


@pytest.fixture
def by_counting(monkeypatch):
    """Run a job as if no tile's keys fitted in memory."""
    sorting = planner.plan_reduce

    def too_large(members, *args, **fields):
        made = sorting(members, *args, **fields)
        return (
            replace(made, memory=2**62) if any(isinstance(each.method, Ranks) for each in members) else made
        )

    def run(job, root, **settings):
        with monkeypatch.context() as patch:
            patch.setattr(planner, "plan_reduce", too_large)
            outcome = direct.run(job, root, **settings)
        assert isinstance(outcome.plan.passes[-1], CountPass | TallyPass)
        return outcome

    return run


@pytest.mark.parametrize("dtype", oracle.DTYPES[:-2], ids=str)
def test_quantiles_are_exact_either_way(tmp_path, by_counting, dtype):
    random = np.random.default_rng(dtype.num)
    for _ in range(3 * samples.ROUNDS):
        shape, axes = samples.shape_and_axes(random, size=300)
        values, skipna = samples.values(random, dtype, shape), bool(random.integers(2))
        source = chunked(tmp_path, values, samples.chunks(random, shape))
        job = {
            "source": source,
            "op": [{"name": "quantile", "q": Q}, "median"],
            "axis": axes,
            "skipna": skipna,
        }
        got, counted = direct.run(job, tmp_path), by_counting(job, tmp_path, leaf_bytes=300)
        assert same_bits(got["quantile"], counted["quantile"]) and same_bits(
            got["quantile"][2, ...], got["median"]
        )
        rows = samples.cells(values, axes)
        for cell in random.permutation(len(rows))[:8]:
            xs = [x for x in numbers(rows[cell]) if x == x or not skipna]
            for q, result in zip(Q, got["quantile"], strict=True):
                assert_near(result.reshape(-1)[cell], oracle.quantile(xs, q), result.dtype, relative=2.3e-16)


def test_counting_by_group(tmp_path, by_counting):
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(200, 6)).astype("float32"), random.integers(0, 7, 200)
    job = {
        "source": chunked(tmp_path, values, (30, 4)),
        "op": "median",
        "groupby": {"labels": chunked(tmp_path, labels), "axis": 0},
    }
    wanted = [np.median(values[labels == group].astype("float64"), axis=0) for group in range(7)]
    np.testing.assert_array_equal(by_counting(job, tmp_path, leaf_bytes=500).only, np.float32(wanted))


def test_a_median_too_large_to_sort_is_counted(tmp_path):
    values = np.random.default_rng(0).normal(size=1_000_001).astype("float32")
    outcome = direct.run(
        {"source": chunked(tmp_path, values, (50_000,)), "op": "median"}, tmp_path, task_memory=3 * 2**20
    )
    assert outcome.plan.passes[0].digit_bits and outcome.only == np.median(values)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_weighted_quantiles_either_way(tmp_path, by_counting, dtype):
    random = np.random.default_rng(0)
    values, weights = random.normal(0, 50, (300, 3)).astype(dtype), random.integers(0, 4, (300, 3)) / 4
    weights[:, 2] = 0
    op = {"name": "quantile", "q": Q, "method": "inverted_cdf"}
    job = {"source": chunked(tmp_path, values, (70, 2)), "op": op, "axis": 0}
    wanted = np.quantile(values[:, :2], Q, 0, weights=weights[:, :2], method="inverted_cdf")
    for run in direct.run, by_counting:
        got = run(job | {"weights": chunked(tmp_path, weights)}, tmp_path, leaf_bytes=500).only
        np.testing.assert_array_equal(got, np.c_[wanted, np.full(len(Q), np.nan)])
        with pytest.raises(TreefoldError, match="not negative"):
            run(job | {"weights": chunked(tmp_path, weights - 0.1)}, tmp_path)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "bfloat16", "float32", "int64", "float64"])
def test_modes_are_the_same_either_way(tmp_path, by_counting, monkeypatch, dtype):
    monkeypatch.setattr(tallying, "BYTES_PER_ENTRY", 2**23)
    random = np.random.default_rng(0)
    for _ in range(2 * samples.ROUNDS):
        shape, axes = samples.shape_and_axes(random, size=200)
        values = samples.values(random, np.dtype(dtype), shape)
        source = chunked(tmp_path, values, samples.chunks(random, shape))
        job = {"source": source, "op": "mode", "axis": axes, "skipna": bool(random.integers(2))}
        if axes and all(shape) and random.random() < 0.5:
            job["groupby"] = {"labels": chunked(tmp_path, random.integers(0, 3, shape))}
        assert same_bits(direct.run(job, tmp_path).only, by_counting(job, tmp_path, leaf_bytes=300).only)


def test_a_mode_takes_more_distinct_values_than_fit(tmp_path):
    values = np.random.default_rng(0).permutation(np.r_[:60_000, 31_234, 59_000, 59_000, 31_234, 5])
    job = {"source": chunked(tmp_path, values.astype("int32"), (5000,)), "op": "mode"}
    outcome = direct.run(job, tmp_path, task_memory=3 * 2**20)
    assert outcome.stages > 2 and outcome.only == 31_234


def test_interpolation_does_not_overflow(tmp_path):
    for pair, wanted in (
        ([-1.7e308, 1.7e308], 0),
        ([1.6e308, 1.7e308], 1.6e308 / 2 + 1.7e308 / 2),
        ([-(2**63), 2**63 - 1], -0.5),
    ):
        assert (
            direct.run({"source": chunked(tmp_path, np.array(pair)), "op": "median"}, tmp_path).only == wanted
        )
