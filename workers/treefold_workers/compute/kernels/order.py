"""Order statistics: by sorting keys in memory, or by counting them digit by digit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import F64, I64, U64, Array, DType
from treefold_engine.errors import invalid
from treefold_engine.expr.functions import isnan, where
from treefold_engine.expr.nodes import Expr, Limit, cast, const, substitute, var
from treefold_engine.ops.quantiles import from_key, interpolate, key_dtype, position, to_key
from treefold_engine.ops.ranks import BESIDE, COUNT, MEMBER, PLACE, MeanOver, Pick
from treefold_engine.reducers.reducer import VALID, WEIGHT, Reducer, State, fields, operand
from treefold_engine.reducers.tracing import Program, Trace, plain_sum
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels.fold import group_slot

UNDECIDED = var("undecided", U64)
"""How many bits lie below the digit that is being counted."""


def _counter(*terms: Expr) -> Reducer:
    trace = Trace(Program((), (), ()))
    trace.fold(plain_sum(*(cast(term, I64) for term in terms)))
    return trace.reducer()


@lru_cache
def census(dtype: DType) -> Reducer:
    """Counts the elements that are not left out, and the NaNs among them."""
    return _counter(const(1, I64), isnan(operand(0, dtype)))


@lru_cache
def sort_key(dtype: DType) -> Expr:
    """Elements that are left out sort last. One that ties with them has the same key: no harm."""
    return where(VALID, to_key(operand(0, dtype)), Limit.HIGHEST)


@lru_cache
def digit_counter(dtype: DType, bits: int, keys: int, is_weighted: bool) -> tuple[State, State, Expr]:
    """A histogram's state, step and slot. Each bin holds the prefix that it counts: groups' differ."""
    known = cast(to_key(operand(0, dtype)), U64) >> UNDECIDED
    digit = cast(known, I64) & (2**bits - 1)
    count, prefix = state = fields("a", (F64 if is_weighted else I64, U64))
    # No other weight can make up for a negative one.
    share = where(WEIGHT < 0, -math.inf, WEIGHT) if is_weighted else const(1, I64)
    step = count + where(VALID & (known >> bits == prefix), share, 0), prefix
    return state, step, (group_slot(keys) << bits) + digit if keys else digit


def neighbours(count: Array, picks: Sequence[Pick]) -> tuple[Array, Array]:
    """The ranks below each pick and then those above, on a new first axis; and how far between them it is."""
    if count.size > 4 * (most := int(count.max(initial=0)) + 1):
        ranks, fractions = neighbours(np.arange(most), picks)
        return ranks.take(count, axis=1), fractions.take(count, axis=1)
    last = np.maximum(count - 1, 0)
    places = np.array([position(pick, count) for pick in picks])
    places = places.reshape(len(picks), *count.shape).clip(0, last)
    below = np.minimum(places.astype(I64), last)
    return np.concatenate([below, np.minimum(below + 1, last)]), places - below


def refuse_negative(weights: Array) -> None:
    if (weights < 0).any():
        raise invalid("A quantile needs weights that are not negative.", "weights")


def falls_short(shares: Array, q: float) -> Array:
    """A weighted quantile is the first element by which its share of the weight has been reached."""
    return np.asarray((shares < q) | (shares == 0))


def interpolated(device: Device, keys: Array, fraction: Array, dtype: DType, result: DType) -> Array:
    """The values between the two halves of `keys`."""
    low, high = np.split(keys.astype(key_dtype(dtype), copy=False), 2)
    target = device.allocate([result], fraction.shape)
    device.launch(
        _interpolation(dtype, result),
        fraction.shape,
        [device.upload(low, high), device.upload(fraction), target],
    )
    return device.download(target, fraction.shape)[0]


@lru_cache
def _interpolation(dtype: DType, result: DType) -> Loop:
    low = var("low", key_dtype(dtype))
    high = var("high", key_dtype(dtype))
    fraction = var("fraction", F64)
    return Loop(
        ((low, high), (fraction,)),
        emit=(interpolate(from_key(low, dtype), from_key(high, dtype), fraction, result),),
    )


def mean_over(cpu: Device, mean: MeanOver, keys: Array, dtype: DType, counts: Array, beside: Array) -> Array:
    """For each row of sorted keys."""
    means = cpu.allocate([F64], (len(keys), 1))
    inputs = keys, np.arange(keys.shape[1])[None], counts.astype(I64)[:, None], beside.astype(F64)[:, None]
    cpu.launch(_mean_over(mean, dtype), keys.shape, [*map(cpu.upload, inputs), means], [1])
    return np.asarray(cpu.download(means, (len(keys), 1))[0][:, 0] / counts)


@lru_cache
def _mean_over(mean: MeanOver, dtype: DType) -> Loop:
    key, total = var("key", key_dtype(dtype)), var("a0", F64)
    (term,) = substitute([mean.term()], {MEMBER: cast(from_key(key, dtype), F64)})
    inputs = (key,), (PLACE,), (COUNT,), (BESIDE,)
    return Loop(inputs, (), (total,), (total + term,), start=(const(-0.0, F64),), emit=(total,))


class Search(NamedTuple):
    """Where the counting passes stand, for each wanted rank (the first axis) of each cell."""

    valid: Array
    nans: Array
    prefixes: Array
    """The keys' decided digits."""
    ranks: Array
    """Among the elements that have that prefix. With weights, the weight of those below them."""
    undecided: int
    """How many bits."""
    weight: Array | None = None
    """Of each cell in all."""
    qs: Sequence[float] = ()
    """Of each rank, with weights."""

    def distinct(self) -> list[int]:
        """For each rank, the first that has the same prefixes everywhere, and so the same histograms."""
        seen: dict[bytes, int] = {}
        return [seen.setdefault(prefix.tobytes(), number) for number, prefix in enumerate(self.prefixes)]

    def narrowed(self, histograms: dict[int, Array], bits: int) -> Search:
        """Histograms have the digit last."""
        prefixes = self.prefixes << np.uint64(bits)
        ranks = self.ranks.copy()
        for number, shared in enumerate(self.distinct()):
            counts = histograms[shared]
            if self.weight is not None:
                digits, ranks[number] = self._by_weight(number, counts, self.weight)
                prefixes[number] += digits.astype(U64)
                continue
            passed = np.cumsum(counts, axis=-1) <= ranks[number][..., None]
            prefixes[number] += np.minimum(passed.sum(axis=-1), 2**bits - 1).astype(U64)
            ranks[number] -= counts.sum(axis=-1, where=passed)
        return self._replace(prefixes=prefixes, ranks=ranks, undecided=self.undecided - bits)

    def _by_weight(self, number: int, weights: Array, total: Array) -> tuple[Array, Array]:
        """The next digits, and the weight below them."""
        reached = np.cumsum(np.concatenate([self.ranks[number][..., None], weights], axis=-1), axis=-1)
        passed = falls_short(reached[..., 1:] / total[..., None], self.qs[number]).sum(axis=-1)
        # Rounding may leave even the last element short of its share.
        last = weights.shape[-1] - 1 - (weights[..., ::-1] > 0).argmax(axis=-1)
        digits = np.minimum(passed, last)
        return digits, np.take_along_axis(reached, digits[..., None], axis=-1)[..., 0]
