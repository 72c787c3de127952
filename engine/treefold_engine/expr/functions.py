"""The functions of expressions that have no operator."""

import math

from treefold_engine.dtypes import BOOL, C64, C128, F32, F64, DType, has_nan, kind, real_part
from treefold_engine.expr.nodes import Expr, ExprTypeError, Value, apply, cast, common, const, node, typed

TRUE, FALSE = const(True, BOOL), const(False, BOOL)


def where(condition: Value, yes: Value, no: Value) -> Expr:
    yes, no = common(yes, no)
    condition = cast(condition, BOOL)
    if condition.op == "const" or yes is no:
        return no if condition is FALSE else yes
    return node("where", yes.dtype, (condition, yes, no))


def usually(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """`where`, with a hint: the condition mostly holds in every lane, so `no` is worth skipping."""
    return yes if yes is no else node("usually", yes.dtype, (condition, yes, no))


def minimum(a: Value, b: Value) -> Expr:
    """NaN wins, and -0 is below +0."""
    return apply("minimum", a, b)


def maximum(a: Value, b: Value) -> Expr:
    """NaN wins, and +0 is above -0."""
    return apply("maximum", a, b)


def _of_reals(name: str, x: Value) -> Expr:
    if typed(x).dtype.kind == "c":
        raise ExprTypeError(f"{name} is not available for complex values")
    return apply(name, x)


def sqrt(x: Value) -> Expr:
    return _of_reals("sqrt", x)


def exp(x: Value) -> Expr:
    return _of_reals("exp", x)


def log(x: Value) -> Expr:
    return _of_reals("log", x)


def log1p(x: Value) -> Expr:
    return _of_reals("log1p", x)


def floor(x: Value) -> Expr:
    return typed(x) if typed(x).dtype.kind in "biu" else _of_reals("floor", x)


def fma(a: Value, b: Value, c: Value) -> Expr:
    """`a * b + c`, rounded once in float32 and float64."""
    a, b, c = common(a, b, c)
    if a.dtype in (F32, F64):
        return node("fma", a.dtype, (a, b, c))
    return cast(fma(cast(a, F64), b, c), a.dtype) if kind(a.dtype) == "f" else a * b + c


def isnan(x: Value) -> Expr:
    """True for NaT too."""
    x = typed(x)
    return x != x if has_nan(x.dtype) else FALSE


def isfinite(x: Value) -> Expr:
    x = typed(x)
    if x.dtype.kind == "c":
        return isfinite(real(x)) & isfinite(imag(x))
    return abs(x) < math.inf if kind(x.dtype) == "f" else ~isnan(x)


def real(x: Value) -> Expr:
    x = typed(x)
    return node("real", real_part(x.dtype), (x,)) if x.dtype.kind == "c" else x


def imag(x: Value) -> Expr:
    x = typed(x)
    return node("imag", real_part(x.dtype), (x,)) if x.dtype.kind == "c" else const(0, x.dtype)


def parts(x: Expr) -> tuple[Expr, ...]:
    """A complex value's two parts, or a real value alone."""
    return (real(x), imag(x)) if x.dtype.kind == "c" else (x,)


def from_parts(values: list[Expr], dtype: DType) -> Expr:
    if dtype not in (C64, C128) or len(values) == 1:
        return cast(values[0], dtype)
    return node("complex", dtype, tuple(cast(value, real_part(dtype)) for value in values))


def bitcast(x: Expr, dtype: DType) -> Expr:
    """The same bits, read as another dtype of the same size."""
    assert x.dtype.itemsize == dtype.itemsize
    return x if x.dtype == dtype else node("bitcast", dtype, (x,))


def not_a_value(dtype: DType) -> Expr:
    """The one NaN or NaT that outputs hold."""
    return const({"c": complex(math.nan, math.nan), "m": "NaT", "M": "NaT"}.get(dtype.kind, math.nan), dtype)
