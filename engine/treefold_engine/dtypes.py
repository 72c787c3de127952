"""The dtypes that jobs may use."""

import functools
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from treefold_engine.errors import brief, invalid, suggest

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]

BOOL: DType = np.dtype("bool")
I8, I16, I32, I64 = (np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (np.dtype(f"float{bits}") for bits in (16, 32, 64))
BF16: DType = np.dtype(ml_dtypes.bfloat16)
C64, C128 = (np.dtype(f"complex{bits}") for bits in (64, 128))

NUMBERS: dict[str, DType] = {
    dtype.name: dtype
    for dtype in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128)
}


def kind(dtype: DType) -> str:
    """NumPy's kind letter, except that bfloat16 is a float."""
    return "f" if dtype.name == "bfloat16" else dtype.kind


@functools.lru_cache(256)
def is_supported(dtype: DType) -> bool:
    return dtype.name in NUMBERS or dtype.kind in "mM"


def has_nan(dtype: DType) -> bool:
    """Whether the dtype can say "no value", with NaN or NaT."""
    return kind(dtype) in "fcmM"


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def real_part(dtype: DType) -> DType:
    return {C64: F32, C128: F64}.get(dtype, dtype)


def parse_dtype(name: str, field: str | None = None) -> DType:
    """A dtype by name, in any letter case; dates carry their unit, as in `datetime64[ns]`."""
    base, bracket, unit = name.partition("[")
    if not bracket and base.lower() in NUMBERS:
        return NUMBERS[base.lower()]
    if base.lower() in ("datetime64", "timedelta64") and unit[:-1].isalpha():
        try:
            return np.dtype(f"{base.lower()}[{unit}")
        except TypeError:
            pass
    known = [*NUMBERS, "datetime64[ns]", "timedelta64[ns]"]
    raise invalid(f"Unknown dtype {brief(name)}. {suggest(name, known)}", field)
