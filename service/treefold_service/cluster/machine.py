"""What this machine offers, within its container's limits, and how workers share it."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

from treefold_engine.settings import GIB

CORES_PER_WORKER = 4
"""One process runs Python on one core at a time, and Python is up to a quarter of some jobs."""
LEAST_WORKER_MEMORY = 8 * GIB
"""Each of a worker's threads may hold a task of 1 GiB, beside the states that wait to be merged."""
CONTROL_GROUPS = Path("/sys/fs/cgroup")


def cores() -> int:
    """Dask knows this too, but importing it takes longer than a small job."""
    usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [usable]
    for files in _quota_files():
        with suppress(OSError, ValueError):  # No limit is written as `max` or as -1.
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            quotas += [math.ceil(quota / period)] if quota > 0 else []
    return min(quotas)


def _quota_files() -> list[list[Path]]:
    """Where either version of Linux's control groups has a CPU quota and its period."""
    own = ""
    with suppress(OSError):
        own = Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2].lstrip("/")
    first_version = [CONTROL_GROUPS / "cpu" / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
    return [first_version, [CONTROL_GROUPS / "cpu.max"], [CONTROL_GROUPS / own / "cpu.max"]]


def memory() -> int:
    from distributed.system import memory_limit

    return int(memory_limit())


def worker_count(threads: int | None, worker_memory: int | None) -> int:
    """How many processes share this machine by default. Whoever sizes a worker gets one of that size."""
    by_cores = cores() // CORES_PER_WORKER
    if threads or worker_memory or by_cores < 2:
        return 1
    return max(1, min(by_cores, memory() // LEAST_WORKER_MEMORY))


def share_of_cores(workers: int) -> int:
    """Rounded up, so that no core is left idle."""
    return math.ceil(cores() / workers)


def gpu_name(index: int) -> str:
    """The value of CUDA_VISIBLE_DEVICES that leaves only our GPU number `index`."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return str(index)
    names = visible.split(",")
    return names[index] if index < len(names) else ""
