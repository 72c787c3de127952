"""float16 and bfloat16 by bit operations. LLVM's conversions call runtime symbols that a JIT lacks."""

import math

from treefold_engine.dtypes import BF16, F32, F64, U16, U32, U64, DType
from treefold_engine.expr.functions import bitcast, where
from treefold_engine.expr.nodes import Expr, cast
from treefold_engine.rounding import float_format


def from_bits(bits: Expr, dtype: DType) -> Expr:
    """The float32 that 16 stored bits stand for."""
    wide = cast(bits, U32)
    if dtype == BF16:
        return bitcast(wide << 16, F32)
    size = wide & 0x7FFF
    subnormal = bitcast(cast(cast(size, U16), F32) * 2.0**-24, U32)
    normal = (size << 13) + where(size >= 0x7C00, cast(224 << 23, U32), 112 << 23)
    return bitcast(where(size < 0x400, subnormal, normal) | ((wide & 0x8000) << 16), F32)


def to_bits(value: Expr, dtype: DType) -> Expr:
    """The 16 bits of a float32 that `dtype` holds exactly."""
    bits = bitcast(value, U32)
    if dtype == BF16:
        return cast(bits >> 16, U16)
    size = abs(value)
    subnormal = bitcast(size + 0.5, U32) & 0x3FF
    normal = ((bits >> 13) - where(size < math.inf, cast(112 << 10, U32), 224 << 10)) & 0x7FFF
    return cast(where(size < 2.0**-14, subnormal, normal) | ((bits >> 16) & 0x8000), U16)


def round_to(value: Expr, dtype: DType) -> Expr:
    """Round any real value once to `dtype`, and hold it in a float32."""
    precision, least, overflow = float_format(dtype)
    wide = cast(value, F64)
    size = where(abs(wide) > 2.0**overflow, 2.0**overflow, abs(wide))
    # Adding a number whose last bit is the target's last bit rounds there.
    rounder = bitcast(bitcast(size, U64) & (0x7FF << 52), F64) * 2.0 ** (53 - precision)
    rounder = where(rounder > 2.0 ** (least + 52), rounder, 2.0 ** (least + 52))
    size = (size + rounder) - rounder
    size = where(size >= 2.0**overflow, math.inf, size)
    signed = bitcast(bitcast(size, U64) | (bitcast(wide, U64) & (1 << 63)), F64)
    return where(wide != wide, math.nan, cast(signed, F32))
