import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treefold_engine.chunking import AxisChunks, Stretch
from treefold_engine.shapes import simplify


@pytest.mark.parametrize(
    ("shape", "axes", "simplified", "reduce_first"),
    [
        ((2, 1, 3, 1, 5), (1, 4), (6, 5), False),
        ((4, 5), (0, 1), (20,), True),
        ((1, 4, 5), (0, 2), (4, 5), False),
        ((3, 4, 5), (1,), (3, 4, 5), False),
        ((3, 0, 5), (0, 1), (0, 5), True),
        ((1, 1), (), (), True),
        ((), (), (), True),
    ],
)
def test_simplification(shape, axes, simplified, reduce_first):
    result = simplify(shape, axes)
    assert (result.shape, result.reduce_first) == (simplified, reduce_first)


def test_four_runs_put_the_kept_ones_first():
    result = simplify((2, 3, 4, 5), (0, 2))
    assert result.permutation == (1, 3, 0, 2)
    assert [result.shape[run] for run in result.permutation] == [3, 5, 2, 4]


def test_runs_join_only_where_strides_allow():
    assert simplify((4, 5), (), [(5, 1), (5, 1)]).shape == (20,)
    assert simplify((4, 5), (), [(5, 1), (0, 1)]).shape == (4, 5)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), max_size=6))
def test_the_simplified_reduction_is_the_same_one(axes):
    shape, reduced = [n for n, _ in axes], tuple(k for k, (_, gone) in enumerate(axes) if gone)
    values, result = np.arange(math.prod(shape)).reshape(shape) ** 2, simplify(shape, reduced)
    alternate = tuple(range(not result.reduce_first, len(result.shape), 2))
    assert (
        values.reshape(result.shape).sum(alternate).ravel().tolist() == values.sum(reduced).ravel().tolist()
    )


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.slices(30), st.integers(1, 9)), min_size=1, max_size=3))
def test_chunk_borders_are_where_the_stored_chunk_changes(files):
    stretches = tuple(Stretch(range(30)[selection], chunk) for selection, chunk in files)
    stored = [(file, at // each.chunk) for file, each in enumerate(stretches) for at in each.positions]
    borders = [at for at in range(len(stored)) if at == 0 or stored[at] != stored[at - 1]]
    chunks = AxisChunks(stretches)
    assert [chunks.border(k) for k in range(chunks.count + 1)] == [*borders, len(stored)]
    assert [borders[chunks.chunk_at(at)] for at in range(len(stored))] == list(map(stored.index, stored))
