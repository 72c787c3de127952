"""Evaluate expressions with NumPy: for checking a reducer's laws, and as a second opinion on the compiler."""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from treefold_engine.dtypes import BF16, F32, F64, Array, DType, kind
from treefold_engine.expr.elementary import spelled_out
from treefold_engine.expr.nodes import Expr, walk
from treefold_engine.rounding import round_ratio


def evaluate(roots: Iterable[Expr], inputs: Mapping[str, Array]) -> tuple[Array, ...]:
    """The roots' values, broadcast to the inputs' common shape."""
    roots = spelled_out(roots)
    shape = np.broadcast_shapes(*(array.shape for array in inputs.values()))
    values: dict[Expr, Array] = {}
    with np.errstate(all="ignore"):
        for each in walk(roots):
            args = [values[arg] for arg in each.args]
            if each.op == "table":
                result = np.frombuffer(each.value, each.dtype)
            elif not args:
                result = inputs[each.value] if each.op == "var" else each.value
            elif each.op in _OWN_MEANING:
                result = _OWN_MEANING[each.op](each.dtype, *args)
            else:
                result = getattr(np, each.op)(*args)
            values[each] = np.asarray(result, each.dtype)
    return tuple(np.broadcast_to(values[root], shape) for root in roots)


def _cast(dtype: DType, x: Array) -> Array:
    if kind(x.dtype) == "f" and dtype.kind in "iu":
        wide = np.nan_to_num(x.astype(F64), nan=0)
        bounds = np.iinfo(dtype)
        inside = np.where((wide > bounds.min) & (wide < bounds.max), wide, 0).astype(dtype)
        return np.where(wide >= bounds.max, bounds.max, np.where(wide <= bounds.min, bounds.min, inside))
    if dtype == BF16:
        # ml_dtypes goes through float32, which rounds twice unless the first rounding is to odd.
        wide = x.astype(F64)
        narrow = wide.astype(F32)
        bits = narrow.view(np.uint32) - (np.abs(narrow) > np.abs(wide))
        return np.where(np.abs(narrow - wide) > 0, np.asarray(bits | 1).view(F32), narrow).astype(BF16)
    return (x.astype(F32) if x.dtype == BF16 else x).astype(dtype)


def _fma(dtype: DType, a: Array, b: Array, c: Array) -> Any:
    def one(a: float, b: float, c: float) -> float:
        if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
            return a * b + c
        if not math.isfinite(c):
            return c
        return round_ratio(*(Fraction(a) * Fraction(b) + Fraction(c)).as_integer_ratio(), dtype)

    return np.frompyfunc(one, 3, 1)(a.astype(F64), b.astype(F64), c.astype(F64))


def _extreme(ufunc: np.ufunc, negative_zero_wins: bool) -> Callable[[DType, Array, Array], Any]:
    def pick(dtype: DType, a: Array, b: Array) -> Any:
        if kind(dtype) != "f":
            return ufunc(a, b)
        return np.where(a == b, np.where(np.signbit(a) == negative_zero_wins, a, b), ufunc(a, b))

    return pick


def _complex(dtype: DType, real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), dtype)
    result.real, result.imag = real, imag
    return result


def _multiply(dtype: DType, a: Array, b: Array) -> Any:
    if dtype.kind != "c":
        return a * b
    # NumPy fuses these multiplies and adds on some processors only.
    return _complex(dtype, a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


_OWN_MEANING: dict[str, Callable[..., Any]] = {
    "cast": _cast,
    "bitcast": lambda dtype, x: x.view(dtype),
    "usually": lambda dtype, holds, yes, no: np.where(holds, yes, no),
    "entry": lambda dtype, table, index: table[index],
    "fma": _fma,
    "complex": _complex,
    "multiply": _multiply,
    "minimum": _extreme(np.minimum, negative_zero_wins=True),
    "maximum": _extreme(np.maximum, negative_zero_wins=False),
}
