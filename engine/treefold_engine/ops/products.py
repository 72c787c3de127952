"""Products that do not overflow on the way."""

from functools import reduce
from operator import add

from treefold_engine.dtypes import F64, I64, DType, kind
from treefold_engine.expr.floats import ONE, ZERO, binary_exponent, ldexp, power_of_two
from treefold_engine.expr.functions import from_parts, maximum, minimum, parts, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.registry import op, result_dtype
from treefold_engine.ops.sums import fail_on_overflow, widened
from treefold_engine.reducers.reducer import State
from treefold_engine.reducers.tracing import Accumulator, Call


@op("prod", parameters=("dtype",), identity=1)
def prod(call: Call) -> Expr:
    """The product: exact for integers, accumulated in float64 with a separate exponent for floats."""
    dtype = result_dtype(call.spec, widened(call.x.dtype), call.field)
    return _float_product(call, dtype) if kind(dtype) in "fc" else _integer_product(call, dtype)


def _integer_product(call: Call, dtype: DType) -> Expr:
    """A wrapping product beside a rough one. Wrapping changes a value by half or more."""

    def merge(a: State, b: State) -> State:
        rough = a[1] * b[1]
        return a[0] * b[0], where(abs(rough) < 2.0**100, rough, 2.0**100)

    lift = cast(call.x, I64), cast(call.x, F64)
    wrapped, rough = call.fold(Accumulator((const(1, I64), ONE), lift, merge))
    product = cast(wrapped, dtype)
    fail_on_overflow(call, abs(rough - cast(product, F64)) <= abs(rough) * 2.0**-10, dtype)
    return product


def _float_product(call: Call, dtype: DType) -> Expr:
    """The state is an exponent of two, then the one or two parts of a factor that is kept near 1."""

    def normalised(exponent: Expr, *factor: Expr) -> State:
        shift = binary_exponent(factor[0])
        if len(factor) == 2:
            shift = maximum(shift, binary_exponent(factor[1]))
        # Zeros, infinities and NaN pass through unchanged, whatever the exponent becomes.
        shift = minimum(shift, 1022)
        return (exponent + shift, *(part * power_of_two(-shift) for part in factor))

    def times(a: State, b: State) -> State:
        return (a[0] * b[0],) if len(a) == 1 else (a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0])

    def merge(a: State, b: State) -> State:
        return normalised(a[0] + b[0], *times(a[1:], b[1:]))

    def shortcut(a: State) -> tuple[Expr, State]:
        """The factor may drift, as long as two such factors can still be multiplied."""
        factor = times(a[1:], x)
        size = reduce(add, map(abs, factor))
        return (size > 2.0**-400) & (size < 2.0**400), (a[0], *factor)

    none = const(0, I64)
    x = tuple(cast(part, F64) for part in parts(call.x))
    lift = normalised(none, *x) if parts(call.x)[0].dtype == F64 else (none, *x)
    state = call.fold(Accumulator((none, ONE, ZERO)[: len(lift)], lift, merge, shortcut=shortcut))
    exponent, *factor = normalised(*state)
    return from_parts([ldexp(part, exponent) for part in factor], dtype)
