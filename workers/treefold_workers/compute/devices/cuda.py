"""The thin layer that calls CuPy.

Each thread has a stream of its own. Copies and kernels queue on it while the thread reads the next block,
and one thread's copies overlap another's kernels. CuPy's pool hands freed device memory only to the stream
that had it, so it may be dropped while kernels that use it are still queued. Pinned memory has no such order.

A process uses the first GPU that it can see. CUDA_VISIBLE_DEVICES gives each worker its own.
"""

import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import human_bytes, too_large
from treefold_engine.settings import MIB
from treefold_workers.compute.compiler.loop import Loop, Variant
from treefold_workers.compute.compiler.targets import KERNEL, ptx_kernel
from treefold_workers.compute.devices.schedule import Schedule, Walk
from treefold_workers.compute.devices.threads import BLOCK_THREADS, Threads
from treefold_workers.compute.devices.view import View, element_strides, memory_order

BYTES_IN_FLIGHT = 128 * MIB
"""Pinned memory that a thread may have waiting, before it stops reading ahead of the GPU."""
COPIES_IN_FLIGHT = 64
OUT_OF_MEMORY = 2
"""The status in both CUDA's runtime and its driver."""


class _Memory(NamedTuple):
    pointer: Any
    size: int


class _Copy(NamedTuple):
    done: Any
    staged: Array


@contextmanager
def _needing(what: str) -> Iterator[None]:
    """CuPy's pool, the runtime and the driver each have their own way to say that memory ran out."""
    cuda = cupy.cuda
    try:
        yield
    except (
        cuda.memory.OutOfMemoryError,
        cuda.runtime.CUDARuntimeError,
        cuda.driver.CUDADriverError,
    ) as error:
        if getattr(error, "status", OUT_OF_MEMORY) != OUT_OF_MEMORY:
            raise
        raise too_large(
            f"The GPU worker is out of memory: it could not get {what} ({error}). Lower the setting "
            "device_memory or the worker's threads, or stop other programs that use the GPU."
        ) from None


def fatal_error() -> str | None:
    """After such an error as an illegal address, CUDA fails every call until the process ends."""
    try:
        cupy.cuda.runtime.deviceSynchronize()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return None if error.status == OUT_OF_MEMORY else str(error)
    return None


class _Queue:
    """A stream, and the pinned buffers that its copies have yet to read."""

    def __init__(self) -> None:
        with _needing("device memory for a stream"):
            self.stream = cupy.cuda.Stream(non_blocking=True)
        self._copies: deque[_Copy] = deque()

    def record_event(self) -> Any:
        """An event after all that is queued. A thread that waits for it sleeps, and leaves its core free."""
        return self.stream.record(cupy.cuda.Event(block=True, disable_timing=True))

    def send(self, values: Array, target: Any, strides: tuple[int, ...]) -> None:
        """Queue a copy to `target`, which has these dense strides. `values` may change at once."""
        self._make_room(values.nbytes)
        with _needing(f"{human_bytes(values.nbytes)} of pinned host memory"):
            pinned = cupy.cuda.alloc_pinned_memory(values.nbytes)
        # frombuffer keeps `pinned` alive. The pool rounds sizes up, so the count is needed.
        staged = np.frombuffer(pinned, np.uint8, values.nbytes)
        byte_strides = [stride * values.itemsize for stride in strides]
        np.ndarray(values.shape, values.dtype, staged, 0, byte_strides)[...] = values
        target.copy_from_host_async(pinned.ptr, values.nbytes, self.stream)
        self._copies.append(_Copy(self.record_event(), staged))

    def _make_room(self, size: int) -> None:
        copies = self._copies
        while copies and (
            copies[0].done.done
            or len(copies) >= COPIES_IN_FLIGHT
            or size + sum(copy.staged.nbytes for copy in copies) > BYTES_IN_FLIGHT
        ):
            copies[0].done.synchronize()
            copies.popleft()


_queues: defaultdict[int, _Queue] = defaultdict(_Queue)
"""By thread. They outlive tasks and threads, since a cancelled task may leave copies queued."""
_ptx_folder = tempfile.TemporaryDirectory(prefix="treefold-ptx-")


@cache
def _function(ptx: str) -> Any:
    """CuPy takes PTX only by path, and keeps each module under its path for good: none is used twice."""
    handle, path = tempfile.mkstemp(".ptx", dir=_ptx_folder.name)
    with open(handle, "w") as file:
        file.write(ptx)
    return cupy.RawModule(path=path).get_function(KERNEL)


class Cuda(Threads):
    def __init__(self) -> None:
        super().__init__()
        self._queue = _queues[threading.get_ident()]
        self._tables: dict[Walk, tuple[View, View]] = {}

    def _reserve(self, size: int) -> tuple[Any, int]:
        with _needing(f"{human_bytes(size)} of device memory"), self._queue.stream:
            pointer = cupy.cuda.alloc(size)
        return _Memory(pointer, size), pointer.ptr

    def _to_host(self, memory: Any) -> tuple[Array, int]:
        raw = np.empty(memory.size, np.uint8)
        # CUDA stages a copy to pageable memory itself, so results need no pinned buffer of their size.
        memory.pointer.copy_to_host_async(raw.ctypes.data, memory.size, self._queue.stream)
        self._queue.record_event().synchronize()
        return raw, memory.pointer.ptr

    def upload(self, *fields: Array) -> View:
        order = memory_order(element_strides(fields[0]))
        view = self.allocate([each.dtype for each in fields], fields[0].shape, order)
        pointer = view.memory.pointer
        for values, address in zip(fields, view.addresses, strict=True):
            if values.size:
                self._queue.send(values, pointer + (address - pointer.ptr), view.strides)
        return view

    def _launch_blocks(
        self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int], blocks: int
    ) -> None:
        if schedule.walk not in self._tables:
            self._tables[schedule.walk] = self.upload(schedule.start_table), self.upload(schedule.panel_table)
        header = schedule.header(*(table.addresses[0] for table in self._tables[schedule.walk]))
        arguments = tuple(map(np.int64, (*header, *words)))
        with _needing("device memory for a kernel"), self._queue.stream:
            _function(ptx_kernel(loop, variant))((blocks,), (BLOCK_THREADS,), arguments)
