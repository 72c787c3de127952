"""A `Decoding` as expressions: kernels compile them for operands, and NumPy evaluates them for labels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import Array, DType, native, real_part
from treefold_engine.expr.functions import FALSE, parts
from treefold_engine.expr.interpret import evaluate
from treefold_engine.expr.nodes import Expr, cast, const, var
from treefold_engine.inputs import Decoding

_RULES = ("valid_min", "valid_max", "scale", "offset")


class Form(NamedTuple):
    """The shape of a decoding. Its numbers are scalars, so that files packed differently share a kernel."""

    stored: DType
    unpacked: DType
    decoded: DType
    missing: int
    rules: tuple[str, ...]


def form_of(stored: DType, decoding: Decoding) -> tuple[Form, list[np.generic]]:
    """The form, and its numbers in the order that `decode` asks for them."""
    stored = native(stored)
    rules = tuple(rule for rule in _RULES if getattr(decoding, rule) is not None)
    numbers = list(np.array(decoding.missing, stored).view(real_part(stored))) if decoding.missing else []
    for rule in rules:
        dtype = stored if "valid" in rule else decoding.unpacked
        numbers.append(dtype.type(getattr(decoding, rule)))
    return Form(stored, decoding.unpacked, decoding.dtype, len(decoding.missing), rules), numbers


def decode(raw: Expr, form: Form, scalar: Callable[[DType], Expr]) -> tuple[Expr, Expr]:
    """The value, and whether it is declared missing."""
    missing = FALSE
    for _ in range(form.missing):
        matches = [part == scalar(part.dtype) for part in parts(raw)]
        missing |= matches[0] & matches[-1]
    if "valid_min" in form.rules:
        missing |= raw < scalar(raw.dtype)
    if "valid_max" in form.rules:
        missing |= raw > scalar(raw.dtype)
    value = cast(raw, form.unpacked)
    if "scale" in form.rules:
        value *= scalar(form.unpacked)
    if "offset" in form.rules:
        value += scalar(form.unpacked)
    return cast(value, form.decoded), missing


def decode_array(stored: Array, decoding: Decoding) -> tuple[Array, ...]:
    """As `decode`, with NumPy."""
    form, numbers = form_of(stored.dtype, decoding)
    if not numbers:  # Text and dates too, which expressions cannot cast.
        return stored.astype(decoding.dtype, copy=False), np.broadcast_to(False, stored.shape)
    unused = iter(numbers)
    roots = decode(var("stored", form.stored), form, lambda dtype: const(next(unused), dtype))
    return evaluate(roots, {"stored": stored})


def with_gaps(values: Array, gaps: Array) -> tuple[Array, Decoding]:
    """Stored values and the decoding under which they are missing at `gaps`, and nowhere else."""
    dtype = values.dtype
    if not gaps.any():
        return values, Decoding(dtype)
    if dtype.kind not in "biu":
        blank = {"m": "NaT", "M": "NaT", "U": ""}.get(dtype.kind, np.nan)
        return np.where(gaps, np.array(blank, dtype), values), Decoding(dtype)
    marker = _unused(values)
    return np.where(gaps, marker, values), Decoding(dtype, (marker,))


def _unused(values: Array) -> np.generic:
    """A whole number that is not among the values, in their dtype or else in a wider one."""
    if values.dtype.kind == "b":
        return np.int8(-1)
    bounds, number = np.iinfo(values.dtype), values.dtype.type
    for end in (bounds.min, bounds.max):
        if not (values == end).any():
            return number(end)  # type: ignore[no-any-return]
    if values.itemsize < 8:
        return np.dtype(f"i{2 * values.itemsize}").type(bounds.min - 1)  # type: ignore[no-any-return]
    return np.setdiff1d(values[values < bounds.max] + number(1), values)[0]  # type: ignore[no-any-return]
