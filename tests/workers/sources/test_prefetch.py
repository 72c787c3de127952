import threading

import pytest

from treefold_workers.data.sources.layouts.prefetch import AHEAD_BYTES, prefetched


def test_requests_run_side_by_side_and_answer_in_order():
    together = threading.Barrier(4, timeout=30)

    def fetch(number):
        together.wait()
        return number * 2

    assert list(prefetched(fetch, range(8), AHEAD_BYTES // 4)) == list(range(0, 16, 2))


@pytest.mark.parametrize(("size", "taken"), [(1, 16), (AHEAD_BYTES // 3, 3), (AHEAD_BYTES * 2, 1)])
def test_reading_ahead_is_bounded(size, taken):
    requests = iter(range(100))
    assert next(prefetched(str, requests, size)) == "0"
    assert next(requests) == taken
