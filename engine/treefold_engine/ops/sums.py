"""Sums and means, correctly rounded."""

import math

from treefold_engine.dtypes import F64, I64, U64, DType, kind, real_part
from treefold_engine.expr.balls import TINY
from treefold_engine.expr.functions import (
    FALSE,
    TRUE,
    bitcast,
    from_parts,
    isfinite,
    not_a_value,
    parts,
    sign,
    usually,
    where,
)
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.batches import subtotal
from treefold_engine.ops.ratios import nearest_ratio, words_for
from treefold_engine.ops.registry import ANY, float_for, op, result_dtype
from treefold_engine.ops.tallies import exact_tally
from treefold_engine.ops.totals import (
    as_two_floats,
    finite_or,
    integer_total,
    is_narrow,
    product_total,
    rounded,
    weight_of,
)
from treefold_engine.reducers.reducer import PLAIN_RATIO, Tally
from treefold_engine.reducers.tracing import Call, plain_sum


def widened(dtype: DType) -> DType:
    """NumPy's dtype for a sum or product."""
    return {"b": I64, "i": I64, "u": U64}.get(dtype.kind, dtype)


def fail_on_overflow(call: Call, fits: Expr, dtype: DType) -> None:
    detail = f"The true value of {call.name!r} does not fit {dtype}. Give the op 'dtype': 'float64'."
    call.fail_if(~fits, "overflow", detail)


@op("sum", parameters=("dtype",), weights=True, unit_power=1, cell_method="sum", identity=0)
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


@op(
    "mean",
    kinds=ANY,
    parameters=("dtype",),
    weights=True,
    unit_power=1,
    gives_values=True,
    cell_method="mean",
)
def mean(call: Call) -> Expr:
    """The mean, correctly rounded."""
    if call.x.dtype.kind in "mM":
        return _mean_date(call, result_dtype(call.spec, call.x.dtype, call.field))
    return _as_float(call, result_dtype(call.spec, float_for(call.x.dtype), call.field), average=True)


def _as_float(call: Call, dtype: DType, average: bool) -> Expr:
    real = real_part(dtype)
    return from_parts([_part(call, x, k, real, average) for k, x in enumerate(parts(call.x))], dtype)


def _part(call: Call, x: Expr, part: int, dtype: DType, average: bool) -> Expr:
    weight = weight_of(call)
    if weight and average:
        return _weighted_mean(call, x, weight, part, dtype)
    n = cast(call.n, F64) if average else None
    if x.dtype.kind in "biu" and not weight:
        return rounded(*as_two_floats(*integer_total(call, x)), n, dtype)

    if call.program.hasty and is_narrow(x.dtype) and not weight:
        (hasty,), is_exact = subtotal(call.fold, [x])
        call.doubt_if(usually(is_exact, FALSE, ~is_exact & isfinite(hasty)), part, tuple)
        # A quotient by so small a count is never rounded onto a narrower float's tie.
        return cast(hasty if n is None else hasty / n, dtype)

    total = product_total(call, [x, *weight])
    (high, low), radius = total.ball.words, total.ball.radius
    is_tiny = (abs(high) < TINY) & (high != 0) if average else FALSE

    # Wide enough to survive its own rounding errors, and being added to `low`.
    bound = where(radius == 0, 0, 2 * radius + abs(low) * 2.0**-51)
    below, above = (rounded(high, low + side * bound, n, dtype) for side in (-1, 1))
    unsure = (below != above) | ((below == 0) & (bound != 0)) | ~isfinite(high) | is_tiny
    if average:
        unsure &= call.n > 0

    # Windows and scans finish at every element, and mostly with an exact total.
    if is_narrow(x.dtype) and not weight:
        # A quotient by fewer than 2**28 cannot round onto a float32 tie, so rounding it twice is safe.
        is_easy = (radius == 0) & (low == 0) & (TRUE if n is None else n < 2.0**28)
        easy = cast(high if n is None else high / n, dtype)
    else:
        is_easy = (radius == 0) & isfinite(high) & ~is_tiny
        easy = rounded(high, low, n, dtype)
    is_easy |= ~isfinite(total.special)
    call.doubt_if(
        usually(is_easy, FALSE, unsure),
        part,
        lambda: (exact_tally(call, x, *weight), Tally((call.n if average else const(1, I64),))),
    )
    return finite_or(total.special, usually(is_easy, easy, above))


def _weighted_mean(call: Call, x: Expr, weight: tuple[Expr, ...], part: int, dtype: DType) -> Expr:
    sums = [(x, *weight), weight]
    top, bottom = (product_total(call, factors, words_for(call, dtype)) for factors in sums)
    is_special = ~isfinite(top.special)
    value = nearest_ratio(call, sums, PLAIN_RATIO, dtype, part=part, known=is_special)
    divisor = finite_or(bottom.special, sign(bottom.ball.head))
    return where(is_special, cast(where(divisor == 0, math.nan, top.special / divisor), dtype), value)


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
