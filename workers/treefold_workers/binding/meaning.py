"""Which attributes of its operands still hold for an operator's or a function's result."""

import ast
from collections.abc import Sequence
from typing import Any

from treefold_engine import units
from treefold_engine.dtypes import NUMBERS
from treefold_workers.binding.values import Value
from treefold_workers.data.results.labels import descriptive

_CHOOSERS = {"where": 1, "fillna": 0, "clip": 0, "minimum": 0, "maximum": 0}
"""They give one of their arguments, after this many conditions."""
_ROUNDERS = ("round", "floor", "ceil", *(name for name in NUMBERS if name != "bool"))
_IN_LIKE_UNITS = ("abs", "hypot", "real", "imag")
_PURE = ("sin", "cos", "tan", "sign")
_ANGLES = {
    **dict.fromkeys(("radians", "arcsin", "arccos", "arctan", "arctan2"), "radian"),
    "degrees": "degree",
}


def of_operator(op: ast.AST, args: Sequence[Any]) -> dict[str, str]:
    """A bare number has no known units: `t - 273.15` and `pr * 86400` are there to change them."""
    own = list(map(_units, args))
    match op:
        case ast.Add() | ast.Sub() | ast.Mod() | ast.USub():
            return _attrs(None if "1" in own and any(map(_is_truth, args)) else units.common(*own))
        case ast.Mult() | ast.Div() if not all(map(_is_truth, args)):
            return _attrs(units.product((own[0], 1), (own[1], 1 if isinstance(op, ast.Mult) else -1)))
        case ast.Pow() if isinstance(args[1], int | float):
            return _attrs(units.product((own[0], args[1])))
    return {}


def of_function(name: str, args: Sequence[Any]) -> dict[str, str]:
    if name in _CHOOSERS or name in _ROUNDERS:
        return _shared([arg for arg in args[_CHOOSERS.get(name, 0) :] if _is_quantity(arg)])
    if name in _IN_LIKE_UNITS:
        return _attrs(units.common(*map(_units, args)))
    if name == "sqrt":
        return _attrs(units.product((_units(args[0]), 0.5)))
    if name == "power":
        return of_operator(ast.Pow(), args)
    return _attrs("1" if name in _PURE else _ANGLES.get(name))


def _is_quantity(arg: Any) -> bool:
    """A number that stands in for a quantity, as in `fillna(pr, 0)`, is in its units."""
    return isinstance(arg, Value) and bool(arg.node.dims or arg.attrs or not arg.is_labels)


def _shared(values: Sequence[Value]) -> dict[str, str]:
    if not values:
        return {}
    first, *others = (descriptive(value.attrs) for value in values)
    same = {key: text for key, text in first.items() if all(other.get(key) == text for other in others)}
    own = units.common(first.get("units"), *(other.get("units") for other in others))
    return {} if "units" in first and own is None else same | _attrs(own)


def _is_truth(arg: Any) -> bool:
    return isinstance(arg, Value) and arg.node.dtype.kind == "b"


def _units(arg: Any) -> str | None:
    if _is_truth(arg):
        return "1"
    return descriptive(arg.attrs).get("units") if isinstance(arg, Value) else None


def _attrs(own: str | None) -> dict[str, str]:
    return {"units": own} if own else {}
