"""Sums and means where rounding is hardest: ties, subnormals, cancellation and overflow."""

import numpy as np
import pytest

from tests.support import oracle, samples
from tests.support.oracle import numbers
from tests.support.stores import chunked


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(dtype.name, dtype.name) for dtype in oracle.FLOATS] + [("float64", "float32"), ("float32", "float64")],
)
def test_sums_and_means_are_rounded_once(compute, tmp_path, random, dtype, result):
    ops = [{"name": name, "dtype": result} for name in ("sum", "mean")]
    for length in (3, 4, 7, 12):
        values = samples.hard_rows(random, np.dtype(dtype), 40 * samples.ROUNDS, length)
        got = compute(chunked(tmp_path, values.T.copy(), (2, 25)), ops, axis=0, settings={"leaf_bytes": 100})
        for row, total, mean in zip(values, numbers(got["sum"]), numbers(got["mean"]), strict=True):
            xs = numbers(row)
            assert repr((total, mean)) == repr(
                tuple(oracle.total(xs, np.dtype(result), n) for n in (1, length))
            ), xs


def test_recomputation_goes_in_batches_and_patches_only_what_it_should(compute, tmp_path, random):
    values = random.normal(size=(5, 30, 40))
    values[0], values[1], values[3], values[4] = 1e300, 1e150, -1e300, -1e150
    values[:, :3] = random.normal(size=(5, 3, 40))
    outcome = compute(
        chunked(tmp_path, values, (2, 30, 40)), ["sum", "max"], axis=0, settings={"task_memory": 400_000}
    )
    assert outcome.stages == 2
    np.testing.assert_array_equal(outcome["sum"][3:], values[2, 3:])
    np.testing.assert_array_equal(outcome["max"], values.max(axis=0))
    assert outcome["sum"][0, 0] == oracle.total(values[:, 0, 0].tolist(), values.dtype)


def test_ordinary_data_is_read_once(compute, tmp_path, random):
    values = random.normal(size=(200, 500))
    values[:, 0], values[:, 1], values[3, 2], values[:100, 3] = 0, np.nan, np.inf, -values[100:, 3].round(2)
    values[:, 3] = values[:, 3].round()
    assert compute(chunked(tmp_path, values), ["sum", "mean"], axis=0, skipna=True).stages == 1


def test_each_part_of_a_complex_sum_is_rounded_once(compute, tmp_path):
    values = np.array([1e300 + 1j, 1e150 + 1e300j, 3 + 1e150j, -1e300 - 1e300j, -1e150 - 1e150j])
    assert compute(chunked(tmp_path, values, (2,)), "sum").only == 3 + 1j
