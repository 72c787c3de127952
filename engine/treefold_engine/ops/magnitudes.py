"""The Euclidean norm and log-sum-exp: sums whose terms would overflow if taken as they come."""

import math
from functools import reduce
from operator import add

from treefold_engine.dtypes import F64, DType, real_part
from treefold_engine.expr.floats import ZERO, two_sum
from treefold_engine.expr.functions import exp, isfinite, log1p, maximum, parts, sqrt, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.ratios import nearest_ratio, words_for
from treefold_engine.ops.registry import REAL, float_for, op, result_dtype
from treefold_engine.ops.totals import finite_or, product_total
from treefold_engine.reducers.reducer import Formula, State
from treefold_engine.reducers.tracing import Accumulator, Call, plain_sum


@op("norm", parameters=("dtype",), unit_power=1)
def norm(call: Call) -> Expr:
    """The Euclidean norm, correctly rounded."""
    dtype = result_dtype(call.spec, real_part(float_for(call.x.dtype)), call.field)
    if call.program.windowed:
        return _nearly(call, dtype)
    sums = [(part, part) for part in parts(call.x)]
    special = reduce(add, (product_total(call, factors, words_for(call, dtype)).special for factors in sums))
    formula = Formula(lambda *squares: (reduce(add, squares), 1.0), is_root=True)
    return finite_or(special, nearest_ratio(call, sums, formula, dtype, known=~isfinite(special)))


def _nearly(call: Call, dtype: DType) -> Expr:
    sizes = [abs(cast(part, F64)) for part in parts(call.x)]
    if real_part(call.x.dtype) != F64:
        return cast(sqrt(_sum_of_squares(call, sizes, compensated=real_part(dtype) == F64)), dtype)

    # Blue's method: values whose squares would overflow or underflow are scaled and summed apart.
    big = [where(size > 2.0**486, size, 0) * 2.0**-538 for size in sizes]
    small = [where(size < 2.0**-511, size, 0) * 2.0**537 for size in sizes]
    middle = [where((size > 2.0**486) | (size < 2.0**-511), 0, size) for size in sizes]
    high, mid, low = (_sum_of_squares(call, each, compensated=True) for each in (big, middle, small))
    root = where(mid == 0, sqrt(low) * 2.0**-537, sqrt(mid + low * 2.0**-1074))
    return cast(where(high == 0, root, sqrt(high + mid * 2.0**-538 * 2.0**-538) * 2.0**538), dtype)


def _sum_of_squares(call: Call, values: list[Expr], compensated: bool) -> Expr:
    square = sum((value * value for value in values[1:]), values[0] * values[0])
    if not compensated:
        return call.fold(plain_sum(square))[0]

    def merge(a: State, b: State) -> State:
        high, error = two_sum(a[0], b[0])
        return high, a[1] + (error if b[1] is ZERO else b[1] + error)

    high, low = call.fold(Accumulator((ZERO, ZERO), (square, ZERO), merge))
    return where(isfinite(high), high + low, high)


@op("logsumexp", kinds=REAL, parameters=("dtype",))
def logsumexp(call: Call) -> Expr:
    """The logarithm of the sum of exponentials."""
    dtype = result_dtype(call.spec, float_for(call.x.dtype), call.field)

    def merge(a: State, b: State) -> State:
        """A state is the largest value, and the sum of `exp(x - largest)` over all the others."""
        ratio = exp(where(a[0] == b[0], 0, -abs(a[0] - b[0])))
        a_leads = a[0] >= b[0]
        return maximum(a[0], b[0]), where(a_leads, a[1], b[1]) + (1 + where(a_leads, b[1], a[1])) * ratio

    largest, others = call.fold(Accumulator((const(-math.inf, F64), ZERO), (cast(call.x, F64), ZERO), merge))
    return cast(largest + log1p(others), dtype)
