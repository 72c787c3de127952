"""Operators and functions over arrays. Missing spreads through them, and whole numbers never wrap."""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import BOOL, F64, I64, DType, has_nan, kind
from treefold_engine.expr import checked, functions, text
from treefold_engine.expr.functions import FALSE, TRUE, any_of
from treefold_engine.expr.nodes import Expr, ExprLike, Limit, cast, typed
from treefold_engine.logical.maps import Bounds, Scalar, bounds_of, mapped, scalar
from treefold_engine.logical.nodes import Map, Node

Operand: TypeAlias = Node | int | float | complex | Limit
"""An array, or a literal that takes its dtype from what it meets."""

_IN_INT64: dict[type[ast.AST], tuple[Callable[..., checked.Checked], Callable[..., int]]] = {
    ast.Add: (checked.add, operator.add),
    ast.Sub: (checked.subtract, operator.sub),
    ast.Mult: (checked.multiply, operator.mul),
    ast.USub: (checked.negative, operator.neg),
    ast.Pow: (checked.power, lambda base, exponent: base ** min(exponent, 64) if exponent >= 0 else 2**64),
}
_KEEP_NAN = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub)
"""Their result is NaN wherever an operand is, so it need not be tested for."""


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else mapped([], Scalar(typed(operand), FALSE))


def operate(op: ast.AST, *args: Operand) -> Operand:
    """One of Python's operators."""

    def function(*values: Any) -> Any:
        return text.power(*values) if isinstance(op, ast.Pow) else text.operate(op, *values)

    if not _nodes(args):
        result = function(*args)
        return mapped([], Scalar(result, FALSE)) if isinstance(result, Expr) else result
    if not all(map(_is_whole, args)):
        return call(function, *args, keeps_nan=isinstance(op, _KEEP_NAN))
    if type(op) in _IN_INT64:
        return _in_int64(*_IN_INT64[type(op)], args)
    if isinstance(op, ast.FloorDiv | ast.Mod):
        a, b = _widened(args)
        return _divided(function, a, b, may_overflow=isinstance(op, ast.FloorDiv))
    return call(function, *args)


def call(function: Callable[..., ExprLike], *args: Operand, keeps_nan: bool = False) -> Map:
    """A scalar function, missing wherever an argument is."""
    args = _widened(args)
    scalars = [scalar(node) for node in _nodes(args)]
    missing = any_of(*(each.missing if keeps_nan else each.gap for each in scalars))
    value = typed(function(*map(_value, args)))
    made = mapped(_nodes(args), Scalar(value, missing, any_of(*(each.overflow for each in scalars))))
    has_no_value = not keeps_nan and any(isinstance(arg, float) and math.isnan(arg) for arg in args)
    return replace(made, missing=TRUE, may_lack=True) if has_no_value else made


def converted(x: Operand, dtype: DType) -> Node:
    if isinstance(x, Node) and x.dtype == dtype:
        return x
    return call(lambda value: cast(value, dtype), x, keeps_nan=has_nan(dtype))


def absolute(x: Operand) -> Node:
    if _is_whole(x) and as_node(x).dtype.kind == "i":
        return _in_int64(checked.absolute, abs, [x])
    return call(lambda value: abs(typed(value)), x, keeps_nan=True)


def isnull(x: Operand) -> Node:
    element = scalar(as_node(x))
    return mapped(_nodes([x]), Scalar(element.gap, FALSE, _overflows(element)))


def notnull(x: Operand) -> Node:
    return call(operator.invert, isnull(x))


def isfinite(x: Operand) -> Node:
    return fillna(call(functions.isfinite, x), as_node(False))


def where(condition: Operand, yes: Operand, no: Operand) -> Node:
    """What the branch that is not taken lacks does not matter."""
    yes, no = _widened((yes, no))
    test = scalar(converted(condition, BOOL))
    one, other = (scalar(x) if isinstance(x, Node) else Scalar(FALSE, FALSE) for x in (yes, no))
    element = Scalar(
        functions.where(test.value, _value(yes), _value(no)),
        any_of(test.missing, functions.where(test.value, one.missing, other.missing)),
        any_of(test.overflow, functions.where(test.value, one.overflow, other.overflow)),
    )
    return mapped(_nodes([condition, yes, no]), element, _joint_bounds(element.value.dtype, yes, no))


def fillna(x: Operand, other: Operand) -> Node:
    filled = where(isnull(x), other, x)
    assert isinstance(filled, Map)
    if not isinstance(other, Node) or scalar(other).missing is FALSE:
        return replace(filled, missing=FALSE, may_lack=False)
    return filled


