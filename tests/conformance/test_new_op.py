"""The manual's new op, which is one function, works on axes, windows and groups on every device."""

import numpy as np
import pytest

from tests.support.docs import examples
from tests.support.stores import chunked
from treefold_engine.ops.registry import OPS


@pytest.fixture
def ptp():
    (example,) = examples("docs/architecture.md", "python")
    example.run({})
    yield "ptp"
    del OPS["ptp"]


def test_an_op_is_one_function(compute, tmp_path, random, ptp):
    values, labels = random.normal(size=(40, 20)), np.arange(40) % 3
    source = chunked(tmp_path, values, (7, 20))
    np.testing.assert_array_equal(compute(source, ptp, axis=1).only, np.ptp(values, axis=1))
    windows = np.lib.stride_tricks.sliding_window_view(values, 12, axis=0)
    np.testing.assert_array_equal(
        compute(source, ptp, window={"size": [12, 1]}).only, np.ptp(windows, axis=-1)
    )
    grouped = compute(source, ptp, groupby={"labels": chunked(tmp_path, labels), "axis": 0}).only
    np.testing.assert_array_equal(grouped, [np.ptp(values[labels == group], axis=0) for group in range(3)])
