"""As much of CuPy as Treefold calls, on the host, and as unforgiving as a GPU may be.

Nothing that is queued runs until something waits for it. Device memory is reached only through copies and
kernels, returns to the pool of its own stream, and is overwritten when it is freed.
"""

import ctypes
import re
import threading
import weakref
from array import array
from collections import deque
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from treefold_workers.compute.compiler import targets
from treefold_workers.compute.compiler.loop import is_index, word_names
from treefold_workers.compute.compiler.targets import ptx_kernel

POISON = 0xA5


class OutOfMemoryError(MemoryError):
    pass


class _StatusError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class CUDARuntimeError(_StatusError):
    pass


class CUDADriverError(_StatusError):
    pass


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._stream, self._position = None, 0

    @property
    def done(self):
        return self._stream._ran >= self._position

    def synchronize(self):
        self._stream._run_to(self._position)


class Stream:
    _current = threading.local()

    def __init__(self, non_blocking=False):
        self._work, self._ran, self._pool = deque(), 0, []

    def __enter__(self):
        self._current.stream = self

    def __exit__(self, *_):
        self._current.stream = None

    def record(self, event):
        event._stream, event._position = self, self._ran + len(self._work)
        return event

    def _run_to(self, position):
        while self._ran < position:
            self._ran += 1
            self._work.popleft()()


class MemoryPointer:
    def __init__(self, gpu, lease, ptr):
        self._gpu, self._lease, self.ptr = gpu, lease, ptr

    def __add__(self, offset):
        return MemoryPointer(self._gpu, self._lease, self.ptr + offset)

    def copy_from_host_async(self, mem, size, stream=None):
        pinned = weakref.ref(self._gpu.pinned[mem])
        assert size <= pinned().nbytes

        def copy(target=self.ptr):
            assert pinned() is not None, "a pinned buffer was freed before its copy ran"
            ctypes.memmove(target, mem, size)

        self._queue(copy, size, stream)

    def copy_to_host_async(self, mem, size, stream=None):
        self._queue(partial(ctypes.memmove, mem, self.ptr, size), size, stream)

    def copy_from_device_async(self, src, size, stream=None):
        self._queue(partial(ctypes.memmove, self.ptr, src.ptr, size), size, stream)

    def _queue(self, work, size, stream):
        stream = stream or self._gpu.stream()
        self._gpu.check(self.ptr, stream)
        assert self.ptr + size <= self._lease.stop
        stream._work.append(work)


class PinnedMemoryPointer(np.ndarray):
    @property
    def ptr(self):
        return self.ctypes.data


class _Lease:
    def __init__(self, cells, stream):
        self.start, self.stop, self.stream = cells.ctypes.data, cells.ctypes.data + cells.nbytes, stream


def _run_threads(loop, variant, words, threads):
    order = np.random.default_rng(threads).permutation(threads)
    words = array("q", [*words, threads, order.ctypes.data])
    targets.threads_on_cpu_kernel(loop, variant).run(words.tobytes())


class Gpu:
    """`module` stands in for `cupy`. The other attributes are for tests to set and read."""

    def __init__(self):
        self.capacity = self.pinned_capacity = 2**31
        self.capabilities = ["80"]
        self.peak = self.pinned_peak = self.launches = 0
        self.pinned, self._leases = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
        self._streams, self._kernels = [Stream()], {}
        runtime = SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            deviceSynchronize=self._synchronize,
            getDeviceCount=lambda: len(self.capabilities),
            getDeviceProperties=lambda device: {"name": b"Stand-in"},
        )
        cuda = SimpleNamespace(
            Device=lambda device: SimpleNamespace(compute_capability=self.capabilities[device]),
            Event=Event,
            Stream=self._new_stream,
            alloc=self._alloc,
            alloc_pinned_memory=self._alloc_pinned,
            driver=SimpleNamespace(CUDADriverError=CUDADriverError),
            memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
            runtime=runtime,
        )
        self.module = SimpleNamespace(cuda=cuda, RawModule=self._load, asarray=self._asarray, sum=self._sum)

    def ptx_kernel(self, loop, variant):
        """The real PTX, noting which loop is to run in its place."""
        ptx = ptx_kernel(loop, variant)
        self._kernels[ptx] = loop, variant
        return ptx

    def stream(self):
        return getattr(Stream._current, "stream", None) or self._streams[0]

    def check(self, address, stream):
        leases = (ref() for ref in self._leases.valuerefs())
        owners = [lease.stream for lease in leases if lease and lease.start <= address < lease.stop]
        assert owners, "the address is not live device memory"
        assert owners[0] is stream or not owners[0]._work, "the memory is in use on another stream"

    def in_use(self):
        return sum(lease.stop - lease.start for ref in self._leases.valuerefs() if (lease := ref()))

    def _new_stream(self, non_blocking=False):
        self._streams.append(stream := Stream(non_blocking))
        return stream

    def _synchronize(self):
        for stream in self._streams:
            stream.record(Event()).synchronize()

    def _alloc(self, size):
        if self.in_use() + size > self.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        stream = self.stream()
        fitting = [number for number, cells in enumerate(stream._pool) if cells.nbytes == size]
        cells = stream._pool.pop(fitting[-1]) if fitting else np.full(size, POISON, np.uint8)
        lease = self._leases[cells.ctypes.data] = _Lease(cells, stream)
        weakref.finalize(lease, self._free, cells, stream)
        self.peak = max(self.peak, self.in_use())
        return MemoryPointer(self, lease, lease.start)

    @staticmethod
    def _free(cells, stream):
        stream._work.append(partial(cells.fill, POISON))
        stream._pool.append(cells)

    def _alloc_pinned(self, size):
        size = 1 << (max(size, 512) - 1).bit_length()
        held = size + sum(each.nbytes for ref in self.pinned.valuerefs() if (each := ref()) is not None)
        if held > self.pinned_capacity:
            raise CUDARuntimeError(2)
        self.pinned_peak = max(self.pinned_peak, held)
        pinned = PinnedMemoryPointer(size, np.uint8)
        pinned.fill(POISON)
        self.pinned[pinned.ptr] = pinned
        return pinned

    def _load(self, *, path):
        def get_function(name):
            ptx = Path(path).read_text()
            assert f".entry {name}(" in ptx
            return partial(self._launch, ptx)

        return SimpleNamespace(get_function=get_function)

    def _launch(self, ptx, grid, block, args):
        loop, variant = self._kernels[ptx]
        assert type(grid) is type(block) is tuple and 0 < grid[0] < 2**31 and 0 < block[0] <= 1024
        assert [type(each) for each in args] == [np.int64] * len(re.findall(r"\.param \.u64", ptx))
        indexes = {f"address{number}_0" for number, view in enumerate(loop.views) if is_index(view)}
        for name, word in zip(word_names(loop), args, strict=True):
            if re.search("address|table", name) and name not in indexes:
                self.check(word, self.stream())
        self.launches += 1
        self.stream()._work.append(partial(_run_threads, loop, variant, args, grid[0] * block[0]))

    def _asarray(self, values):
        data = self._alloc(values.nbytes)
        self._synchronize()
        ctypes.memmove(data.ptr, values.ctypes.data, values.nbytes)
        return SimpleNamespace(data=data, size=values.size, nbytes=values.nbytes, dtype=values.dtype)

    def _sum(self, a):
        self._synchronize()
        return np.frombuffer(ctypes.string_at(a.data.ptr, a.nbytes), a.dtype).sum()
