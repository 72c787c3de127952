"""The functions of expressions that have no operator."""

import math
import operator
from functools import reduce

import numpy as np

from treefold_engine.dtypes import BOOL, C64, C128, F32, F64, DType, has_nan, kind, real_part
from treefold_engine.expr.nodes import Expr, ExprLike, ExprTypeError, apply, cast, common, const, node, typed
from treefold_engine.rounding import float_format

TRUE, FALSE = const(True, BOOL), const(False, BOOL)
MOST_FACTORS = 16
"""A constant whole power up to this is multiplied out."""


def where(condition: ExprLike, yes: ExprLike, no: ExprLike) -> Expr:
    yes, no = common(yes, no)
    condition = cast(condition, BOOL)
    if condition.op == "const" or yes is no:
        return no if condition is FALSE else yes
    return node("where", yes.dtype, (condition, yes, no))


def any_of(*conditions: Expr) -> Expr:
    distinct = dict.fromkeys(each for each in conditions if each is not FALSE)
    return reduce(operator.or_, distinct) if distinct else FALSE


def usually(condition: Expr, yes: Expr, no: Expr) -> Expr:
    """`where`, with a hint: the condition mostly holds in every lane, so `no` is worth skipping."""
    return yes if yes is no else node("usually", yes.dtype, (condition, yes, no))


def minimum(a: ExprLike, b: ExprLike) -> Expr:
    """NaN wins, and -0 is below +0."""
    return apply("minimum", a, b)


def maximum(a: ExprLike, b: ExprLike) -> Expr:
    """NaN wins, and +0 is above -0."""
    return apply("maximum", a, b)


def clip(x: ExprLike, low: ExprLike, high: ExprLike) -> Expr:
    """NaN wins, then `high`. A whole bound that an integer cannot pass need not fit its dtype."""
    if isinstance(x, Expr) and x.dtype.kind in "iu":
        bounds = np.iinfo(x.dtype)
        low = max(low, bounds.min) if isinstance(low, int) else low
        high = min(high, bounds.max) if isinstance(high, int) else high
    x, low, high = common(x, low, high)
    return minimum(maximum(x, low), high)


def _refuse_complex(name: str, *args: ExprLike) -> None:
    if any(isinstance(arg, complex) or (isinstance(arg, Expr) and arg.dtype.kind == "c") for arg in args):
        raise ExprTypeError(f"{name} is not available for complex values")


def _of_reals(name: str, *args: ExprLike) -> Expr:
    """NumPy would take the root of a byte in float16."""
    _refuse_complex(name, *args)
    result = apply(name, *args)
    are_whole = all(arg.dtype.kind in "biu" for arg in args if isinstance(arg, Expr))
    if are_whole and result.dtype.kind == "f":
        return apply(name, *(cast(arg, F64) for arg in args))
    return result


def sqrt(x: ExprLike) -> Expr:
    return _of_reals("sqrt", x)


def exp(x: ExprLike) -> Expr:
    return _of_reals("exp", x)


def log(x: ExprLike) -> Expr:
    return _of_reals("log", x)


def log1p(x: ExprLike) -> Expr:
    return _of_reals("log1p", x)


def log10(x: ExprLike) -> Expr:
    return _of_reals("log10", x)


def sin(x: ExprLike) -> Expr:
    return _of_reals("sin", x)


def cos(x: ExprLike) -> Expr:
    return _of_reals("cos", x)


def tan(x: ExprLike) -> Expr:
    return _of_reals("tan", x)


def arcsin(x: ExprLike) -> Expr:
    return _of_reals("arcsin", x)


def arccos(x: ExprLike) -> Expr:
    return _of_reals("arccos", x)


def arctan(x: ExprLike) -> Expr:
    return _of_reals("arctan", x)


def radians(x: ExprLike) -> Expr:
    return _of_reals("deg2rad", x)


def degrees(x: ExprLike) -> Expr:
    return _of_reals("rad2deg", x)


def arctan2(y: ExprLike, x: ExprLike) -> Expr:
    return _of_reals("arctan2", y, x)


def hypot(x: ExprLike, y: ExprLike) -> Expr:
    return _of_reals("hypot", x, y)


def power(base: ExprLike, exponent: ExprLike) -> Expr:
    """Integers wrap. A complex base takes only the powers that are multiplied out."""
    general = apply("power", base, exponent)
    base, exponent = general.args
    if exponent.op != "const" or complex(exponent.value).imag:
        return _of_reals("power", base, exponent)
    number = complex(exponent.value).real
    if number < 0 and base.dtype.kind == "i":
        raise ExprTypeError("integers have no negative powers. Cast to a float first")
    if number == 0.5:
        return sqrt(base)
    if not number.is_integer() or abs(number) > MOST_FACTORS:
        return _of_reals("power", base, exponent)
    if kind(base.dtype) == "f" and number not in (-1, 0, 1, 2):
        return node("whole_power", base.dtype, (base, exponent))
    product = reduce(operator.mul, [base] * abs(int(number))) if number else const(1, base.dtype)
    return 1 / product if number < 0 else product


def sign(x: ExprLike) -> Expr:
    """-1, 0 or 1, and NaN for NaN."""
    (x,) = _of_reals("sign", x).args
    return where(isnan(x), x, cast(x > 0, x.dtype) - cast(x < 0, x.dtype))


def signbit(x: Expr) -> Expr:
    """Of a float. True for -0 too."""
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) < 0


def copysign(size: Expr, signed: Expr) -> Expr:
    return where(signbit(signed), -abs(size), abs(size))


def round_(x: ExprLike) -> Expr:
    """The nearest whole number, and the even one of two."""
    _refuse_complex("round", x)
    x = typed(x)
    if kind(x.dtype) != "f":
        return x
    # From here on every float is whole, so adding it rounds.
    whole = 2.0 ** (float_format(x.dtype)[0] - 1)
    return where(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x)


def ceil(x: ExprLike) -> Expr:
    _refuse_complex("ceil", x)
    x = typed(x)
    if kind(x.dtype) != "f":
        return x
    nearest = round_(x)
    return where(nearest < x, copysign(nearest + 1, x), nearest)


def floor(x: ExprLike) -> Expr:
    return typed(x) if typed(x).dtype.kind in "biu" else _of_reals("floor", x)


def fma(a: ExprLike, b: ExprLike, c: ExprLike) -> Expr:
    """`a * b + c`, rounded once in float32 and float64."""
    a, b, c = common(a, b, c)
    if a.dtype in (F32, F64):
        return node("fma", a.dtype, (a, b, c))
    return cast(fma(cast(a, F64), b, c), a.dtype) if kind(a.dtype) == "f" else a * b + c


def isnan(x: ExprLike) -> Expr:
    """True for NaT too."""
    x = typed(x)
    return x != x if has_nan(x.dtype) else FALSE


def isfinite(x: ExprLike) -> Expr:
    x = typed(x)
    if x.dtype.kind == "c":
        return isfinite(real(x)) & isfinite(imag(x))
    return abs(x) < math.inf if kind(x.dtype) == "f" else ~isnan(x)


def real(x: ExprLike) -> Expr:
    x = typed(x)
    return node("real", real_part(x.dtype), (x,)) if x.dtype.kind == "c" else x


def imag(x: ExprLike) -> Expr:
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
