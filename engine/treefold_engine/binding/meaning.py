"""Units and names in expressions: which must agree, which still hold of a result, and converting."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from treefold_engine import units
from treefold_engine.binding.values import Value
from treefold_engine.dtypes import F64, NUMBERS, kind
from treefold_engine.errors import brief, invalid
from treefold_engine.logical import elementwise
from treefold_engine.metadata.model import descriptive
from treefold_engine.ops.registry import float_for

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
        case ast.cmpop():
            check_alike(args)
        case ast.Add() | ast.Sub() | ast.Mod() | ast.USub() if not any(map(_is_truth, args)):
            check_alike(args)
            shared = units.common(*own)
            differences = [isinstance(arg, Value) and units.is_difference(arg.attrs) for arg in args]
            is_difference = all(differences) or (isinstance(op, ast.Sub) and not any(differences))
            has_zero = shared and units.has_a_zero_point(shared)
            return _attrs(shared) | (units.DIFFERENCE if is_difference and has_zero else {})
        case ast.Mult() | ast.Div() if not all(map(_is_truth, args)):
            return _attrs(units.product((own[0], 1), (own[1], 1 if isinstance(op, ast.Mult) else -1)))
        case ast.Pow() if isinstance(args[1], int | float):
            return _attrs(units.product((own[0], args[1])))
    return {}


def of_function(name: str, args: Sequence[Any]) -> dict[str, str]:
    if name in _CHOOSERS or name in _ROUNDERS:
        check_alike(args[_CHOOSERS.get(name, 0) :])
        return _shared([arg for arg in args[_CHOOSERS.get(name, 0) :] if _is_quantity(arg)])
    if name in ("hypot", "arctan2"):
        check_alike(args)
    if name in _IN_LIKE_UNITS:
        is_difference = all(isinstance(arg, Value) and units.is_difference(arg.attrs) for arg in args)
        return _attrs(units.common(*map(_units, args))) | (units.DIFFERENCE if is_difference else {})
    if name == "sqrt":
        return _attrs(units.product((_units(args[0]), 0.5)))
    if name == "power":
        return of_operator(ast.Pow(), args)
    return _attrs("1" if name in _PURE else _ANGLES.get(name))


def check_alike(args: Sequence[Any]) -> None:
    """Nothing is converted unasked, since 2 K may be a difference."""
    known = [(arg, own) for arg in args if not _is_truth(arg) and (own := _units(arg))]
    for (one, ours), (other, theirs) in pairwise(known):
        if units.same(ours, theirs):
            continue
        remedy = (
            "They measure different things. If the units are wrong, give a step 'attrs' with the right ones"
        )
        if units.conversion(theirs, ours):
            remedy = f"Convert one, as in {other.name or '(...)'}.to({ours!r})"
        raise invalid(
            f"The units differ: {brief(one.name) if one.name else 'one side'} is in {brief(ours)}, and "
            f"{brief(other.name) if other.name else 'the other'} in {brief(theirs)}. {remedy}."
        )


def converted(value: Value, args: Sequence[Any]) -> Value:
    """`x.to(units)`, worked out in float64 and rounded once more to a narrower float's own dtype."""
    if len(args) != 1 or not isinstance(args[0], str):
        raise invalid("to takes units, as in .to('degC')")
    old, (new,) = _units(value), args
    subject = brief(value.name) if value.name else "this"
    if old is None or kind(value.node.dtype) not in "iuf":
        raise invalid(f"{subject} has no units to convert from. Give them in a step's 'attrs'")
    if units.same(old, new):
        return replace(value, attrs={**value.attrs, "units": new})
    found = units.conversion(old, new)
    if found is None:
        raise invalid(f"{subject} is in {brief(old)}, which cannot be converted to {brief(new)}")
    is_difference = units.is_difference(value.attrs)
    node = elementwise.operate(ast.Mult(), elementwise.converted(value.node, F64), found.scale)
    if found.offset and not is_difference:
        node = elementwise.operate(ast.Add(), node, found.offset)
    names = {key: value.attrs[key] for key in ("long_name", "cell_methods") if key in value.attrs}
    attrs = names | _attrs(new) | (units.DIFFERENCE if is_difference else {})
    return replace(value, node=elementwise.converted(node, float_for(value.node.dtype)), attrs=attrs)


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
