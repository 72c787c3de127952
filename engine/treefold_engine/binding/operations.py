"""Operators and functions over labelled values: numbers, dates, durations and text."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from treefold_engine.binding import meaning, times
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.grids import cell_area
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.values import Value, strays_of
from treefold_engine.dtypes import BOOL, NUMBERS, Array
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.expr import text
from treefold_engine.expr.nodes import Limit
from treefold_engine.logical import elementwise
from treefold_engine.logical.elementwise import Operand
from treefold_engine.logical.maps import spread
from treefold_engine.logical.nodes import Node, applied
from treefold_engine.ops.registry import OPS

FUNCTIONS: dict[str, tuple[int, Callable[..., Operand]]] = {
    **{
        name: (count, partial(elementwise.call, function))
        for name, (count, function) in text.FUNCTIONS.items()
    },
    **{name: (1, partial(elementwise.converted, dtype=dtype)) for name, dtype in NUMBERS.items()},
    "abs": (1, elementwise.absolute),
    "power": (2, partial(elementwise.operate, ast.Pow())),
    "where": (3, elementwise.where),
    "fillna": (2, elementwise.fillna),
    "isnull": (1, elementwise.isnull),
    "isnan": (1, elementwise.isnull),
    "notnull": (1, elementwise.notnull),
    "isfinite": (1, elementwise.isfinite),
    "isin": (2, elementwise.isin),
}
_CHOOSERS = {"where": 1, "fillna": 0, "minimum": 0, "maximum": 0, "clip": 0}
"""Functions that give one of their arguments, and so take dates, with how many conditions come first."""
_OF_ANYTHING = ("isnull", "isnan", "notnull")
_MOST_DECIMALS = 22
"""Greater powers of ten are not exact."""
_SEASONS = ("DJF", "MAM", "JJA", "SON")


class Operations:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    def operate(self, op: ast.AST, *args: Any) -> Any:
        args, make = self._joined(args)
        if any(map(_is_text, args)):
            return make(_compared_text(op, args))
        has_text = any(isinstance(arg, str) for arg in args)
        if any(map(times.clock_of, args)) or (has_text and any(map(times.has_time_units, args))):
            return make(*times.operate(op, _no_lists(args)))
        return make(elementwise.operate(op, *map(_operand, args)), attrs=meaning.of_operator(op, args))

    def call(self, name: str, *args: Any) -> Any:
        if name == "cell_area":
            if len(args) != 1 or not isinstance(args[0], Value):
                raise invalid("cell_area takes one array")
            return cell_area(args[0], self._arrays)
        if name not in FUNCTIONS:
            raise invalid(f"unknown function {brief(name)}. {_remedy(name)}")
        count, function = FUNCTIONS[name]
        match name, args:
            case "clip", (x, None, bound) | (x, bound, None) if bound is not None:
                return self.call("minimum" if args[1] is None else "maximum", x, bound)
            case "round", (x, int() as decimals) if abs(decimals) <= _MOST_DECIMALS:
                function, args = partial(elementwise.rounded, decimals=decimals), (x,)
        if len(args) != count:
            raise invalid(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(args)}")
        args, make = self._joined(args)
        first = args[0]
        if name == "isin":
            return make(self._isin(*args))
        if name in _OF_ANYTHING and isinstance(first, Value):
            return make(function(applied(first.node, _IsIn(()), BOOL) if _is_text(first) else first.node))
        conditions = _CHOOSERS.get(name, count)
        if any(map(times.clock_of, args[conditions:])):
            tests = list(map(_operand, args[:conditions]))
            return make(*times.choose(function, tests, _no_lists(args[conditions:])))  # type: ignore[arg-type]
        if name == "abs" and times.clock_of(first) == times.DURATION:
            return make(function(times.in_micros(first)), times.DURATION)
        return make(function(*map(_operand, args)), attrs=meaning.of_function(name, args))

    def _isin(self, value: Any, members: Any) -> Node:
        if not isinstance(value, Value) or not isinstance(members, list):
            raise invalid("isin takes an array and a list, as in isin(time.month, [6, 7, 8])")
        if _is_text(value):
            return _is_among(value, members)
        if not all(isinstance(member, int | float) for member in members):
            raise invalid("isin takes a list of numbers here")
        return elementwise.isin(elementwise.as_node(_operand(value)), members)

    def _joined(self, args: Sequence[Any]) -> tuple[tuple[Any, ...], Callable[..., Any]]:
        """The arguments lined up, and what labels a result."""
        joint = Joint()
        values = [arg for arg in args if isinstance(arg, Value)]
        is_labels = all(value.is_labels for value in values)
        are_unnamed = [value.is_unnamed for value in values if value.node.dims]
        # Labels are worked out once, where they meet data, and not again for each element.
        values = [value if is_labels else self.settled(value) for value in joint.join(values)]
        joined = iter(values)

        def make(result: Operand, clock: times.Clock | None = None, attrs: Any = None) -> Any:
            if not isinstance(result, Node):
                return result
            attrs = clock.attrs if clock else attrs or {}
            node = spread(result, joint.sizes) if any(are_unnamed) else result
            value = Value(node, joint.coords, attrs, is_labels=is_labels, strays=strays_of(values))
            return replace(value, is_unnamed=set(are_unnamed) == {True})

        return tuple(next(joined) if isinstance(arg, Value) else arg for arg in args), make

    def settled(self, value: Value) -> Value:
        is_worth_it = value.is_labels and value.node.dims
        return replace(value, node=self._arrays.settled(value.node)) if is_worth_it else value


def _remedy(name: str) -> str:
    if name.lower() in OPS and name not in text.ELSEWHERE:
        return f"A reduction is a step of its own, with 'op': {name.lower()!r}."
    return suggest(name, [*FUNCTIONS, "cell_area"], text.ELSEWHERE)


def _is_text(arg: Any) -> bool:
    return isinstance(arg, Value) and arg.node.dtype.kind == "U"


def _no_lists(args: Sequence[Any]) -> list[Any]:
    return [arg if isinstance(arg, str | Value) and not _is_text(arg) else _operand(arg) for arg in args]


def _operand(arg: Any) -> Operand:
    if clock := times.clock_of(arg):
        raise invalid(f"this takes numbers, not {clock}. Take a part, as in time.year, or divide by '1D'")
    if isinstance(arg, Value) and not _is_text(arg):
        return arg.node
    if isinstance(arg, int | float | complex | Limit):
        return arg
    raise invalid(f"this takes numbers, not {'text' if isinstance(arg, Value) else brief(arg)}")


def _compared_text(op: ast.AST, args: Sequence[Any]) -> Operand:
    labels, *others = sorted(args, key=lambda arg: not _is_text(arg))
    if not isinstance(op, ast.Eq | ast.NotEq) or not isinstance(others[0], str):
        raise invalid("labels that are text can only be compared with text, by == or !=, or be given to isin")
    matches = _is_among(labels, others)
    return matches if isinstance(op, ast.Eq) else elementwise.call(operator.invert, matches)


def _is_among(labels: Value, members: list[Any]) -> Node:
    are_seasons = labels.name == "season" and labels.origin and labels.origin.name != "season"
    for member in members:
        if not isinstance(member, str):
            raise invalid(f"these labels are text, and {brief(member)} is not")
        if are_seasons and member not in _SEASONS:
            raise invalid(f"unknown season {brief(member)}. {suggest(member.upper(), _SEASONS)}")
    return applied(labels.node, _IsIn(tuple(members)), BOOL)


@dataclass(frozen=True)
class _IsIn:
    members: tuple[str, ...]

    def __call__(self, labels: Array) -> Array:
        return np.isin(labels, np.array(self.members, str))
