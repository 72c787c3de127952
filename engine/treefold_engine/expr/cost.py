"""Roughly how much machine code expressions become."""

from collections.abc import Iterable

from treefold_engine.expr.nodes import Expr, walk

_COSTLY = {
    "whole_power": 3,
    **dict.fromkeys(("exp", "log", "log1p", "floor_divide", "remainder", "hypot"), 10),
    **dict.fromkeys(("log10", "arcsin", "arccos", "arctan", "arctan2"), 25),
    **dict.fromkeys(("power", "sin", "cos", "tan"), 60),
}
_EMULATED = ("float16", "bfloat16", "complex64", "complex128")


def operations(roots: Iterable[Expr]) -> int:
    return sum(
        _COSTLY.get(each.op, 1) + 4 * (each.dtype.name in _EMULATED) for each in walk(roots) if each.args
    )
