"""Order statistics of windows that slide down columns, without sorting each window."""

from functools import lru_cache

import numpy as np

from treefold_engine.dtypes import I32, Array, DType
from treefold_engine.expr.functions import maximum, minimum, where
from treefold_engine.expr.nodes import var
from treefold_engine.reducers.reducer import fields
from treefold_engine.windows import AxisWindow
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.cpu import LANES
from treefold_workers.compute.devices.device import Device

_MOST_INSERTED = 16_000
"""A window's size times its ranks, for a full vector of columns. Past this the wavelet matrix is quicker."""
_SORTED_BYTES = 2**15
"""The windows that are kept in order at once stay in the first-level cache."""
_WAVELET_KEYS = 2**15
_LEAST_OVERLAP = 64
"""For windows that move several places at a time, which only the wavelet matrix serves."""


def repays(window: AxisWindow) -> bool:
    return window.dilation == 1 and (window.stride == 1 or window.size >= _LEAST_OVERLAP * window.stride)


def keys_at_ranks(cpu: Device, keys: Array, window: AxisWindow, ranks: Array) -> Array:
    """The key at each of the ranks (which, window, column), given the keys (position, column)."""
    columns, found = keys.shape[1], np.empty(ranks.shape, keys.dtype)
    work = window.size * max(2, len(ranks)) * max(1, LANES / columns)
    inserts = window.stride == 1 and work <= _MOST_INSERTED and len(ranks) <= LANES
    vectors = max(1, _SORTED_BYTES // (window.size * keys.itemsize * LANES))
    width = vectors * LANES if inserts else max(1, _WAVELET_KEYS // len(keys))
    starts = np.arange(ranks.shape[1]) * window.stride
    for first in range(0, columns, width):
        part = np.s_[..., first : first + width]
        if inserts:
            found[part] = _by_insertion(cpu, keys[part], window.size, ranks[part])
        else:
            rows = np.ascontiguousarray(keys[part].T)
            found[part] = _by_wavelet(rows, starts, window.size, ranks[part].swapaxes(1, 2)).swapaxes(1, 2)
    return found


def totals(cpu: Device, counts: Array, size: int) -> Array:
    """Of each window down the first axis. NumPy's running sums are slow along any axis but the last."""
    so_far, running = np.zeros_like(counts[:1]), np.empty_like(counts)
    cpu.launch(
        _running_total(counts.dtype), counts.shape, list(map(cpu.upload, (counts, so_far, running))), [0]
    )
    windows = running[size - 1 :].copy("K")
    windows[1:] -= running[:-size]
    return windows


@lru_cache
def _running_total(dtype: DType) -> Loop:
    count, so_far = var("count", dtype), var("a0", dtype)
    return Loop(((count,),), (), (so_far,), (so_far + count,), emit=(so_far + count,))


@lru_cache
def _insertion(dtype: DType, count: int) -> Loop:
    """Rows are the places of a sorted window, from which one key is taken while another is put in."""
    leaving, entering, here, above = fields("key", [dtype] * 4)
    place = var("place", I32)
    ranks = fields("rank", [I32] * count)
    below, *found = state = fields("a", [dtype] * (1 + count))
    staying = where(here < leaving, here, above)
    new = minimum(maximum(below, entering), staying)
    step = (staying, *(where(place == rank, new, key) for rank, key in zip(ranks, found, strict=True)))
    inputs = (leaving, entering), (here, above), (place,), ranks
    return Loop(inputs, (), state, step, emit=(new,), prefetches=False)


def _by_insertion(cpu: Device, keys: Array, size: int, ranks: Array) -> Array:
    """Each column's window is kept sorted in place. The CPU takes the windows in turn, as long as the columns
    fill a vector: they then give the lanes."""
    count, windows, columns = ranks.shape
    lanes = max(LANES, columns)
    # The first window is sorted here, and its step swaps its last key for itself.
    series = np.zeros((1 + len(keys), lanes), keys.dtype)
    series[0, :columns], series[1:, :columns] = keys[size - 1], keys
    shape = (size + 1, lanes)
    (ordered,) = cpu.download(cpu.allocate([keys.dtype], shape, reuse="ordered"), shape)
    ordered[:size], ordered[size] = np.sort(series[1 : size + 1], axis=0), np.iinfo(keys.dtype).max
    wanted = np.zeros((count, windows, 1, lanes), I32)
    wanted[:, :, 0, :columns] = ranks
    state = np.zeros((1 + count, windows, 1, lanes), keys.dtype)
    places = np.arange(size, dtype=I32)[None, :, None]
    here, above = ordered[None, :-1], ordered[None, 1:]
    views = (series[:windows, None], series[size:, None]), (here, above), (places,), wanted, state, (here,)
    uploaded = [cpu.upload(*each) for each in views]
    cpu.launch(_insertion(keys.dtype, count), (windows, size, lanes), uploaded, [1])
    return state[1:, :, 0, :columns]


def _by_wavelet(keys: Array, starts: Array, size: int, ranks: Array) -> Array:
    """The key of each rank (..., row, window) in the windows of a size that begin at `starts` in every row.

    This is a wavelet matrix. Each element becomes its rank in its row, and those are partitioned stably, bit
    by bit. A window stays one stretch throughout, and follows the side that holds its wanted rank.
    """
    rows, length = keys.shape
    by_rank = keys.argsort(axis=1)
    sequence = np.empty(keys.shape, I32)
    np.put_along_axis(sequence, by_rank, np.arange(length, dtype=I32), axis=1)
    sequence = sequence.ravel()
    first = np.arange(rows, dtype=I32)[:, None] * length
    low = np.broadcast_to(first + starts.astype(I32), ranks.shape).copy()
    high, wanted = low + size, ranks.astype(I32)
    zeros_before = np.zeros(sequence.size + 1, I32)
    for bit in reversed(range((length - 1).bit_length())):
        is_zero = sequence & (1 << bit) == 0
        np.cumsum(is_zero, out=zeros_before[1:], dtype=I32)
        low_zeros = zeros_before.take(low)
        high_zeros = zeros_before.take(high)
        zeros = high_zeros - low_zeros
        is_one = wanted >= zeros
        wanted -= zeros * is_one
        # Arithmetic, since `where` is slow when it cannot foresee the choice.
        low = low_zeros + (low + zeros_before[-1] - 2 * low_zeros) * is_one
        high = high_zeros + (high + zeros_before[-1] - 2 * high_zeros) * is_one
        sequence = np.concatenate([sequence.compress(is_zero), sequence.compress(~is_zero)])
    return np.asarray(np.take_along_axis(keys, by_rank, axis=1).ravel().take(first + sequence.take(low)))
