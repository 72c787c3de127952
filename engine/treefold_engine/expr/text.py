"""The language of custom reducers: a small subset of Python's syntax, parsed and never evaluated."""

from __future__ import annotations

import ast
import math
import operator
import re
import textwrap
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from treefold_engine.dtypes import BOOL, NUMBERS
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.expr import functions
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import Expr, ExprLike, ExprTypeError, Limit, apply, cast, typed

MAX_LENGTH = 8000
MAX_DEPTH = 64

CONSTANTS: dict[str, ExprLike] = {
    "inf": math.inf,
    "nan": math.nan,
    "lowest": Limit.LOWEST,
    "highest": Limit.HIGHEST,
}
RESERVED = re.compile(rf"a|b|n|x\d*|index|{'|'.join(CONSTANTS)}")

FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (3, getattr(functions, name)) for name in ("where", "fma", "clip")},
    **{name: (2, getattr(functions, name)) for name in ("minimum", "maximum", "power", "arctan2", "hypot")},
    **{name: (1, getattr(functions, name)) for name in ("sqrt", "exp", "log", "log1p", "log10")},
    **{name: (1, getattr(functions, name)) for name in ("sin", "cos", "tan", "arcsin", "arccos", "arctan")},
    **{name: (1, getattr(functions, name)) for name in ("radians", "degrees", "floor", "ceil", "sign")},
    "round": (1, functions.round_),
    **{name: (1, getattr(functions, name)) for name in ("isnan", "isfinite", "real", "imag")},
    "abs": (1, lambda x: abs(typed(x))),
    **{name: (1, lambda x, dtype=dtype: cast(x, dtype)) for name, dtype in NUMBERS.items()},
}
ELSEWHERE = {
    "min": "minimum",
    "max": "maximum",
    "float": "float64",
    "int": "int64",
    "pow": "**",
    "rint": "round",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "ln": "log",
}

# Each operator's ufunc, and how Python folds it when every operand is a literal, which then stays weak.
OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any] | None]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", lambda a, b: a / b if b else a * math.copysign(math.inf, b)),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.LShift: ("left_shift", lambda a, b: a << min(b, 128)),
    ast.RShift: ("right_shift", operator.rshift),
    ast.USub: ("negative", operator.neg),
    ast.Invert: ("invert", operator.invert),
    ast.Eq: ("equal", None),
    ast.NotEq: ("not_equal", None),
    ast.Lt: ("less", None),
    ast.LtE: ("less_equal", None),
    ast.Gt: ("greater", None),
    ast.GtE: ("greater_equal", None),
}


