"""NumPy's and xarray's elementwise functions, as expressions that give their answers."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from treefold._lazy.combining import UNNAMED, Operand, combine, sample
from treefold._lazy.errors import Unsupported
from treefold._lazy.nodes import literal
from treefold._lazy.positions import transposed
from treefold._lazy.value import Value, constant
from treefold._receiving.arrays import dtype_named
from treefold_engine.errors import suggest

MOST_LISTED = 64
"""The values that one `isin` of an expression lists."""

_SAME_NAME = (
    "sqrt exp log log1p log10 sin cos tan arcsin arccos arctan radians degrees floor ceil sign real imag"
)
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "power": "**",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "left_shift": "<<",
    "right_shift": ">>",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_TEMPLATES = {
    **{name: f"{name}({{}})" for name in _SAME_NAME.split()},
    **{name: f"{name}({{}}, {{}})" for name in ("minimum", "maximum", "hypot", "arctan2")},
    **{name: f"({{}} {symbol} {{}})" for name, symbol in _OPERATORS.items()},
    "negative": "(-{})",
    "positive": "{}",
    "invert": "(~{})",
    "absolute": "abs({})",
    "deg2rad": "radians({})",
    "rad2deg": "degrees({})",
    "isnan": "isnull({})",
    "isnat": "isnull({})",
    "isfinite": "fillna(isfinite({}), False)",
    "isinf": "fillna(abs({}) == inf, False)",
}
_WIDENED = ("add", "subtract", "multiply", "power")
_OF_BITS = ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
_OF_TRUTHS = {"add": "bitwise_or", "multiply": "bitwise_and"}


def apply(name: str, *operands: Operand) -> Value:
    """The NumPy function of that name."""
    kinds = "".join(map(_kind, operands))
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    if name in _COMPARISONS:
        return _compare(name, kinds, *operands)
    if name not in _TEMPLATES:
        known = sorted([*_TEMPLATES, *_COMPARISONS, *_COMPOSED])
        raise Unsupported(f"Lazy arrays have no np.{name}. {suggest(name, known)}")
    if set(kinds) - set("biufcV"):
        return _of_labels(name, kinds, *operands)
    if name in _OF_BITS and any(map(_is_whole, operands)):
        whole = [cast(each, np.int64) if _is_whole(each) else each for each in operands]
        return replace(with_gaps(apply(name, *whole)), is_whole=True)
    if kinds == "bb" and name in _OF_TRUTHS:
        return apply(_OF_TRUTHS[name], *operands)
    if name in _WIDENED and kinds != "bb" and not set(kinds) - set("biu"):
        whole = [cast(each, np.int64) if _kind(each) == "b" else each for each in operands]
        return combine(_TEMPLATES[name], partial(getattr(np, name), dtype=np.int64, casting="unsafe"), *whole)
    if name == "negative" and kinds in "iu":
        return apply("subtract", 0, *operands)
    return combine(_TEMPLATES[name], getattr(np, name), *operands)


def _kind(operand: Operand) -> str:
    return str(operand.dtype.kind if isinstance(operand, Value) else np.dtype(type(operand)).kind)


def _is_whole(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.is_whole


def _is_known(*operands: Operand) -> bool:
    return all(each.known is not None for each in operands if isinstance(each, Value))


def _of_labels(name: str, kinds: str, *operands: Operand) -> Value:
    """Dates, durations and text. Of coordinates, the service is asked only for a date and a lead time."""
    is_lead = name == "add" and kinds in ("Mm", "Om") and all(getattr(each, "node", 0) for each in operands)
    template = _TEMPLATES[name] if is_lead or not _is_known(*operands) else None
    return combine(template, getattr(np, name), *operands)


def _compare(name: str, kinds: str, a: Operand, b: Operand) -> Value:
    """A comparison with a missing value is false, or true for `!=`."""
    template: str | None = f"({{}} {_COMPARISONS[name]} {{}})"
    if any(each.can_be_missing if isinstance(each, Value) else each != each for each in (a, b)):
        template = f"fillna({{}} {_COMPARISONS[name]} {{}}, {name == 'not_equal'})"
    if set(kinds) & set("OMmS") and _is_known(a, b):
        template = None
    return combine(template, getattr(np, name), a, b)


def cast(operand: Operand, dtype: Any) -> Operand:
    return astype(operand, dtype) if isinstance(operand, Value) else np.dtype(dtype).type(operand).item()


def astype(value: Value, dtype: Any) -> Value:
    wanted = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    if wanted == value.dtype:
        return value
    template = f"{wanted.name}({{}})" if value.is_number and wanted.kind in "biufcV" else None
    if template and wanted.kind == "b":
        template = "fillna({} != 0, True)" if value.can_be_missing else "({} != 0)"

    def astype(array: Any) -> Any:
        return array.astype(wanted)

    return like(value, combine(template, astype, value))


def like(value: Value, result: Value) -> Value:
    return replace(result, name=value.name, attrs=value.attrs)


def truth(operand: Operand) -> Operand:
    return cast(operand, bool)


def with_gaps(value: Value) -> Value:
    """In the dtype that xarray gives it to hold NaN. A bool becomes a float, not an object."""
    if value.dtype.kind not in "biu":
        return value
    return astype(value, np.float32 if value.dtype.kind != "b" and value.dtype.itemsize <= 2 else np.float64)


def choose(condition: Operand, yes: Operand, no: Operand) -> Value:
    """With the dimensions of `yes` first."""
    dtype = _shared_dtype(yes, no)
    if dtype.kind in "biufcV":
        yes, no = cast(yes, dtype), cast(no, dtype)
        if not isinstance(yes, Value) and not isinstance(no, Value):
            yes = replace(constant(np.array(yes, dtype)), name=UNNAMED)
    is_spelled = dtype.kind in "biufcV" or not _is_known(condition, yes, no)

    def where(yes: Any, condition: Any, no: Any) -> Any:
        return np.where(condition, yes, no)

    return combine("({} if {} else {})" if is_spelled else None, where, yes, truth(condition), no)


def _shared_dtype(a: Operand, b: Operand) -> np.dtype[Any]:
    if set(_kind(a) + _kind(b)) - set("biufc"):
        return np.asarray(sample(a)).dtype
    first = xr.DataArray(sample(a)) if isinstance(a, Value) else a
    dtype: np.dtype[Any] = np.asarray(xr.where(np.ones(1, bool), first, sample(b))).dtype  # type: ignore[no-untyped-call]
    return np.dtype(np.float64) if dtype.kind == "O" else dtype


def masked(value: Value, condition: Operand) -> Value:
    """Missing where the condition is false."""
    if value.is_number:
        return like(value, choose(condition, with_gaps(value), math.nan))

    def where(array: Any, condition: Any) -> Any:
        array, condition = np.broadcast_arrays(array, condition)
        return xr.DataArray(array).where(condition).values

    template = None if _is_known(value, condition) else "({} if {} else nan)"
    return like(value, combine(template, where, value, truth(condition)))


def replaced(value: Value, condition: Operand, other: Operand) -> Value:
    """With `other` where the condition is false."""
    return like(value, choose(condition, value, other))


def np_where(condition: Operand, yes: Operand, no: Operand) -> Value:
    order = [dim for each in (condition, yes, no) if isinstance(each, Value) for dim in each.dims]
    return transposed(choose(condition, yes, no), order)


def isnull(value: Value) -> Value:
    template = "isnull({})" if value.is_number or value.known is None else None
    return combine(template, lambda array: xr.Variable(range(array.ndim), array).isnull().values, value)


def notnull(value: Value) -> Value:
    return apply("invert", isnull(value))


def fillna(value: Value, other: Operand) -> Value:
    if not value.is_number:
        return like(value, choose(notnull(value), value, other))
    dtype = _shared_dtype(value, other)
    filled = combine(
        "fillna({}, {})", lambda a, b: np.where(a == a, a, b), astype(value, dtype), cast(other, dtype)
    )
    return like(value, filled)


def clip(value: Value, low: Operand | None, high: Operand | None) -> Value:
    if low is not None and high is not None:
        return like(value, combine("clip({}, {}, {})", np.clip, value, low, high))
    if low is not None:
        return like(value, apply("maximum", value, low))
    return value if high is None else like(value, apply("minimum", value, high))


def isin(value: Value, wanted: Any) -> Value:
    items = np.asarray(sorted(wanted) if isinstance(wanted, set | frozenset) else wanted).ravel()
    items = items[items == items]
    if value.known is not None and not (value.is_number and 0 < len(items) <= MOST_LISTED):
        return combine(None, lambda array: np.isin(array, items), value)
    if len(items) > MOST_LISTED:
        return apply("bitwise_or", *(isin(value, half) for half in np.array_split(items, 2)))
    # NumPy compares in the dtype that the two share, where an expression's literals are weak.
    compared = astype(value, np.result_type(value.dtype, items.dtype)) if value.dtype.kind == "f" else value
    template = f"isin({{}}, [{', '.join(map(literal, items.tolist()))}])"
    template = f"fillna({template}, False)" if value.can_be_missing else template
    return combine(template, lambda array: np.isin(array, items), compared)


def rounded(value: Value, decimals: int = 0) -> Value:
    """As NumPy does it: scaled, rounded to even, and scaled back."""
    if value.dtype.kind in "biu":
        return value if decimals >= 0 else astype(rounded(astype(value, float), decimals), value.dtype)
    if not decimals:
        return combine("round({})", np.round, value)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = 10.0 ** abs(decimals)
    return apply(back, rounded(apply(there, value, scale)), scale)


def broadcast(value: Value, frame: Value) -> Value:
    """Repeated along the dimensions of `frame` that it lacks."""
    for dim in frame.dims:
        if dim not in value.sizes:
            everywhere = constant(np.ones(frame.sizes[dim], bool), [dim])
            labels = {dim: frame.coords[dim]} if dim in frame.coords else {}
            value = like(value, choose(replace(everywhere, coords=labels), value, value))
    return value


def _as_float(value: Value) -> Value:
    return astype(value, np.sqrt(sample(value)).dtype)


def _ignoring_gaps(name: str, a: Operand, b: Operand) -> Value:
    def either(first: Operand, second: Operand) -> Operand:
        return fillna(first, second) if isinstance(first, Value) else second if first != first else first

    return apply(name, either(a, b), either(b, a))


def _truncated(value: Value) -> Value:
    return choose(apply("less", value, 0), apply("ceil", value), apply("floor", value))


_COMPOSED: dict[str, Callable[..., Value]] = {
    "logical_and": lambda a, b: apply("bitwise_and", truth(a), truth(b)),
    "logical_or": lambda a, b: apply("bitwise_or", truth(a), truth(b)),
    "logical_xor": lambda a, b: apply("bitwise_xor", truth(a), truth(b)),
    "logical_not": lambda x: apply("invert", truth(x)),
    "square": lambda x: apply("multiply", x, x),
    "reciprocal": lambda x: astype(apply("divide", 1, x), x.dtype),
    "fabs": lambda x: apply("absolute", _as_float(x)),
    "rint": lambda x: rounded(_as_float(x)),
    "trunc": _truncated,
    "log2": lambda x: apply("divide", apply("log", x), math.log(2)),
    "exp2": lambda x: apply("power", 2.0, _as_float(x)),
    "float_power": lambda a, b: apply("power", cast(a, float), cast(b, float)),
    "fmax": partial(_ignoring_gaps, "maximum"),
    "fmin": partial(_ignoring_gaps, "minimum"),
    "round": rounded,
    "around": rounded,
    "clip": clip,
    "where": np_where,
}
