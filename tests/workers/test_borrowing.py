"""The memory that threads use again."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from treefold_workers import memory
from treefold_workers.memory import KEPT_BYTES, borrow, keep_little


def in_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_memory_is_lent_again_only_when_no_view_of_it_lives():
    def lend():
        view = borrow(2**20)[10:20].view("uint16")
        other = borrow(2**20)
        assert not np.shares_memory(view, other)
        address = view.ctypes.data - 10
        del view
        assert borrow(2**20).ctypes.data == address

    in_a_new_thread(lend)


def test_a_thread_keeps_what_it_uses_together_until_it_runs_out_of_work():
    def sizes():
        for size in range(1, 20):
            borrow(size * KEPT_BYTES // 20)
        one_by_one = memory._pool.size
        held = [borrow(KEPT_BYTES) for _ in range(3)]
        del held
        together = memory._pool.size
        keep_little()
        return one_by_one, together, memory._pool.size

    one_by_one, together, idle = in_a_new_thread(sizes)
    assert one_by_one <= KEPT_BYTES and together == 3 * KEPT_BYTES and idle == KEPT_BYTES