class Text:
    """One part of a custom reducer. `field` is its place in the job, such as `op[1].merge`."""

    def __init__(self, source: str, field: str, is_probing: bool = False) -> None:
        self.field = field
        if len(source) > MAX_LENGTH:
            raise invalid(f"{field} has {len(source)} characters; the limit is {MAX_LENGTH}.", field)
        source = source.replace("\r\n", "\n")
        dedented = textwrap.dedent(source)
        self._margin = len(source.lstrip("\n").split("\n")[0]) - len(dedented.lstrip("\n").split("\n")[0])
        try:
            self._statements = ast.parse(dedented).body
        except SyntaxError as error:
            raise self._error_at(error.lineno or 1, (error.offset or 1) - 1, error.msg) from None
        except (RecursionError, MemoryError):
            raise self._error_at(1, 0, f"it nests deeper than {MAX_DEPTH} levels") from None
        except ValueError as error:
            raise self._error_at(1, 0, str(error)) from None
        self._is_probing = is_probing
        """Literals stand for fields that have no dtype yet, so a choice among them has none either."""
        self.places: dict[str, ast.AST] = {}
        """Where each name was last assigned."""

    def error(self, at: ast.AST | None, problem: object) -> TreefoldError:
        return self._error_at(getattr(at, "lineno", 1), getattr(at, "col_offset", 0), str(problem))

    def _error_at(self, line: int, offset: int, problem: str) -> TreefoldError:
        place = f"{self.field}, {f'line {line}, ' if line > 1 else ''}column {offset + self._margin + 1}"
        return invalid(f"{place}: {problem.removesuffix('.')}.", self.field)

    def run(self, scope: Mapping[str, ExprLike], may_end_bare: bool = False) -> dict[str, ExprLike]:
        """The names that the text assigns. A final bare expression, if allowed, is under the name ""."""
        assigned: dict[str, ExprLike] = {}
        visible = {**CONSTANTS, **scope}
        for statement in self._statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    if RESERVED.fullmatch(name):
                        raise self.error(statement, f"the name {name!r} is reserved. Choose another")
                case ast.Expr(value=value) if may_end_bare and statement is self._statements[-1]:
                    name = ""
                case _:
                    raise self.error(statement, "expected an assignment to one name, such as s = a.s + b.s")
            visible[name] = assigned[name] = self._value(value, visible, depth=0)
            self.places[name] = value
        return assigned

    def _call(self, name: str, *args: ExprLike) -> ExprLike:
        choices = {"where": args[1:], "minimum": args, "maximum": args, "clip": args, "abs": args}.get(
            name, ()
        )
        if self._is_probing and choices and all(isinstance(each, int | float) for each in choices):
            return next((each for each in choices if isinstance(each, float)), choices[0])
        return FUNCTIONS[name][1](*args)

    def _value(self, at: ast.expr, scope: Mapping[str, ExprLike], depth: int) -> ExprLike:
        if depth > MAX_DEPTH:
            raise self.error(at, f"it nests deeper than {MAX_DEPTH} levels. Assign parts of it to names")
        try:
            value = self._build(at, scope, lambda child: self._value(child, scope, depth + 1))
        except ExprTypeError as error:
            raise self.error(at, error) from None
        if isinstance(value, int) and abs(value) >= 2**128:
            raise self.error(at, "this whole number is too large. Write it as a float")
        return value

    def _build(
        self, at: ast.expr, scope: Mapping[str, ExprLike], child: Callable[[ast.expr], ExprLike]
    ) -> ExprLike:
        match at:
            case ast.Constant(value=bool() as truth):
                return typed(truth)
            case ast.Constant(value=int() | float() | complex() as number):
                return number
            case ast.Name(id=name):
                return _look_up(name, scope)
            case ast.Attribute(value=ast.Name(id=side), attr=field):
                return _look_up(f"{side}.{field}", scope)
            case ast.BinOp(left=base, op=ast.Pow(), right=exponent):
                return power(child(base), child(exponent))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return operate(op, child(left), child(right))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ~cast(child(operand), BOOL)
            case ast.UnaryOp(op=op, operand=operand):
                return child(operand) if isinstance(op, ast.UAdd) else operate(op, child(operand))
            case ast.BoolOp(op=op, values=values):
                return reduce(_both if isinstance(op, ast.And) else _either, map(child, values))
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(
                type(op) in OPERATORS for op in ops
            ):
                terms = [child(term) for term in (left, *rest)]
                return reduce(
                    operator.and_,
                    (typed(operate(*link)) for link in zip(ops, terms, terms[1:], strict=False)),
                )
            case ast.IfExp(test=test, body=yes, orelse=no):
                return self._call("where", child(test), child(yes), child(no))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                if name not in FUNCTIONS:
                    raise ExprTypeError(
                        f"unknown function {brief(name)}. {suggest(name, FUNCTIONS, ELSEWHERE)}"
                    )
                count, _ = FUNCTIONS[name]
                if len(args) != count:
                    raise ExprTypeError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(args)}")
                return self._call(name, *map(child, args))
        raise ExprTypeError(
            "only numbers, names, operators, conditional expressions and plain calls are allowed"
        )


def _both(a: ExprLike, b: ExprLike) -> ExprLike:
    return functions.where(a, b, a)


def _either(a: ExprLike, b: ExprLike) -> ExprLike:
    return functions.where(a, a, b)


def _look_up(name: str, scope: Mapping[str, ExprLike]) -> ExprLike:
    if name not in scope:
        raise ExprTypeError(f"unknown name {brief(name)}. {suggest(name, filter(None, scope))}")
    return scope[name]


def operate(op: ast.AST, *args: ExprLike) -> ExprLike:
    ufunc, fold = OPERATORS[type(op)]
    if fold and all(isinstance(arg, int | float | complex) for arg in args):
        try:
            return fold(*args)  # type: ignore[no-any-return]
        except (ArithmeticError, TypeError, ValueError):
            pass  # The typed operation does not trap, or names what is wrong.
    return apply(ufunc, *args)


def power(base: ExprLike, exponent: ExprLike) -> ExprLike:
    """A power of two real literals is a literal, which stays weak."""
    if not (isinstance(base, int | float) and isinstance(exponent, int | float)):
        return functions.power(base, exponent)
    if isinstance(base, int) and isinstance(exponent, int) and 0 <= exponent <= 64:
        return int(base**exponent)
    return float(evaluate([functions.power(float(base), float(exponent))], {})[0])
