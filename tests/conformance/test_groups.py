"""Groups, weights and masks against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support import oracle, samples
from tests.support.oracle import assert_near, numbers
from tests.support.stores import chunked
from treefold_engine.errors import TreefoldError

RANGE = {"name": "range", "init": "lo = highest; hi = lowest", "lift": "lo = x; hi = x", "finish": "hi - lo"}
RANGE["merge"] = "lo = minimum(a.lo, b.lo); hi = maximum(a.hi, b.hi)"


@pytest.mark.parametrize(
    ("shape", "grouped", "axes"),
    [
        ((400,), [0], [0]),
        ((30, 37), [0], [0]),
        ((20, 150), [0], [0, 1]),
        ((18, 7, 9), [1, 2], [1, 2]),
        ((3, 40, 2), [1], [0, 1]),
    ],
)
def test_each_group_is_reduced_alone(compute, tmp_path, random, shape, grouped, axes):
    for settings in [{}, {"leaf_bytes": 500}, {"task_memory": 60_000, "leaf_bytes": 3000}] * samples.ROUNDS:
        values = random.normal(size=shape) * 10.0 ** random.integers(-20, 20, shape)
        labels = random.integers(0, 6, [shape[axis] for axis in grouped]) * 10.0
        labels = np.sort(labels) if random.random() < 0.5 else labels
        labels[labels == 20] = np.nan
        groupby = {"labels": chunked(tmp_path, labels), "axis": grouped}
        source = chunked(tmp_path, values, [max(1, n // 4) for n in shape])
        got = compute(
            source, ["mean", "var", "argmax", RANGE, "median"], axis=axes, groupby=groupby, settings=settings
        )

        spread = np.broadcast_to(
            labels.reshape([n if axis in grouped else 1 for axis, n in enumerate(shape)]), shape
        )
        rows, row_labels = samples.cells(values, axes), samples.cells(spread, axes)[0]
        place = sum(axis not in axes for axis in range(grouped[0]))
        for number, label in enumerate(np.unique(labels[~np.isnan(labels)])):
            result = {name: np.take(each, number, place).reshape(-1) for name, each in got.values.items()}
            for cell in random.permutation(len(rows))[:4]:
                pairs = [(at, x) for at, x in enumerate(rows[cell].tolist()) if row_labels[at] == label]
                xs = [x for _, x in pairs]
                assert result["mean"][cell] == oracle.total(xs, values.dtype, len(xs))
                assert (result["argmax"][cell], result["range"][cell]) == (
                    oracle.position(pairs, max),
                    max(xs) - min(xs),
                )
                assert result["median"][cell] == oracle.nearest(
                    Fraction(oracle.quantile(xs, 0.5)), values.dtype
                )
                assert_near(result["var"][cell], oracle.variance(xs), values.dtype)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float32", 1e5), ("float64", 1e12), ("float64", 0), ("int64", 2**61)]
)
def test_weighted_forms(compute, tmp_path, random, dtype, offset):
    values = (random.integers(-999, 999, (3, 400)) + offset).astype(dtype)
    weights = random.random(400) * 10.0 ** random.integers(-6, 6, 400) * (random.random(400) < 0.9)
    mask = random.random(values.shape) < 0.7
    got = compute(
        chunked(tmp_path, values, (2, 90)),
        ["sum", "mean", {"name": "var", "ddof": 1}],
        axis=1,
        weights=chunked(tmp_path, weights, (150,)),
        where=chunked(tmp_path, mask, (1, 400)),
        settings={"leaf_bytes": 1000},
    )
    for row in range(3):
        xs, ws = numbers(values[row][mask[row]]), weights[mask[row]].tolist()
        total, weight = (
            sum(Fraction(x) * Fraction(w) for x, w in zip(xs, ws, strict=True)),
            sum(map(Fraction, ws)),
        )
        for name, exact in (
            ("sum", total),
            ("mean", total / weight),
            ("var", oracle.comoment(xs, xs, ws) / (weight - 1)),
        ):
            assert_near(got[name][row], exact, got[name].dtype)


def test_a_weighted_mean_survives_cancellation_overflow_and_underflow(compute, tmp_path):
    for values, weights in (
        ([1e300, 1e150, 6, -1e300, -1e150], [0.1, 0.3, 1, 0.1, 0.3]),
        ([1e-200, 3e-200], [1e-200, 1e-200]),
        ([1.3, 3.1], [1e-320, 5e-324]),
        ([1e308, 1e308], [2.0, 3.0]),
        ([1.0, 3.0], [1e308, 1e308]),
    ):
        got = compute(chunked(tmp_path, np.array(values)), "mean", weights={"data": weights}).only
        total = sum(Fraction(x) * Fraction(w) for x, w in zip(values, weights, strict=True))
        assert_near(got, total / sum(map(Fraction, weights)), got.dtype)
    assert compute({"data": [1, 2]}, "sum", weights={"data": ["Infinity", 1.0]}).only == np.inf


def test_a_correlation_out_of_range_is_not_a_number(compute):
    assert np.isnan(compute([{"data": [1e-170, 2e-170, 4e-170]}, {"data": [1.0, 3, 2]}], "corr").only)


def test_a_variance_refuses_negative_weights(compute, tmp_path):
    with pytest.raises(TreefoldError, match="not negative"):
        compute(chunked(tmp_path, np.arange(3.0)), "var", weights={"data": [1, -1, 2], "dtype": "float64"})
