"""Expressions, typed as NumPy 2 types them. Python's operators build them, so a plain function traces."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from treefold_engine.dtypes import BOOL, C64, C128, F64, I64, DType, is_supported, kind

T = TypeVar("T")


class Limit(Enum):
    """The least or greatest value of whichever dtype it meets."""

    LOWEST = -1
    HIGHEST = 1


class ExprTypeError(TypeError):
    """An operation that its arguments' dtypes do not have."""


class Expr:
    """A node of an expression graph. Equal nodes are one object, so common subexpressions are shared."""

    __slots__ = ("__weakref__", "args", "dtype", "op", "value")
    op: str
    args: tuple[Expr, ...]
    dtype: DType
    value: Any
    """A variable's name, a constant's NumPy scalar, or a table's bytes."""

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """As a flat list, since graphs may be deeper than Python's stack."""
        places = {each: place for place, each in enumerate(walk([self]))}
        return _rebuilt, ([(e.op, e.dtype, [places[arg] for arg in e.args], e.value) for e in places],)

    def __bool__(self) -> bool:
        raise ExprTypeError("An expression has no truth value while it is traced. Use where().")

    def __add__(self, other: ExprLike) -> Expr:
        return apply("add", self, other)

    def __radd__(self, other: ExprLike) -> Expr:
        return apply("add", other, self)

    def __sub__(self, other: ExprLike) -> Expr:
        return apply("subtract", self, other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return apply("subtract", other, self)

    def __mul__(self, other: ExprLike) -> Expr:
        return apply("multiply", self, other)

    def __rmul__(self, other: ExprLike) -> Expr:
        return apply("multiply", other, self)

    def __truediv__(self, other: ExprLike) -> Expr:
        return apply("divide", self, other)

    def __rtruediv__(self, other: ExprLike) -> Expr:
        return apply("divide", other, self)

    def __floordiv__(self, other: ExprLike) -> Expr:
        return apply("floor_divide", self, other)

    def __mod__(self, other: ExprLike) -> Expr:
        return apply("remainder", self, other)

    def __and__(self, other: ExprLike) -> Expr:
        return apply("bitwise_and", self, other)

    def __or__(self, other: ExprLike) -> Expr:
        return apply("bitwise_or", self, other)

    def __xor__(self, other: ExprLike) -> Expr:
        return apply("bitwise_xor", self, other)

    def __lshift__(self, other: ExprLike) -> Expr:
        return apply("left_shift", self, other)

    def __rshift__(self, other: ExprLike) -> Expr:
        return apply("right_shift", self, other)

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __invert__(self) -> Expr:
        return apply("invert", self)

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __eq__(self, other: ExprLike) -> Expr:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: ExprLike) -> Expr:  # type: ignore[override]
        return apply("not_equal", self, other)

    def __lt__(self, other: ExprLike) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: ExprLike) -> Expr:
        return apply("less_equal", self, other)

    def __gt__(self, other: ExprLike) -> Expr:
        return apply("greater", self, other)

    def __ge__(self, other: ExprLike) -> Expr:
        return apply("greater_equal", self, other)


ExprLike: TypeAlias = Expr | int | float | complex | Limit
"""An expression, or a weak literal, which takes its dtype from what it meets."""

COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})

_nodes: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_nodes_lock = threading.Lock()


