"""The Euclidean norm and log-sum-exp: sums whose terms would overflow if taken as they come."""

import math
from functools import reduce
from operator import add

from treefold_engine.dtypes import F64, real_part
from treefold_engine.expr.floats import ZERO
from treefold_engine.expr.functions import exp, isfinite, log1p, maximum, parts, where
from treefold_engine.expr.nodes import Expr, cast, const
from treefold_engine.ops.ratios import nearest_ratio, words_for
from treefold_engine.ops.registry import REAL, float_for, op, result_dtype
from treefold_engine.ops.totals import finite_or, product_total
from treefold_engine.reducers.reducer import RatioFormula, State
from treefold_engine.reducers.tracing import Accumulator, Call


@op("norm", parameters=("dtype",), unit_power=1)
def norm(call: Call) -> Expr:
    """The Euclidean norm, correctly rounded."""
    dtype = result_dtype(call.spec, real_part(float_for(call.x.dtype)), call.field)
    sums = [(part, part) for part in parts(call.x)]
    special = reduce(add, (product_total(call, factors, words_for(call, dtype)).special for factors in sums))
    formula = RatioFormula(lambda *squares: (reduce(add, squares), 1.0), is_root=True)
    return finite_or(special, nearest_ratio(call, sums, formula, dtype, known=~isfinite(special)))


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
