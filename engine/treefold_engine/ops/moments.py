"""Variances and covariances, correctly rounded however large the mean is against the spread."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, and_
from typing import Any

from treefold_engine.dtypes import F32, F64, DType, real_part
from treefold_engine.expr.floats import clamp
from treefold_engine.expr.functions import FALSE, isfinite, minimum, parts, sqrt, where
from treefold_engine.expr.nodes import Expr, Limit, cast, const
from treefold_engine.ops.chan import comoments
from treefold_engine.ops.logic import holds_anywhere
from treefold_engine.ops.ratios import nearest_ratio, words_for
from treefold_engine.ops.registry import REAL, float_for, op, result_dtype
from treefold_engine.ops.totals import is_narrow, product_total, weight_of
from treefold_engine.reducers.reducer import RatioFormula, State
from treefold_engine.reducers.tracing import Accumulator, Call


@op("var", parameters=("dtype", "ddof"), weights=True, unit_power=2, cell_method="variance")
def var(call: Call) -> Expr:
    """The variance, correctly rounded."""
    return _covariance(call, [(x, x) for x in parts(call.x)], _ddof(call, default=0))


@op("std", parameters=("dtype", "ddof"), weights=True, unit_power=1, cell_method="standard_deviation")
def std(call: Call) -> Expr:
    """The standard deviation, correctly rounded."""
    return _covariance(call, [(x, x) for x in parts(call.x)], _ddof(call, default=0), is_root=True)


@op("cov", kinds=REAL, parameters=("dtype", "ddof"), operands=2)
def cov(call: Call) -> Expr:
    """The covariance of two sources, correctly rounded."""
    x, y = call.operands
    return _covariance(call, [(x, y)], _ddof(call, default=1))


@op("corr", kinds=REAL, parameters=("dtype", "ddof"), operands=2)
def corr(call: Call) -> Expr:
    """Pearson's correlation of two sources."""
    dtype = _spread_dtype(call)
    x, y = call.operands
    ddof = _ddof(call, default=1)
    # Exact products of wide values made whole jobs 1.5 times as slow.
    if call.program.windowed or not all(is_narrow(each.dtype) for each in call.operands):
        n, (both, first, second) = comoments(call, call.operands, [(0, 1), (0, 0), (1, 1)], dtype)
        scale = sqrt(first) * sqrt(second)
        is_defined = (n > ddof) & (minimum(first, second) > 2.0**-1000) & isfinite(scale)
        return cast(where(is_defined, clamp(both / scale, -1, 1), math.nan), dtype)

    def ratio(n: Any, xs: Any, ys: Any, xy: Any, xx: Any, yy: Any) -> tuple[Any, Any]:
        both = n * xy - xs * ys
        return both * abs(both), (n * xx - xs * xs) * (n * yy - ys * ys)

    words = words_for(call, dtype)
    is_undefined = ~_are_finite(call, [(x,), (y,)], words) | (call.n <= ddof)
    sums = [(), (x,), (y,), (x, y), (x, x), (y, y)]
    value = nearest_ratio(call, sums, RatioFormula(ratio, is_root=True), dtype, known=is_undefined)
    return where(is_undefined, math.nan, value)


def _covariance(call: Call, pairs: Sequence[tuple[Expr, Expr]], ddof: float, is_root: bool = False) -> Expr:
    """Summed over the pairs, of which a complex variance has two."""
    dtype, weight = _spread_dtype(call), weight_of(call)
    if weight:
        negative = holds_anywhere(call, weight[0] < 0)
        call.fail_if(negative, "invalid_request", "A variance needs weights that are not negative.")
    # Exact products of wide weights made whole jobs 1.6 times as slow.
    are_narrow = all(is_narrow(each.dtype) for each in (*weight, *pairs[0]))
    if call.program.windowed or (weight and not are_narrow):
        return _nearly(call, pairs, ddof, is_root)

    def ratio(n: Any, *totals: Any) -> tuple[Any, Any]:
        triples = zip(totals[::3], totals[1::3], totals[2::3], strict=True)
        return reduce(add, (n * xy - xs * ys for xs, ys, xy in triples)), n * (n - ddof)

    words = words_for(call, dtype)
    sums = [weight, *((*factors, *weight) for x, y in pairs for factors in ((x,), (y,), (x, y)))]
    is_special = ~_are_finite(call, [*sums[1::3], *sums[2::3]], words)
    is_level = FALSE
    if weight:
        # Weighted totals are seldom exact, so they cannot tell a variance of zero from a small one.
        freedom = product_total(call, weight, words).ball - ddof
        is_level = freedom.has_sure_sign & (freedom.head > 0)
        is_level = reduce(and_, (_is_constant(call, x, weight[0]) for x, _ in pairs), is_level)
    formula = RatioFormula(ratio, is_root, needs_positive_bottom=True)
    value = nearest_ratio(call, sums, formula, dtype, known=is_special | is_level)
    return where(is_special, math.nan, where(is_level, 0, value))


def _nearly(call: Call, pairs: Sequence[tuple[Expr, Expr]], ddof: float, is_root: bool) -> Expr:
    dtype = _spread_dtype(call)
    places = {x: place for place, x in enumerate(dict.fromkeys(x for pair in pairs for x in pair))}
    n, sums = comoments(call, list(places), [(places[x], places[y]) for x, y in pairs], dtype)
    value = where(n > ddof, reduce(add, sums) / (n - ddof), math.nan)
    return cast(sqrt(value) if is_root else value, dtype)


def _are_finite(call: Call, sums: Sequence[Sequence[Expr]], words: int) -> Expr:
    return reduce(and_, (isfinite(product_total(call, factors, words).special) for factors in sums))


def _is_constant(call: Call, x: Expr, weight: Expr) -> Expr:
    def merge(a: State, b: State) -> State:
        return where(a[0] < b[0], a[0], b[0]), where(a[1] > b[1], a[1], b[1])

    identity = (const(Limit.HIGHEST, x.dtype), const(Limit.LOWEST, x.dtype))
    least, most = call.fold(
        Accumulator(identity, tuple(where(weight == 0, end, x) for end in identity), merge)
    )
    return least == most


def _spread_dtype(call: Call) -> DType:
    floats = {real_part(float_for(x.dtype)) for x in call.operands}
    return result_dtype(call.spec, floats.pop() if len(floats) == 1 else _widest(floats), call.field)


def _widest(floats: set[DType]) -> DType:
    return F64 if F64 in floats else F32


def _ddof(call: Call, default: float) -> float:
    return float(default if call.spec.ddof is None else call.spec.ddof)
