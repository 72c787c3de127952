"""Sums and means, correctly rounded."""

from treefold_engine.dtypes import F64, I64, U64, DType, kind, real_part
from treefold_engine.expr.floats import two_product, words
from treefold_engine.expr.functions import (
    bitcast,
    from_parts,
    isfinite,
    not_a_value,
    parts,
    where,
)
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.registry import ANY, float_for, op, result_dtype
from treefold_engine.ops.totals import (
    Total,
    as_two_floats,
    exact_tally,
    finite_or,
    float_total,
    integer_total,
    is_narrow,
    rounded,
)
from treefold_engine.reducers.reducer import Tally
from treefold_engine.reducers.tracing import Call, plain_sum

_TINY = 2.0**-900
"""Below this a quotient's error terms would underflow."""


def widened(dtype: DType) -> DType:
    """NumPy's dtype for a sum or product."""
    return {"b": I64, "i": I64, "u": U64}.get(dtype.kind, dtype)


def fail_on_overflow(call: Call, fits: Expr, dtype: DType) -> None:
    detail = f"The true value of {call.name!r} does not fit {dtype}. Give the op 'dtype': 'float64'."
    call.fail_if(~fits, "overflow", detail)


@op("sum", parameters=("dtype",), weights=True, unit_power=1)
def sum_(call: Call) -> Expr:
    """The sum: exact for integers, correctly rounded for floats."""
    default = widened(call.x.dtype) if call.weight is None else float_for(call.x.dtype)
    dtype = result_dtype(call.spec, default, call.field)
    if kind(dtype) in "fc":
        return _as_float(call, dtype, average=False)
    low, high = integer_total(call, call.x)
    total = cast(low, dtype)
    fail_on_overflow(call, (cast(total, U64) == low) & (high == -cast(total < 0, I64)), dtype)
    return total


@op("mean", kinds=ANY, parameters=("dtype",), weights=True, unit_power=1)
def mean(call: Call) -> Expr:
    """The mean, correctly rounded."""
    if call.x.dtype.kind in "mM":
        return _mean_date(call, result_dtype(call.spec, call.x.dtype, call.field))
    return _as_float(call, result_dtype(call.spec, float_for(call.x.dtype), call.field), average=True)


def _as_float(call: Call, dtype: DType, average: bool) -> Expr:
    real = real_part(dtype)
    return from_parts([_part(call, x, k, real, average) for k, x in enumerate(parts(call.x))], dtype)


def _part(call: Call, x: Expr, part: int, dtype: DType, average: bool) -> Expr:
    if call.weight is not None:
        return _weighted(call, x, call.weight, part, dtype, average)
    n = cast(call.n, F64) if average else None
    if x.dtype.kind in "biu":
        return rounded(*as_two_floats(*integer_total(call, x)), n, dtype)
    if call.program.windowed:
        (plain,) = call.fold(plain_sum(cast(x, F64)))
        return cast(plain if n is None else plain / n, dtype)

    total = float_total(call, [x])
    below, above = (rounded(total.high, total.low + side * total.bound, n, dtype) for side in (-1, 1))
    unsure = (below != above) | ((below == 0) & (total.bound != 0)) | ~isfinite(total.high)
    if average:
        unsure = (unsure | _is_tiny(total)) & (call.n > 0)
    call.doubt_if(
        unsure & isfinite(total.special),
        part,
        lambda: (exact_tally(call, x), Tally((call.n if average else const(1, I64),))),
    )
    return finite_or(total.special, above)


def _is_tiny(total: Total) -> Expr:
    return (abs(total.high) < _TINY) & (total.high != 0)


def _weighted(call: Call, x: Expr, weight: Expr, part: int, dtype: DType, average: bool) -> Expr:
    assert call.program.weights is not None
    wide, *_ = every_word = words(x)
    is_finite, product = isfinite(wide) & isfinite(weight), wide * weight
    if is_narrow(x.dtype) and is_narrow(call.program.weights):
        top = float_total(call, [product])
        special, unsure = top.special, _is_rough(top)
    else:
        # These products may overflow or lose bits to underflow, which the exact totals do not.
        top = float_total(call, [half for word in every_word for half in two_product(word, weight)])
        underflows = (abs(product) < _TINY) & (wide != 0) & (weight != 0)
        special, lossy = call.fold(plain_sum(where(is_finite, 0, product), underflows))
        unsure = _is_rough(top) | (lossy & (abs(top.high) < _TINY))

    bottom = float_total(call, [weight]) if average else None
    call.doubt_if(
        (unsure if bottom is None else unsure | _is_rough(bottom)) & isfinite(special),
        part,
        lambda: (
            exact_tally(call, x, weight),
            exact_tally(call, weight) if average else Tally((const(1, I64),)),
        ),
    )
    if bottom is None:
        return finite_or(special, rounded(top.high, top.low, None, dtype))
    total_weight = finite_or(bottom.special, bottom.high)
    return cast(
        where(total_weight == 0, not_a_value(F64), finite_or(special, top.high) / total_weight), dtype
    )


def _is_rough(total: Total) -> Expr:
    return ~(total.bound <= abs(total.high) * 2.0**-50) | ~isfinite(total.high)


def _mean_date(call: Call, dtype: DType) -> Expr:
    """The nearest tick, ties to even: estimate in float64, then correct with the exact remainder."""
    low, high = integer_total(call, bitcast(call.x, I64))
    (unknown,) = call.fold(plain_sum(cast(call.x != call.x, call.count_dtype)))
    n = call.n
    estimate = cast(as_two_floats(low, high)[0] / cast(n, F64), I64)
    rest = cast(low, I64) - estimate * n
    ticks, rest = estimate + rest // n, rest % n
    ticks += cast(2 * rest + (ticks & 1) > n, I64)
    return where((n == 0) | (unknown > 0), not_a_value(dtype), bitcast(ticks, dtype))
