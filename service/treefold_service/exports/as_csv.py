"""CSV with a row for each element: its dimensions' labels, its other coordinates, then the outputs."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.arrays.boxes import slabs
from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import BF16, F16, F32, I64, Array
from treefold_engine.labels.dates import as_dates, is_cf_duration, iso_text
from treefold_workers.results.layout import ResultArray
from treefold_workers.results.stored_output import StoredOutput

CELLS_AT_ONCE = 2**17

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]\d+(\.\d*)?")

NamedAxis = tuple[str, int]
"""A dimension's key, and how many earlier axes of the same array have that key too."""


@dataclass(frozen=True)
class _Column:
    title: str
    axes: tuple[NamedAxis, ...]
    array: ResultArray | None
    """None for a dimension without labels, which shows positions."""
    part: str | None = None
    """`real` or `imag`."""


def stream(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    """Outputs that lack a dimension of the others, such as a mean beside quantiles, repeat along it."""
    lengths: dict[NamedAxis, int] = {}
    labels: dict[NamedAxis | str, _Column] = {}
    for output in sorted(outputs, key=lambda output: -len(output.shape)):
        for axis, dim, length in zip(_axes(output.array), output.dims, output.shape, strict=True):
            lengths[axis] = length
            labels[axis] = _Column(dim, (axis,), output.coordinates.get(dim))
    for output in outputs:
        for name, coordinate in output.coordinates.items():
            if name not in output.dims:
                labels[name] = _Column(name, _axes(coordinate), coordinate)
    columns = list(labels.values())
    for output in outputs:
        axes = _axes(output.array)
        if output.dtype.kind == "c":
            columns += [
                _Column(f"{output.name}_{part}", axes, output.array, part) for part in ("real", "imag")
            ]
        else:
            columns.append(_Column(output.name, axes, output.array))

    yield _rows([[_inert(column.title) for column in columns]])
    for box in slabs(tuple(lengths.values()), max(1, CELLS_AT_ONCE // len(columns))):
        yield _rows(zip(*(_cells(column, list(lengths), box) for column in columns), strict=True))


def _axes(array: ResultArray) -> tuple[NamedAxis, ...]:
    return tuple((dim, array.dims[:axis].count(dim)) for axis, dim in enumerate(array.dims))


def _cells(column: _Column, table: list[NamedAxis], box: Box) -> list[str]:
    places = [table.index(axis) for axis in column.axes]
    if column.array is None:
        span = box[places[0]]
        texts = np.arange(span.start, span.stop).astype(str)
    else:
        values = column.array.read(tuple(box[place] for place in places))
        texts = _described(getattr(values, column.part) if column.part else values, column.array.attrs)
    spread = [len(span) if place in places else 1 for place, span in enumerate(box)]
    texts = texts.astype(object).transpose(np.argsort(places)).reshape(spread)
    cells: list[str] = np.broadcast_to(texts, shape_of(box)).ravel().tolist()
    return cells


def _described(values: Array, attrs: Mapping[str, Any]) -> Array:
    texts = _texts(as_dates(values, attrs))
    if is_cf_duration(attrs) and "units" in attrs:
        texts = np.where(texts == "NaN", "NaT", np.strings.add(texts, f" {attrs['units']}"))
    return np.where(values == attrs["_FillValue"], "NaN", texts) if "_FillValue" in attrs else texts


def _texts(values: Array) -> Array:
    if values.dtype.kind in "MO":
        return iso_text(values)
    if values.dtype.kind == "U":
        return np.array([_inert(text) for text in values.ravel().tolist()], str).reshape(values.shape)
    if values.dtype.kind == "m":  # As in "90 s", which pandas.to_timedelta reads.
        unit, scale = np.datetime_data(values.dtype)
        return np.where(
            np.isnat(values), "NaT", np.strings.add((values.view(I64) * scale).astype(str), f" {unit}")
        )
    if values.dtype in (BF16, F16):
        values = values.astype(F32)
    return np.where(values != values, "NaN", values.astype(str))


def _inert(text: str) -> str:
    """A spreadsheet would run text that begins like a formula. An apostrophe makes it show it."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _rows(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="replace")
