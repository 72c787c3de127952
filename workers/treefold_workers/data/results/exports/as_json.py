"""JSON, which has no NaN, complex numbers or dates of its own."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from treefold_engine.chunking import box_of
from treefold_engine.dtypes import F64, I64, Array, kind
from treefold_workers.data.results.layout import ResultArray
from treefold_workers.data.results.stored_output import StoredOutput
from treefold_workers.data.sources.dates import as_dates, iso_text

VALUES_AT_ONCE = 2**16
MOST_LABELS = 2**22
"""A larger coordinate is left out of an output's labels, which are built in memory."""


def json_ready(values: Array) -> Any:
    """Nested lists, in which a duration is a count of its dtype's unit."""
    if values.dtype.kind == "M":
        return np.datetime_as_string(values).tolist()
    if values.dtype.kind == "m":
        return np.where(np.isnat(values), "NaT", values.view(I64).astype(object)).tolist()
    if values.dtype.kind == "c":
        values = np.stack([values.real, values.imag], axis=-1)
    if kind(values.dtype) != "f":
        return values.tolist()
    values = values.astype(F64)
    if np.isfinite(values).all():
        return values.tolist()
    spelled = values.astype(object)
    spelled[np.isnan(values)] = "NaN"
    spelled[values == np.inf] = "Infinity"
    spelled[values == -np.inf] = "-Infinity"
    return spelled.tolist()


def labels_of(output: StoredOutput) -> dict[str, Any]:
    coords = {}
    for name, coordinate in output.coordinates.items():
        if coordinate.size > MOST_LABELS:
            continue
        values = coordinate.read()
        coords[name] = {
            "dims": list(output.dims_of(coordinate)),
            "dtype": "str" if values.dtype.kind == "U" else values.dtype.name,
            "data": json_ready(values),
            "attrs": dict(coordinate.attrs),
        }
        if values.ndim < 2 and (dates := as_dates(values, coordinate.attrs)) is not values:
            coords[name]["text"] = iso_text(dates).tolist()
    omitted = [name for name in output.coordinates if name not in coords]
    return {
        "dims": list(output.dims),
        "attrs": dict(output.array.attrs),
        "coords": coords,
        "omitted": omitted,
    }


def stream(array: ResultArray, index: tuple[int, ...] = ()) -> Iterator[bytes]:
    """The nested lists of `array[index]`."""
    if not array.shape:
        yield _text(json_ready(array.read()))
        return
    length, *inner = array.shape[len(index) :]
    rows = VALUES_AT_ONCE // math.prod(max(1, n) for n in inner)
    yield b"["
    for start in range(0, length, max(1, rows)):
        if start:
            yield b","
        if rows:
            span = range(start, min(length, start + rows))
            values = array.read((*(range(i, i + 1) for i in index), span, *box_of(tuple(inner))))
            yield _text(json_ready(values.reshape(len(span), *inner)))[1:-1]
        else:
            yield from stream(array, (*index, start))
    yield b"]"


def stream_named(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    """An object with each output's labels and values."""
    for number, output in enumerate(outputs):
        described = {"shape": output.shape, "dtype": output.dtype.name, **labels_of(output)}
        yield (b"," if number else b"{") + _text(output.name) + b":" + _text(described)[:-1] + b',"values":'
        yield from stream(output.array)
        yield b"}"
    yield b"}"


def _text(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()
