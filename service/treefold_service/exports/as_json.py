"""JSON, which has no NaN, complex numbers or dates of its own."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from treefold_engine.chunking import box_of
from treefold_engine.labels.dates import as_dates, iso_text
from treefold_engine.labels.label_text import MOST_LABELS, json_ready
from treefold_workers.results.layout import ResultArray
from treefold_workers.results.stored_output import StoredOutput

VALUES_AT_ONCE = 2**16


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
        **({"dataset_attrs": dict(output.given)} if output.given else {}),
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
