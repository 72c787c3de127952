"""Variances and covariances that hold however large the mean is against the spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TypeAlias

import numpy as np

from treefold_engine.dtypes import F32, F64, DType, real_part
from treefold_engine.expr.floats import ONE, ZERO, clamp, two_sum, words
from treefold_engine.expr.functions import FALSE, isfinite, minimum, parts, sqrt, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.ops.registry import REAL, float_for, op, result_dtype
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call, choose

Pairs: TypeAlias = Sequence[tuple[int, int]]


@op("var", parameters=("dtype", "ddof"), weights=True, unit_power=2)
def var(call: Call) -> Expr:
    """The variance."""
    dtype = _spread_dtype(call)
    return cast(_variance(call, dtype), dtype)


@op("std", parameters=("dtype", "ddof"), weights=True, unit_power=1)
def std(call: Call) -> Expr:
    """The standard deviation."""
    dtype = _spread_dtype(call)
    return cast(sqrt(_variance(call, dtype)), dtype)


@op("cov", kinds=REAL, parameters=("dtype", "ddof"), operands=2)
def cov(call: Call) -> Expr:
    """The covariance of two sources."""
    dtype = _spread_dtype(call)
    n, (both,) = _moments(call, call.operands, [(0, 1)], dtype)
    return cast(_per_degree_of_freedom(call, both, n, default_ddof=1), dtype)


@op("corr", kinds=REAL, parameters=("dtype", "ddof"), operands=2)
def corr(call: Call) -> Expr:
    """Pearson's correlation of two sources."""
    dtype = _spread_dtype(call)
    n, (both, first, second) = _moments(call, call.operands, [(0, 1), (0, 0), (1, 1)], dtype)
    scale = sqrt(first) * sqrt(second)
    is_defined = (n > _ddof(call, default=1)) & (minimum(first, second) > 2.0**-1000) & isfinite(scale)
    return cast(where(is_defined, clamp(both / scale, -1, 1), math.nan), dtype)


def _spread_dtype(call: Call) -> DType:
    floats = {real_part(float_for(x.dtype)) for x in call.operands}
    return result_dtype(call.spec, floats.pop() if len(floats) == 1 else _widest(floats), call.field)


def _widest(floats: set[DType]) -> DType:
    return F64 if F64 in floats else F32


def _ddof(call: Call, default: float) -> float:
    return default if call.spec.ddof is None else call.spec.ddof


def _per_degree_of_freedom(call: Call, total: Expr, n: Expr, default_ddof: float) -> Expr:
    freedom = n - _ddof(call, default_ddof)
    return where(freedom > 0, total / freedom, math.nan)


def _variance(call: Call, dtype: DType) -> Expr:
    if call.weight is not None:
        (negative,) = call.fold(Accumulator((FALSE,), (call.weight < 0,), lambda a, b: [a[0] | b[0]]))
        call.fail_if(negative, "invalid_request", "A variance needs weights that are not negative.")
    values = parts(call.x)
    n, squares = _moments(call, values, [(k, k) for k in range(len(values))], dtype)
    return _per_degree_of_freedom(call, reduce(add, squares), n, default_ddof=0)


def _moments(call: Call, values: Sequence[Expr], pairs: Pairs, dtype: DType) -> tuple[Expr, list[Expr]]:
    """The total weight, and for each pair of values the sum of the products of their deviations."""
    moments = _Moments(
        len(values), pairs, 1 if call.weight is None else 2, 2 if real_part(dtype) == F64 else 1
    )
    means = [(*words(value), ZERO)[:2] for value in values]
    # Zero, unless a value is not finite.
    squares = [(means[i][0] * 0 * means[j][0], ZERO) for i, j in pairs]
    lift = moments.join((ONE if call.weight is None else call.weight, ZERO), means, squares)
    is_plain = moments.weight_words == moments.sum_words == 1 and all(low is ZERO for _, low in means)
    step = (lambda a: moments.shifted_step(a, [high for high, _ in means])) if is_plain else None
    n, _, sums = moments.split(call.fold(Accumulator((ZERO,) * len(lift), lift, moments.merge, step)))
    return reduce(add, n), [where(isfinite(total[0]), reduce(add, total), total[0]) for total in sums]


def _add(a: State, b: State, extra: Expr = ZERO) -> State:
    """Add numbers of one or two words, and a little more."""
    addend = b[0] if extra is ZERO else b[0] + extra
    if len(a) == 1:
        return (a[0] + addend,)
    high, error = two_sum(a[0], addend)
    return high, a[1] + (error if b[1] is ZERO else b[1] + error)


@dataclass(frozen=True)
class _Moments:
    """A state: the weight, each value's mean in two words, and each pair's sum of products."""

    values: int
    pairs: Pairs
    weight_words: int
    sum_words: int

    def join(self, weight: State, means: Sequence[State], sums: Sequence[State]) -> State:
        flat = (word for each in (*means, *(total[: self.sum_words] for total in sums)) for word in each)
        return (*weight[: self.weight_words], *flat)

    def split(self, state: State) -> tuple[State, list[State], list[State]]:
        sizes = [self.weight_words, *[2] * self.values, *[self.sum_words] * len(self.pairs)]
        weight, *rest = (state[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True))
        return weight, rest[: self.values], rest[self.values :]

    def merge(self, a: State, b: State) -> State:
        """Chan's update, moving the heavier side's mean, so that the move is the small quantity."""
        (a_weight, a_means, a_sums), (b_weight, b_means, b_sums) = self.split(a), self.split(b)
        weight = _add(a_weight, b_weight)
        a_n, b_n, n = (reduce(add, each) for each in (a_weight, b_weight, weight))
        a_heavier = a_n >= b_n
        heavy, light = choose(a_heavier, (a_n, b_n), (b_n, a_n))
        share = where(n == 0, 0, light / n)
        gaps = [(q[0] - p[0]) + (q[1] - p[1]) for p, q in zip(a_means, b_means, strict=True)]
        means = []
        for p, q, gap in zip(a_means, b_means, gaps, strict=True):
            high, low = choose(a_heavier, p, q)
            high, error = two_sum(high, where(a_heavier, gap, -gap) * share)
            means.append((high, low + error))
        sums = [
            _add(p, q, extra=gaps[i] * share * gaps[j] * heavy)
            for p, q, (i, j) in zip(a_sums, b_sums, self.pairs, strict=True)
        ]
        return self.join(weight, means, sums)

    def shifted_step(self, state: State, values: list[Expr]) -> State:
        """Welford's update about the first value. Float64 has digits to spare for a float32 result."""
        (n,), means, sums = self.split(state)
        shifts = [where(n == 0, x, high) for x, (high, _) in zip(values, means, strict=True)]
        gaps = [(x - shift) - low for x, shift, (_, low) in zip(values, shifts, means, strict=True)]
        moves = [gap / (n + 1) for gap in gaps]
        means = [(shift, low + move) for shift, (_, low), move in zip(shifts, means, moves, strict=True)]
        sums = [(q + gaps[i] * (gaps[j] - moves[j]),) for (q,), (i, j) in zip(sums, self.pairs, strict=True)]
        return self.join((n + 1,), means, sums)
