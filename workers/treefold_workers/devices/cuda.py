"""The thin layer that calls CuPy.

Each thread has a stream of its own. Copies and kernels queue on it while the thread reads the next block,
and one thread's copies overlap another's kernels. CuPy's pool hands freed memory only to the stream that had
it, so memory may be dropped while kernels that use it are still queued.
"""

import tempfile
import threading
from collections import deque
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import human_bytes, too_large
from treefold_workers.compiler.loop import Loop, Variant
from treefold_workers.compiler.targets import KERNEL, ptx_kernel
from treefold_workers.devices.schedule import Schedule
from treefold_workers.devices.threads import BLOCK_THREADS, Threads
from treefold_workers.devices.view import View, element_strides, memory_order

COPIES_IN_FLIGHT = 3
"""Pinned buffers that a task may have waiting, before it stops reading ahead of the GPU."""

_per_thread = threading.local()


class _Memory(NamedTuple):
    pointer: Any
    size: int


@cache
def _ptx_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="treefold-ptx-")


@cache
def _function(ptx: str) -> Any:
    """CuPy takes PTX only by path, and keeps every module that it loads."""
    handle, path = tempfile.mkstemp(".ptx", dir=_ptx_folder().name)
    with open(handle, "w") as file:
        file.write(ptx)
    return cupy.RawModule(path=path).get_function(KERNEL)


class Cuda(Threads):
    def __init__(self) -> None:
        super().__init__()
        if not hasattr(_per_thread, "stream"):
            _per_thread.stream, _per_thread.copies = cupy.cuda.Stream(non_blocking=True), deque()
        self._stream = _per_thread.stream
        # Kept with the thread, not the task: a cancelled task may leave copies queued.
        self._copies: deque[tuple[Any, Any]] = _per_thread.copies
        self._tables: dict[Schedule, tuple[View, View]] = {}

    def _reserve(self, size: int) -> tuple[Any, int]:
        try:
            with self._stream:
                pointer = cupy.cuda.alloc(size)
        except cupy.cuda.memory.OutOfMemoryError:
            free, total = cupy.cuda.runtime.memGetInfo()
            raise too_large(
                f"The GPU is out of memory: a task asked for {human_bytes(size)}, and {human_bytes(free)} of "
                f"{human_bytes(total)} is free. Lower the setting device_memory or the worker's threads."
            ) from None
        return _Memory(pointer, size), pointer.ptr

    def _to_host(self, memory: Any) -> tuple[Array, int]:
        raw = np.empty(memory.size, np.uint8)
        memory.pointer.copy_to_host_async(raw.ctypes.data, memory.size, self._stream)
        self._stream.synchronize()
        return raw, memory.pointer.ptr

    def upload(self, *fields: Array) -> View:
        shape = fields[0].shape
        view = self.allocate([each.dtype for each in fields], shape, memory_order(element_strides(fields[0])))
        while len(self._copies) >= COPIES_IN_FLIGHT:
            self._copies[0][0].synchronize()
            self._copies.popleft()
        pinned = cupy.cuda.alloc_pinned_memory(view.memory.size)
        staged = np.frombuffer(pinned, np.uint8, view.memory.size)
        for target, values in zip(view.arrays(staged, view.memory.pointer.ptr, shape), fields, strict=True):
            target[...] = values
        view.memory.pointer.copy_from_host_async(pinned.ptr, view.memory.size, self._stream)
        self._copies.append((self._stream.record(), pinned))
        return view

    def _launch_blocks(self, loop: Loop, variant: Variant, schedule: Schedule, words: list[int], blocks: int) -> None:
        if schedule not in self._tables:
            self._tables[schedule] = self.upload(schedule.start_table), self.upload(schedule.panel_table)
        header = schedule.header(*(table.addresses[0] for table in self._tables[schedule]))
        with self._stream:
            _function(ptx_kernel(loop, variant))((blocks,), (BLOCK_THREADS,), tuple(map(np.int64, (*header, *words))))
