"""Quantiles: order statistics found among integer keys, then interpolated."""

from dataclasses import dataclass

import numpy as np

from treefold_engine.dtypes import BF16, F16, F32, U8, DType, kind
from treefold_engine.errors import invalid
from treefold_engine.expr.floats import ZERO, round_to_odd, two_product, two_sum, words
from treefold_engine.expr.functions import bitcast, isfinite, maximum, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.job.model import OpSpec, as_list
from treefold_engine.ops.registry import OPS, REAL, Op, float_for, result_dtype

OPS["median"] = Op("median", "The exact median.", None, REAL, ("dtype",), unit_power=1)
OPS["quantile"] = Op(
    "quantile", "Exact quantiles, interpolated linearly.", None, REAL, ("q", "dtype"), unit_power=1
)


@dataclass(frozen=True)
class QuantileOp:
    name: str
    op: str
    q: tuple[float, ...]
    has_axis: bool
    dtype: DType


def quantile_op(spec: OpSpec, dtype: DType, field: str) -> QuantileOp:
    op = spec.name.lower()
    q = 0.5 if op == "median" else spec.q
    if q is None:
        raise invalid("The op 'quantile' needs 'q', as in {'name': 'quantile', 'q': 0.9}.", f"{field}.q")
    result = result_dtype(spec, float_for(dtype), field)
    return QuantileOp(spec.as_ or op, op, tuple(as_list(q)), isinstance(q, list), result)


def key_dtype(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _as_bits(x: Expr) -> Expr:
    return cast(x, U8) if x.dtype.kind == "b" else bitcast(x, key_dtype(x.dtype))


def to_key(x: Expr) -> Expr:
    """An unsigned integer that orders as `x` does, with -0 below +0."""
    bits, sign = _as_bits(x), 1 << (8 * x.dtype.itemsize - 1)
    if kind(x.dtype) == "f":
        return where(bits >= sign, ~bits, bits | sign)
    return bits ^ sign if x.dtype.kind == "i" else bits


def from_key(key: Expr, dtype: DType) -> Expr:
    sign = 1 << (8 * dtype.itemsize - 1)
    if kind(dtype) == "f":
        return bitcast(where(key >= sign, key ^ sign, ~key), dtype)
    return bitcast(key ^ sign, dtype) if dtype.kind == "i" else key


def interpolate(low: Expr, high: Expr, fraction: Expr, dtype: DType) -> Expr:
    """`low + (high - low) * fraction`, carried in two words and rounded at the end."""
    (a, a_rest), (b, b_rest) = ((*words(x), ZERO)[:2] for x in (low, high))
    # Huge values are halved, which is exact, so that their difference cannot overflow.
    scale = where((abs(a) > 2.0**1022) | (abs(b) > 2.0**1022), 0.5, 1.0)
    gap, gap_error = two_sum(b * scale, -a * scale)
    move, move_error = two_product(gap, fraction)
    value, error = two_sum(a * scale, move)
    value, error = two_sum(value, error + (move_error + (gap_error + (b_rest - a_rest)) * fraction + a_rest))
    between = (round_to_odd(value, error) if dtype in (F16, BF16, F32) else value) / scale
    between = where(isfinite(a) & isfinite(b), between, a + b)
    return cast(where(fraction == 0, a, where(low == high, maximum(a, b), between)), dtype)
