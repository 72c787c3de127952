"""Timing and reporting."""

import os
import time

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best(work, runs=5):
    """The shortest of several runs, after one that warms caches and compilers."""
    work()
    return min(seconds(work) for _ in range(runs))


def in_turns(*works, runs=8):
    """Each one's shortest time. They take turns, since a shared machine's speed drifts."""
    return list(map(min, zip(*([seconds(work) for work in works] for _ in range(runs)), strict=True)))


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
