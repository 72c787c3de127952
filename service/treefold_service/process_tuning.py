"""How a process that runs tasks sets up its libraries, its allocator and its garbage collector."""

import gc
import os
from contextlib import suppress

from treefold_workers import open_files

# At Python's 700, opening many files is slowed by looking for cycles among objects that all live.
OBJECTS_BETWEEN_COLLECTIONS = 20_000

# Tasks allocate the same arrays again and again, and fresh pages cost more than folding them. So glibc keeps
# some freed memory, where Dask's nanny tells it to return all but 64 KiB. Large states are mapped apart, or
# the gaps between them would grow with the job. Each has its number for `mallopt`, and its value.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": (-3, 8 * 2**20), "MALLOC_TRIM_THRESHOLD_": (-1, 128 * 2**20)}
# The tasks' threads are the parallelism. A library's own would fight them for the cores.
_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLOSC_NTHREADS",
    "NUMEXPR_NUM_THREADS",
)

ENVIRONMENT = dict.fromkeys(_THREADS, "1") | {name: str(value) for name, (_, value) in _ALLOCATOR.items()}
"""For a process that is about to start."""


def apply_here() -> None:
    """For a process that has not loaded NumPy yet. It collects no garbage until `after_imports`."""
    import ctypes

    gc.disable()
    open_files.raise_limit()
    with suppress(AttributeError):  # Only glibc has it.
        for name, option in _ALLOCATOR.items():
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(*option)
    os.environ.update(ENVIRONMENT | dict(os.environ))


def after_imports() -> None:
    """Imports make many objects and no garbage."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
