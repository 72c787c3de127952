import threading
from itertools import chain

import numpy as np
import pytest

from treefold_engine.inputs import Decoding
from treefold_workers import memory
from treefold_workers.formats.layouts.layout import InMemory
from treefold_workers.formats.layouts.prefetch import AHEAD_BYTES, prefetched
from treefold_workers.memory import Buffer
from treefold_workers.sources.joined import join
from treefold_workers.sources.stored import ArraySource


def test_requests_run_side_by_side_and_answer_in_order():
    together = threading.Barrier(4, timeout=30)

    def fetch(number):
        together.wait()
        return number * 2

    assert list(prefetched(fetch, range(8), AHEAD_BYTES // 4)) == list(range(0, 16, 2))


@pytest.mark.parametrize(("size", "taken"), [(1, 64), (AHEAD_BYTES // 3, 3), (AHEAD_BYTES * 2, 1)])
def test_reading_ahead_is_bounded(size, taken):
    requests = iter(range(100))
    assert next(prefetched(str, requests, size)) == "0"
    assert next(requests) == taken


def test_requests_within_requests_also_run_side_by_side():
    together = threading.Barrier(9, timeout=30)

    def fetch_file(_):
        return list(prefetched(lambda _: together.wait(), range(3), 1))

    assert sorted(chain(*prefetched(fetch_file, range(3), 1))) == list(range(9))


def test_the_threads_that_read_ahead_keep_no_buffers():
    def kept(_):
        Buffer().take(2**20)
        return len(memory._pool.slabs)

    assert kept(0) and not any(prefetched(kept, range(4), 1))


def test_remote_files_are_read_ahead_of_their_turn():
    together = threading.Barrier(3, timeout=30)

    class Slow(ArraySource):
        def blocks(self, boxes):
            together.wait()
            return super().blocks(boxes)

    values = np.arange(6.0)
    parts = [Slow(InMemory(part), Decoding(values.dtype)) for part in values.reshape(3, 2)]
    blocks = join(parts, 0, values.dtype, remote=True).blocks((range(n, n + 1),) for n in range(6))
    assert [block.values.item() for block in blocks] == values.tolist()
