from dataclasses import dataclass

import numpy as np
import pytest
import zarr

from tests.support.sources import assert_boxes_agree, opened
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import arrange, select

WHOLE = np.arange(23 * 7 * 5).reshape(23, 7, 5)


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    root = tmp_path_factory.mktemp("views")
    for number, (part, rows) in enumerate(zip(np.split(WHOLE, [10, 11]), (4, 1, 5), strict=True)):
        zarr.create_array(root / f"{number}", data=part, chunks=(rows, 3, 5))
    return opened(root, "*").source


def random_index(rng, shape):
    def one(length):
        if length and rng.random() < 0.15:
            return int(rng.integers(length))
        start, stop = (None if rng.random() < 0.6 else int(rng.integers(length + 1)) for _ in "ab")
        return slice(start, stop, int(rng.choice([1, 1, 2, 3, 7, -1, -2, -5])))

    return tuple(map(one, shape))


@pytest.mark.parametrize("seed", range(60))
def test_selections_and_arrangements_compose_as_in_numpy(joined, seed):
    rng = np.random.default_rng(seed)
    source, expected = joined, WHOLE
    for _ in range(2):
        index = random_index(rng, expected.shape)
        source = select(source, tuple(range(n)[i] for n, i in zip(expected.shape, index, strict=True)))
        expected = expected[(*index, ...)]
        axes = rng.permutation(expected.ndim).tolist()
        new = int(rng.integers(len(axes) + 1))
        source = arrange(source, (*axes[:new], None, *axes[new:]))
        expected = np.expand_dims(expected.transpose(axes), new)
        assert source.info.shape == expected.shape == tuple(axis.seams[-1] for axis in source.info.chunks)
        assert (read_decoded(source)[0] == expected).all()
        assert_boxes_agree(source, expected, 4, seed)


@pytest.mark.parametrize("rows", [range(1, 23), range(22, -1, -1), range(2, 23, 3), range(21, 0, -2)])
def test_a_selections_chunks_are_the_stored_ones(joined, rows):
    stored, selected = joined.info.chunks[0], select(joined, (rows, 0, 0)).info.chunks[0]
    changes = [n for n in range(1, len(rows)) if stored.chunk_at(rows[n]) != stored.chunk_at(rows[n - 1])]
    assert [selected.border(chunk) for chunk in range(selected.count)] == [0, *changes]


def test_other_sources_are_asked_only_for_plain_boxes():
    @dataclass
    class Plain:
        inner: Source

        @property
        def info(self):
            return self.inner.info

        def blocks(self, boxes):
            return self.inner.blocks(tuple(range(axis.start, axis.stop) for axis in box) for box in boxes)

    source = select(arrange(Plain(array_source(WHOLE)), (2, 0, 1)), (range(4, -1, -2), range(0, 23, 5), 3))
    assert (read_decoded(source)[0] == WHOLE.transpose(2, 0, 1)[::-2, ::5, 3]).all()


def test_positions_outside_the_source_are_never_read(joined):
    with pytest.raises(IndexError):
        select(joined, (range(24), 0, 0))
    with pytest.raises(IndexError):
        next(joined.blocks([(range(8, 12), range(7), range(5))]))
