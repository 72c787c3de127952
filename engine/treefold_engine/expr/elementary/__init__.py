"""Elementary functions, spelled out in plain arithmetic.

LLVM's own are scalar calls on a CPU and missing on a GPU. These use only operations that round alike
everywhere, and not `fma`, which baseline x86-64 lacks. The compiler and the interpreter both run them, so
they agree to the bit. All work in float64; for a narrower result they take fewer terms.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

from treefold_engine.dtypes import F64, DType
from treefold_engine.expr.elementary import angles, circular, exponentials, powers
from treefold_engine.expr.nodes import Expr, cast, node, substitute, var, walk

_REAL: dict[str, Callable[..., Expr]] = {
    "exp": exponentials.exp,
    "log": exponentials.log,
    "log1p": exponentials.log1p,
    "log10": exponentials.log10,
    "power": powers.real_power,
    "hypot": powers.hypot,
    "sin": circular.sin,
    "cos": circular.cos,
    "tan": circular.tan,
    "arcsin": angles.arcsin,
    "arccos": angles.arccos,
    "arctan": angles.arctan,
    "arctan2": angles.arctan2,
    "deg2rad": lambda x, is_wide: x * (math.pi / 180),
    "rad2deg": lambda x, is_wide: x * (180 / math.pi),
}
"""Each takes float64 arguments, and `is_wide`: whether the result is wanted in float64."""

NAMES = frozenset({*_REAL, "whole_power"})


def spelled_out(roots: Iterable[Expr]) -> tuple[Expr, ...]:
    """The same values, with no elementary function left."""
    roots = tuple(roots)
    graph = walk(roots)
    if not any(each.op in NAMES for each in graph):
        return roots
    new: dict[Expr, Expr] = {}
    for old in graph:
        args = tuple(new[arg] for arg in old.args)
        if old.op == "whole_power":
            new[old] = powers.whole_power(args[0], int(args[1].value))
        elif old.op in NAMES:
            parameters, formula = _formula(old.op, old.dtype, len(args))
            (new[old],) = substitute([formula], dict(zip(parameters, args, strict=True)))
        else:
            new[old] = node(old.op, old.dtype, args) if args else old
    return tuple(new[root] for root in roots)


@lru_cache
def _formula(name: str, dtype: DType, count: int) -> tuple[tuple[Expr, ...], Expr]:
    parameters = tuple(var(f"parameter{number}", dtype) for number in range(count))
    if dtype.kind in "iu":
        return parameters, powers.integer_power(*parameters)
    widened = (cast(each, F64) for each in parameters)
    return parameters, cast(_REAL[name](*widened, is_wide=dtype == F64), dtype)