def masked(x: Node, condition: Node) -> Node:
    """Missing where the condition does not hold, in the same dtype."""
    element, test = scalar(x), scalar(converted(condition, BOOL))
    missing = any_of(element.missing, test.missing, ~test.value)
    made = mapped([x, condition], Scalar(element.value, missing, any_of(element.overflow, test.overflow)))
    return replace(made, may_lack=True)


def gaps_as_nan(x: Node) -> Node:
    """Whole numbers that may be missing become floats, as in xarray, so that a gap can spoil a result."""
    return converted(x, F64) if x.may_lack and not has_nan(x.dtype) else x


def rounded(x: Operand, decimals: int) -> Operand:
    """As NumPy does it, by scaling."""
    if _is_whole(x) and decimals >= 0:
        return x
    there, back = (ast.Mult(), ast.Div()) if decimals >= 0 else (ast.Div(), ast.Mult())
    scale = 10.0 ** abs(decimals)
    result = operate(back, call(functions.round_, operate(there, x, scale)), scale)
    return converted(result, I64) if _is_whole(x) else result


def isin(x: Node, members: Sequence[int | float]) -> Node:
    def is_member(value: Expr) -> Expr:
        return any_of(*(value == member for member in members))

    return call(is_member, x)


def _nodes(args: Sequence[Operand]) -> list[Node]:
    return [arg for arg in args if isinstance(arg, Node)]


def _value(arg: Operand) -> ExprLike:
    return scalar(arg).value if isinstance(arg, Node) else arg


def _is_whole(arg: Operand) -> bool:
    return kind(arg.dtype) in "biu" if isinstance(arg, Node) else isinstance(arg, int)


def _bounds(arg: Any) -> Bounds:
    return bounds_of(arg) if isinstance(arg, Node) else (arg, arg)


def _joint_bounds(dtype: DType, *args: Operand) -> Bounds | None:
    if dtype.kind not in "iu" or not all(map(_is_whole, args)):
        return None
    ends = [end for arg in args for end in _bounds(arg)]
    return min(ends), max(ends)


def _overflows(element: Scalar) -> Expr:
    return FALSE if element.overflow is FALSE else element.overflow & ~element.missing


def _widened(args: Sequence[Operand]) -> tuple[Operand, ...]:
    """Narrow integers go to int64 beside a whole number that they cannot hold, as in `fillna(red, -1)`."""
    literals = [arg for arg in args if isinstance(arg, int) and abs(arg) < 2**63]

    def is_too_narrow(dtype: DType) -> bool:
        is_narrow = dtype.kind in "iu" and dtype.itemsize < 8
        return is_narrow and any(not np.iinfo(dtype).min <= n <= np.iinfo(dtype).max for n in literals)

    return tuple(
        replace(call(lambda value: cast(value, I64), arg), bounds=bounds_of(arg))
        if isinstance(arg, Node) and is_too_narrow(arg.dtype)
        else arg
        for arg in args
    )


def _in_int64(
    operation: Callable[..., checked.Checked], exact: Callable[..., int], args: Sequence[Operand]
) -> Map:
    """The check is left out where the operands' bounds show that the result fits."""
    value, overflow = operation(*map(_value, args))
    ranges = [(*_bounds(arg), max(_bounds(arg)[0], min(0, _bounds(arg)[1]))) for arg in args]
    ends = list(itertools.starmap(exact, itertools.product(*ranges)))
    largest = max(map(abs, ends))
    is_signed_power = operation is checked.power and _bounds(args[0])[0] < 0
    bounds = (-largest, largest) if is_signed_power else (min(ends), max(ends))
    fits = largest < 2**63
    scalars = [scalar(node) for node in _nodes(args)]
    overflows = any_of(FALSE if fits else overflow, *(each.overflow for each in scalars))
    missing = any_of(*(each.missing for each in scalars))
    return mapped(_nodes(args), Scalar(value, missing, overflows), bounds if fits else None)


def _divided(function: Callable[..., ExprLike], a: Operand, b: Operand, may_overflow: bool) -> Map:
    """A whole number has no quotient or remainder by zero."""
    made = call(function, a, b)
    low, high = _bounds(b)
    if low <= 0 <= high:
        made = replace(made, missing=any_of(made.missing, typed(_value(b)) == 0), may_lack=True)
    if may_overflow and made.dtype.kind == "i" and low <= -1 <= high:
        wraps = (typed(_value(b)) == -1) & (made.value == Limit.LOWEST)
        made = replace(made, overflow=any_of(made.overflow, wraps))
    return made
