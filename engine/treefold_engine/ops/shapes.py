"""Trends, skew and kurtosis, from sums of powers about an element. A large mean then costs no digits."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import TypeAlias

from treefold_engine.dtypes import DType
from treefold_engine.expr.floats import ONE, ZERO, words
from treefold_engine.expr.functions import sqrt, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.ops.logic import holds_anywhere
from treefold_engine.ops.registry import REAL, float_for, op, result_dtype
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call, choose

Powers: TypeAlias = tuple[int, ...]
"""Of each value, in a product."""
Sums: TypeAlias = dict[Powers, Expr]

_LINE = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 2)]
_FOURTH = [(power,) for power in range(5)]


@op("slope", kinds=REAL, parameters=("dtype", "per"), labels="measured", weights=True)
def slope(call: Call) -> Expr:
    """The slope of the least-squares line against the reduced dimension's labels, or of y against x."""
    return cast(_line(call)[0], _dtype(call))


@op("intercept", kinds=REAL, parameters=("dtype", "per"), labels="measured", weights=True, unit_power=1)
def intercept(call: Call) -> Expr:
    """The least-squares line's value at 0, which for dates is the start of 1970."""
    return cast(_line(call)[1], _dtype(call))


@op("skew", kinds=REAL, parameters=("dtype",), weights=True)
def skew(call: Call) -> Expr:
    """The skewness, with no correction for bias."""
    second, third, _ = _central_moments(call)
    return cast(where(second > 0, third / second / sqrt(second), math.nan), _dtype(call))


@op("kurtosis", kinds=REAL, parameters=("dtype",), weights=True)
def kurtosis(call: Call) -> Expr:
    """The excess kurtosis, with no correction for bias."""
    second, _, fourth = _central_moments(call)
    return cast(where(second > 0, fourth / second / second - 3, math.nan), _dtype(call))


def _dtype(call: Call) -> DType:
    return result_dtype(call.spec, float_for(call.x.dtype), call.field)


def _line(call: Call) -> tuple[Expr, Expr]:
    (y, x), sums = _about_the_mean(call, call.operands, _LINE)
    rise = where(sums[0, 2] > 0, sums[1, 1] / sums[0, 2], math.nan)
    return rise, y - rise * x


def _central_moments(call: Call) -> list[Expr]:
    _, sums = _about_the_mean(call, [call.x], _FOURTH)
    return [sums[(power,)] / sums[(0,)] for power in (2, 3, 4)]


def _about_the_mean(call: Call, values: Sequence[Expr], powers: Sequence[Powers]) -> tuple[list[Expr], Sums]:
    """The means, and weighted sums of products of deviations. `powers` ascend from those of the weight."""
    count = len(values)
    weight = ONE if call.weight is None else call.weight
    if call.weight is not None:
        negative = holds_anywhere(call, weight < 0)
        call.fail_if(negative, "invalid_request", f"The weights of {call.name!r} cannot be negative.")

    def products(origins: Sequence[Expr]) -> list[Expr]:
        gaps = [
            reduce(add, low, high - at) for (high, *low), at in zip(map(words, values), origins, strict=True)
        ]
        return [_product(weight, gaps, each) for each in powers]

    def step(a: State) -> State:
        origins = choose(a[count] == 0, own, a[:count])
        return (*origins, *map(add, a[count:], products(origins)))

    def merge(a: State, b: State) -> State:
        origins = choose(a[count] >= b[count], a[:count], b[:count])
        sides = (
            _moved(
                dict(zip(powers, side[count:], strict=True)),
                [p - q for p, q in zip(side, origins, strict=False)],
            )
            for side in (a, b)
        )
        return (*origins, *map(add, *(side.values() for side in sides)))

    own = [words(value)[0] for value in values]
    state = call.fold(Accumulator((ZERO,) * (count + len(powers)), (*own, *products(own)), merge, step))
    origins, sums = state[:count], dict(zip(powers, state[count:], strict=True))
    offsets = [first / state[count] for first in state[count + 1 : 2 * count + 1]]
    return list(map(add, origins, offsets)), _moved(sums, [-offset for offset in offsets])


def _product(first: Expr, factors: Sequence[Expr], powers: Powers) -> Expr:
    repeated = [factor for factor, power in zip(factors, powers, strict=True) for _ in range(power)]
    return reduce(mul, repeated, first)


def _moved(sums: Sums, moves: Sequence[Expr]) -> Sums:
    """The same sums with `moves` added to every deviation, by the binomial theorem."""

    def moved(powers: Powers) -> Expr:
        terms = []
        for lower in itertools.product(*(range(power + 1) for power in powers)):
            ways = math.prod(map(math.comb, powers, lower))
            terms.append(_product(sums[lower], moves, tuple(map(int.__sub__, powers, lower))) * ways)
        return reduce(add, terms)

    return {powers: moved(powers) for powers in sums}
