"""The fair share's arithmetic, on a model of a cluster that runs one task at a time by priority."""

import heapq
from collections import Counter
from contextlib import ExitStack

from treefold_service.jobs.fairness import FairShare


def served(jobs: list[tuple[str, int]], tasks: int = 6000) -> Counter:
    """How many tasks each job gets. A job is its caller and the number of tasks that it keeps submitted."""
    share, heap, counts = FairShare(), [], Counter()
    with ExitStack() as stack:
        for caller, _ in jobs:
            stack.enter_context(share.running(caller))
        for job, (caller, backlog) in enumerate(jobs):
            heap += [(-share.priority(caller, n + 1), job) for n in range(backlog)]
        heapq.heapify(heap)
        for _ in range(tasks):
            _, job = heapq.heappop(heap)
            counts[job] += 1
            share.task_finished()
            heapq.heappush(heap, (-share.priority(*jobs[job]), job))
    return counts


def test_many_jobs_win_their_caller_no_more_than_one():
    counts = served([("ann", 8)] * 5 + [("bob", 8)])
    assert abs(counts[5] - 3000) < 150
    assert all(abs(counts[job] - 600) < 30 for job in range(5))


def test_a_stream_of_small_jobs_does_not_starve_a_large_one():
    assert served([("ann", 1), ("bob", 64)])[1] > 2000
