"""Nested JSON lists as an array. A value that its dtype cannot hold is refused, never wrapped or cut."""

import math
import warnings
from typing import Any

import numpy as np

from treefold_engine.arrays.text import as_text_array
from treefold_engine.dtypes import BOOL, F64, I64, U64, Array, DType, kind, parse_dtype, real_part
from treefold_engine.errors import TreefoldError, brief, invalid, too_large

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_TEXT_NAMES = ("str", "string", "object")


def parse_inline(data: Any, dtype_name: str | None, max_rank: int, allow_text: bool = False) -> Array:
    shape, cells = _flatten(data, max_rank + 1)
    if allow_text and dtype_name and (dtype_name in _TEXT_NAMES or dtype_name.lstrip("<>|")[:1] == "U"):
        return _text(cells).reshape(shape)
    dtype = parse_dtype(dtype_name) if dtype_name else _infer(cells, allow_text)
    if dtype.kind == "c" and cells:
        if shape[-1:] != (2,):
            raise invalid(f"Write each {dtype} value as [real, imaginary]; the data's shape is {shape}.")
        values = _floats(cells, real_part(dtype)).view(dtype)
        shape = shape[:-1]
    elif dtype.kind in "mM":
        values = _times(cells, dtype)
    elif dtype.kind == "U":
        values = _text(cells)
    else:
        values = _floats(cells, dtype) if kind(dtype) in "fc" else _integers(cells, dtype)
    if len(shape) > max_rank:
        raise _too_deep(max_rank)
    return values.reshape(shape)


def _too_deep(max_rank: int) -> TreefoldError:
    return too_large(f"The data is nested too deeply; the limit is {max_rank} axes.")


def _flatten(data: Any, deepest: int) -> tuple[tuple[int, ...], list[Any]]:
    shape: list[int] = []
    cells = [data]
    while any(isinstance(cell, list | tuple) for cell in cells):
        if len(shape) == deepest:
            raise _too_deep(deepest - 1)
        lengths = {len(cell) if isinstance(cell, list | tuple) else None for cell in cells}
        if len(lengths) > 1:
            found = sorted("a single value" if n is None else f"a list of {n}" for n in lengths)
            raise invalid(
                f"The data is ragged: along axis {len(shape)} there is {found[0]} and {found[1]}. "
                "Give every list at one depth the same length."
            )
        shape.append(len(cells[0]))
        cells = [item for cell in cells for item in cell]
    return tuple(shape), cells


def _infer(cells: list[Any], allow_text: bool) -> DType:
    types = set(map(type, cells))
    if types == {bool}:
        return BOOL
    if types and types <= {bool, int}:
        return U64 if max(cells) >= 2**63 and min(cells) >= 0 else I64
    words = [cell for cell in cells if isinstance(cell, str) and cell not in _NOT_FINITE]
    if not words:
        return F64
    # A year alone, or "now", would parse too.
    if all(word == "NaT" or (word[:4].isdecimal() and word[4:5] == "-") for word in words):
        try:
            dates = _dates(words)
            return dates.dtype if dates.dtype != "datetime64" else np.dtype("datetime64[ns]")
        except ValueError:
            pass
    return np.dtype(str) if allow_text else F64


def _misfit(cell: Any, dtype: object, remedy: str) -> TreefoldError:
    return invalid(f"The value {brief(cell)} does not fit {dtype}. {remedy}")


def _text(cells: list[Any]) -> Array:
    for cell in cells:
        if not isinstance(cell, str):
            raise _misfit(cell, "labels that are text", "Give only strings, or only numbers.")
    return as_text_array(np.array(cells, object), "the inline data")


def _integers(cells: list[Any], dtype: DType) -> Array:
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for cell in cells:
        if not (isinstance(cell, int | float) and low <= cell <= high and cell == int(cell)):
            raise _misfit(cell, dtype, f"Give whole numbers from {low} to {high}, or another dtype.")
    return np.array([int(cell) for cell in cells], dtype)


def _floats(cells: list[Any], dtype: DType) -> Array:
    wide = np.array([_float(cell, dtype) for cell in cells], F64)
    with np.errstate(over="ignore"):
        values = wide.astype(dtype)
    overflowed = np.isinf(values) & np.isfinite(wide)
    if overflowed.any():
        raise _misfit(cells[int(overflowed.argmax())], dtype, "Use a wider dtype.")
    return values


def _float(cell: Any, dtype: DType) -> float:
    if isinstance(cell, str) and cell in _NOT_FINITE:
        return _NOT_FINITE[cell]
    if not isinstance(cell, int | float):
        raise _misfit(cell, dtype, 'Give numbers, or the strings "NaN", "Infinity" and "-Infinity".')
    try:
        return float(cell)
    except OverflowError:
        raise _misfit(cell, dtype, "It is too large for any dtype.") from None


def _dates(words: list[str], dtype: DType | str = "datetime64") -> Array:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Dates with a time zone are taken to UTC.
        return np.array(words, dtype)


def _times(cells: list[Any], dtype: DType) -> Array:
    return np.array([_time(cell, dtype) for cell in cells], dtype)


def _time(cell: Any, dtype: DType) -> Any:
    if cell is None or cell in ("NaT", "NaN"):
        return np.array("NaT", dtype)
    if type(cell) is int and abs(cell) < 2**63:
        return np.array(cell, dtype)
    if dtype.kind == "m":
        raise _misfit(cell, dtype, 'Give whole numbers of its unit, or "NaT".')
    try:
        if not (isinstance(cell, str) and cell.lstrip("-")[:4].isdecimal()):
            raise ValueError
        exact = _dates([cell])[0]
        year = _dates([cell], "datetime64[Y]")[0]
        held = exact.astype(dtype)
    except (ValueError, OverflowError):
        raise _misfit(cell, dtype, 'Give ISO dates, such as "2000-01-31T12:00", or "NaT".') from None
    if held.astype(exact.dtype) != exact or held.astype(year.dtype) != year:
        raise _misfit(cell, dtype, "Use a unit that is fine enough for it, and whose range reaches it.")
    return held
