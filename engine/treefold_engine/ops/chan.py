"""Sums of products of deviations by Chan's update: within a few ulps, and cheap to merge and to finish."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TypeAlias

import numpy as np

from treefold_engine.dtypes import F64, DType, real_part
from treefold_engine.expr.floats import ONE, ZERO, two_sum, words
from treefold_engine.expr.functions import isfinite, where
from treefold_engine.expr.nodes import Expr
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call, choose

Pairs: TypeAlias = Sequence[tuple[int, int]]


def comoments(call: Call, values: Sequence[Expr], pairs: Pairs, dtype: DType) -> tuple[Expr, list[Expr]]:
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
        a_weight, a_means, a_sums = self.split(a)
        b_weight, b_means, b_sums = self.split(b)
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
