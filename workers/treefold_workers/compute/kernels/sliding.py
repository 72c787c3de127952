"""Order statistics of windows that slide along rows, at a cost that does not grow with their size."""

import numpy as np

from treefold_engine.dtypes import I32, Array


def keys_at_ranks(keys: Array, starts: Array, size: int, ranks: Array) -> Array:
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
        low_zeros, high_zeros = zeros_before.take(low), zeros_before.take(high)
        zeros = high_zeros - low_zeros
        is_one = wanted >= zeros
        wanted -= zeros * is_one
        # Arithmetic, since `where` is slow when it cannot foresee the choice.
        low = low_zeros + (low + zeros_before[-1] - 2 * low_zeros) * is_one
        high = high_zeros + (high + zeros_before[-1] - 2 * high_zeros) * is_one
        sequence = np.concatenate([sequence.compress(is_zero), sequence.compress(~is_zero)])
    return np.asarray(np.take_along_axis(keys, by_rank, axis=1).ravel().take(first + sequence.take(low)))