def node(op: str, dtype: DType, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    """The node with these parts, unchecked. Constants compare by their bits: -0 is not 0, and NaN is NaN."""
    key = (op, dtype, value.tobytes() if op == "const" else value, *map(id, args))
    with _nodes_lock:
        found = _nodes.get(key)
        if found is None:
            found = _nodes[key] = Expr()
            found.op, found.dtype, found.args, found.value = op, dtype, args, value
        return found


def _rebuilt(listing: list[tuple[str, DType, list[int], Any]]) -> Expr:
    made: list[Expr] = []
    for op, dtype, args, value in listing:
        made.append(node(op, dtype, tuple(made[arg] for arg in args), value))
    return made[-1]


def var(name: str, dtype: DType) -> Expr:
    return node("var", dtype, value=name)


def const(value: Any, dtype: DType) -> Expr:
    if isinstance(value, Limit):
        value = _limit(value, dtype)
    try:
        with np.errstate(all="ignore"):
            scalar = np.array(float(value) if kind(dtype) == "f" else value, dtype)[()]
    except (OverflowError, ValueError):
        raise ExprTypeError(f"{value} does not fit {dtype}") from None
    return node("const", dtype, value=scalar)


def _limit(limit: Limit, dtype: DType) -> Any:
    is_high = limit is Limit.HIGHEST
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if is_high else np.iinfo(dtype).min
    infinity = limit.value * np.inf
    by_kind = {"b": is_high, "f": infinity, "c": complex(infinity, infinity)}
    return by_kind.get(kind(dtype), limit.value * (2**63 - 1))  # For dates, the lowest int64 is NaT.


def typed(value: ExprLike) -> Expr:
    """A literal that meets nothing becomes bool, int64, float64 or complex128."""
    if isinstance(value, Expr):
        return value
    return const(value, {bool: BOOL, int: I64, complex: C128}.get(type(value), F64))


def cast(value: ExprLike, dtype: DType) -> Expr:
    """Convert. Integers wrap; floats saturate on the way to integers, and NaN gives 0."""
    drops_fraction = isinstance(value, float) and dtype.kind in "iu"
    drops_imaginary = isinstance(value, complex) and dtype.kind != "c"
    if drops_fraction or drops_imaginary:
        value = typed(value)
    if not isinstance(value, Expr):
        return const(value, dtype)
    if value.dtype.kind == "c" and dtype.kind not in "cb":
        raise ExprTypeError(f"{value.dtype} does not convert to {dtype}: take real(), imag() or abs()")
    return value if value.dtype == dtype else node("cast", dtype, (value,))


def apply(name: str, *args: ExprLike) -> Expr:
    """The NumPy ufunc of this name, with the loop that NumPy itself would pick."""
    if not any(isinstance(arg, Expr) for arg in args):
        args = tuple(map(typed, args))
    strong = next(arg.dtype for arg in args if isinstance(arg, Expr))
    args = tuple(_strengthen(arg, strong) for arg in args)
    if name in COMPARISONS and strong.kind in "biu" and _is_beyond(args, I64 if strong == BOOL else strong):
        signs = (np.sign(float(arg)) if isinstance(arg, int) else 0 for arg in args)
        return const(getattr(np, name)(*signs), BOOL)
    signature = tuple(arg.dtype if isinstance(arg, Expr) else type(arg) for arg in args)
    try:
        *loop, result = getattr(np, name).resolve_dtypes((*signature, None))
        if not all(map(is_supported, loop)):
            raise TypeError
    except TypeError:
        names = " and ".join(getattr(entry, "__name__", None) or str(entry) for entry in signature)
        raise ExprTypeError(f"{name} is not defined for {names}") from None
    return node(name, result, tuple(cast(arg, dtype) for arg, dtype in zip(args, loop, strict=True)))


def _strengthen(arg: ExprLike, beside: DType) -> ExprLike:
    if isinstance(arg, bool):
        return typed(arg)
    # ml_dtypes does not treat Python's numbers as weak.
    is_ours_to_type = isinstance(arg, Limit) or (beside.name == "bfloat16" and not isinstance(arg, Expr))
    return const(arg, C64 if isinstance(arg, complex) else beside) if is_ours_to_type else arg


def _is_beyond(args: tuple[ExprLike, ...], dtype: DType) -> bool:
    bounds = np.iinfo(dtype)
    return any(isinstance(arg, int) and not bounds.min <= arg <= bounds.max for arg in args)


def common(*values: ExprLike) -> tuple[Expr, ...]:
    """The values, converted to the dtype that they promote to."""
    strong = next((value.dtype for value in values if isinstance(value, Expr)), None)
    if strong is None:
        literals = [value for value in values if not isinstance(value, Limit)]
        dtype = np.result_type(*(typed(value).dtype for value in literals or values))
    else:
        values = tuple(_strengthen(value, strong) for value in values)
        try:
            dtype = np.result_type(*(v.dtype if isinstance(v, Expr) else v for v in values))  # type: ignore[arg-type]
        except TypeError:
            names = " and ".join(str(typed(value).dtype) for value in values)
            raise ExprTypeError(f"{names} have no common dtype") from None
    return tuple(cast(value, dtype) for value in values)


def walk(roots: Iterable[T], args_of: Callable[[T], Iterable[T]] = attrgetter("args")) -> list[T]:
    """Every node once, arguments first. Not recursive: graphs may be deeper than Python's stack."""
    seen: dict[T, None] = {}
    stack = list(roots)[::-1]
    while stack:
        pending = [arg for arg in args_of(stack[-1]) if arg not in seen]
        if pending:
            stack.extend(reversed(pending))
        else:
            seen[stack.pop()] = None
    return list(seen)


def substitute(roots: Iterable[Expr], replacements: Mapping[Expr, Expr]) -> tuple[Expr, ...]:
    roots = tuple(roots)
    new: dict[Expr, Expr] = {}
    for old in walk(roots):
        if old in replacements:
            new[old] = replacements[old]
        else:
            new[old] = node(old.op, old.dtype, tuple(new[arg] for arg in old.args)) if old.args else old
    return tuple(new[root] for root in roots)


def variables(roots: Iterable[Expr]) -> set[str]:
    return {each.value for each in walk(roots) if each.op == "var"}
