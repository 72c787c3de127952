"""From an expression's syntax to its value. A mistake is refused with its column."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Protocol

from treefold_engine.binding import indexing, meaning, times
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.interpolation import interp
from treefold_engine.binding.operations import FUNCTIONS, Operations
from treefold_engine.binding.regridding import regrid
from treefold_engine.binding.values import Coord, Value, positions_along
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.expr.nodes import ExprTypeError, Limit
from treefold_engine.expr.syntax import Syntax
from treefold_engine.expr.text import CONSTANTS, OPERATORS
from treefold_engine.logical.elementwise import as_node
from treefold_engine.logical.maps import check_size
from treefold_engine.ops.registry import OPS


class Scope(Protocol):
    def find(self, name: str) -> Value | Namespace | None: ...

    def unknown(self, name: str) -> str:
        """What to say of a name that it lacks."""


class Namespace(Scope, ABC):
    """A dataset, or a step with several outputs."""

    @abstractmethod
    def whole(self) -> Value:
        """The one array that it stands for, where it is used without a member."""

    @abstractmethod
    def coordinates(self) -> Mapping[str, Coord]: ...


_BY_KEYWORD: dict[str, Callable[..., Value]] = {
    "sel": indexing.sel,
    "isel": indexing.isel,
    "interp": interp,
    "shift": indexing.shift,
    "rename": indexing.rename,
    "assign_coords": indexing.assign_coords,
}
_METHODS = (*_BY_KEYWORD, "diff", "transpose", "to", "regrid")
_LITERALS = (bool, int, float, complex, str, type(None))


def evaluate(syntax: Syntax, scope: Scope, arrays: Arrays) -> Value:
    return _Expression(syntax, scope, arrays).value()


class _Expression:
    def __init__(self, syntax: Syntax, scope: Scope, arrays: Arrays) -> None:
        self._syntax, self._scope, self._arrays = syntax, scope, arrays
        self._operations = Operations(arrays)

    def value(self) -> Value:
        return self._at(self._syntax.root, self._as_value)  # type: ignore[no-any-return]

    def _as_value(self, at: ast.expr) -> Value:
        value = self._operand(at)
        if isinstance(value, int | float | complex | Limit):
            return Value(as_node(value), is_labels=True)
        if not isinstance(value, Value):
            raise invalid(f"an expression gives an array or a number, not {brief(value)}")
        check_size(value.node)
        return value

    def _at(self, at: ast.expr, build: Callable[[ast.expr], Any]) -> Any:
        try:
            return build(at)
        except ExprTypeError as error:
            raise self._syntax.error(at, error) from None
        except TreefoldError as error:
            raise self._placed(at, error) from None

    def _placed(self, at: ast.expr, error: TreefoldError) -> TreefoldError:
        return error if error.place else self._syntax.error(at, error.detail, error.code)

    def _operand(self, at: ast.expr) -> Any:
        found = self._at(at, self._build)
        if isinstance(found, int) and abs(found) >= 2**128:
            raise self._syntax.error(at, "this whole number is too large. Write it as a float")
        return self._at(at, lambda _: found.whole()) if isinstance(found, Namespace) else found

    def _build(self, at: ast.expr) -> Any:
        operate, operand = self._operations.operate, self._operand
        match at:
            case ast.Constant(value=bool() as truth):
                return Value(as_node(truth), is_labels=True)
            case ast.Constant(value=literal) if isinstance(literal, _LITERALS):
                return literal
            case ast.List(elts=entries) | ast.Tuple(elts=entries):
                return [operand(entry) for entry in entries]
            case ast.Name():
                return self._named(self._syntax.name(at))
            case ast.Attribute(value=owner):
                return self._member(self._at(owner, self._build), self._syntax.name(at))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in (*OPERATORS, ast.Pow):
                return operate(op, operand(left), operand(right))
            case ast.UnaryOp(op=ast.Not(), operand=inner):
                return operate(ast.Invert(), self._truth(inner))
            case ast.UnaryOp(op=op, operand=inner):
                return operand(inner) if isinstance(op, ast.UAdd) else operate(op, operand(inner))
            case ast.BoolOp(op=op, values=values):
                both = ast.BitAnd() if isinstance(op, ast.And) else ast.BitOr()
                return reduce(lambda a, b: operate(both, a, b), map(self._truth, values))
            case ast.Compare():
                return self._compared(at)
            case ast.IfExp(test=test, body=yes, orelse=no):
                written = operand(yes), operand(test), operand(no)
                chosen = self._operations.call("where", written[1], written[0], written[2])
                return indexing.in_order_of(chosen, written)
            case ast.Call(func=ast.Name(id="slice"), args=args, keywords=[]) if 1 <= len(args) <= 3:
                return slice(*map(operand, args))
            case ast.Call(func=ast.Name() as function, args=args, keywords=[]):
                return self._operations.call(self._syntax.name(function), *map(operand, args))
            case ast.Call(func=ast.Attribute() as method):
                return self._called(method, at)
        raise invalid(
            "only numbers, text, names, operators, conditional expressions and plain calls are allowed"
        )

    def _truth(self, at: ast.expr) -> Any:
        return self._operations.call("bool", self._operand(at))

    def _named(self, name: str) -> Any:
        found = self._scope.find(name)
        if found is None and name not in CONSTANTS:
            raise invalid(self._scope.unknown(name))
        return CONSTANTS[name] if found is None else found

    def _member(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Namespace):
            found = owner.find(name)
            if found is not None:
                return found
            try:
                return self._member(owner.whole(), name)
            except TreefoldError:
                raise invalid(owner.unknown(name)) from None
        if not isinstance(owner, Value):
            raise invalid(f"{brief(owner)} has no {brief(name)}")
        clock = times.clock_of(owner)
        is_dates = bool(clock and clock.calendar)
        if is_dates and name == "dt":
            return owner
        if is_dates and name in times.PARTS:
            return times.part_of(owner, name)
        if name in owner.coords:
            return owner.coordinate(name, self._arrays)
        if name in owner.node.sizes:
            return positions_along(name, owner.node.sizes[name])
        if is_dates:
            raise invalid(f"Unknown date part {brief(name)}. {suggest(name, times.PARTS)}")
        if name in times.PARTS:
            raise invalid(
                f"{brief(owner.name or 'this')} holds no dates: it is not datetime64, and has no units like "
                "'days since 2000-01-01'"
            )
        raise invalid(
            f"{brief(owner.name or 'this')} has no coordinate {brief(name)}. {suggest(name, owner.coords)}"
        )

    def _compared(self, at: ast.Compare) -> Any:
        for middle in at.comparators[:-1]:
            if isinstance(middle, ast.BinOp) and isinstance(middle.op, ast.BitAnd | ast.BitOr):
                raise invalid("& and | bind more tightly than comparisons. Write (a > 1) & (b < 2)")
        terms = [self._operand(term) for term in (at.left, *at.comparators)]
        links = map(self._link, at.ops, terms, terms[1:])
        return reduce(lambda a, b: self._operations.operate(ast.BitAnd(), a, b), links)

    def _link(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if type(op) in OPERATORS:
            return self._operations.operate(op, left, right)
        if not isinstance(op, ast.In | ast.NotIn):
            raise invalid("compare with == or !=, or test with isnull()")
        is_among = self._operations.call("isin", left, right)
        return is_among if isinstance(op, ast.In) else self._operations.operate(ast.Invert(), is_among)

    def _called(self, method: ast.Attribute, at: ast.Call) -> Any:
        name = self._syntax.name(method)
        if name not in _METHODS:
            raise invalid(f"unknown method {brief(name)}. {_method_remedy(name)}")
        owner = self._operand(method.value)
        if not isinstance(owner, Value) or any(keyword.arg is None for keyword in at.keywords):
            raise invalid(f"{name} is a method of arrays, and takes plain arguments")
        if name == "regrid":
            return self._regridded(owner, at)
        args = [self._operand(arg) for arg in at.args]
        keywords = {self._syntax.name(keyword): self._operand(keyword.value) for keyword in at.keywords}
        if len(keywords) < len(at.keywords):
            raise invalid("a dimension is named twice")
        if name == "diff":
            value = self._differences(
                owner, dict(zip(("dim", "n"), args, strict=False)) | keywords, len(args)
            )
        elif name == "to":
            value = meaning.converted(owner, [*args, *keywords.items()])
        elif name == "transpose":
            value = indexing.transpose(owner, [*args, *keywords.items()])
        elif args or not keywords:
            raise invalid(f"{name} takes dimensions by name, as in .{name}(time=...)")
        else:
            value = _BY_KEYWORD[name](owner, self._arrays, keywords)
        check_size(value.node)
        here = partial(self._placed, at)
        return replace(
            value, strays=tuple(each._replace(placed=each.placed or here) for each in value.strays)
        )

    def _regridded(self, value: Value, at: ast.Call) -> Value:
        """Its grid and its weights may be whole datasets."""
        given = dict(zip(("like", "method"), at.args, strict=False))
        given |= {self._syntax.name(keyword): keyword.value for keyword in at.keywords}
        found = {name: self._at(each, self._build) for name, each in given.items()}
        like, weights = found.pop("like", None), found.pop("weights", None)
        is_known = len(given) == len(at.args) + len(at.keywords) and found.keys() <= {
            "method",
            "min_coverage",
        }
        if not is_known or not isinstance(like, Value | Namespace | int | float):
            raise invalid(
                "regrid takes an array or a number of degrees, and perhaps method, min_coverage and weights, "
                "as in .regrid(obs, method='bilinear')"
            )
        if not isinstance(weights, Namespace | None):
            raise invalid("weights is the name of one of the job's 'inputs', a file of weights")
        like = (
            like.coords
            if isinstance(like, Value)
            else like.coordinates()
            if isinstance(like, Namespace)
            else like
        )
        return regrid(value, self._arrays, like, weights=weights.find if weights else None, **found)

    def _differences(self, value: Value, given: dict[str, Any], positional: int) -> Value:
        dim = given.pop("dim", None)
        count = given.pop("n", 1)
        label = given.pop("label", "upper")
        is_count = isinstance(count, int) and 0 <= count <= 64
        has_others = bool(given) or positional > 2
        if has_others or not isinstance(dim, str) or not is_count or label not in ("upper", "lower"):
            raise invalid("diff takes a dimension's name and perhaps a count up to 64, as in .diff('time')")
        for _ in range(count):
            op = ast.NotEq() if value.node.dtype.kind == "b" else ast.Sub()
            value = self._operations.operate(op, *indexing.neighbours(value, dim, label))
            check_size(value.node)
        return value


def _method_remedy(name: str) -> str:
    if name in OPS:
        return f"A reduction is a step of its own, with 'op': {name!r}."
    return f"Write it as a function: {name}(...)." if name in FUNCTIONS else suggest(name, _METHODS)
