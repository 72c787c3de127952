"""Arrays and DataArrays as sources: inline when small, else uploaded."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from treefold._sending.npy import NpyStream
from treefold._sending.values import has_mask, plain
from treefold._transport import Transport
from treefold_engine.errors import brief, invalid, unreadable

INLINE_ELEMENTS = 1024
"""Up to here an array rides in the job, which saves the requests to upload and delete it."""
INLINE_INPUT_ELEMENTS = 2**14
"""For an analysis's inputs, which are mostly labels: decades of days keep a job file self-contained."""


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def is_labelled(value: Any) -> bool:
    return is_array(value) and hasattr(value, "dims") and hasattr(value, "attrs")


class Uploads:
    """Turns arrays into sources, and remembers the uploads that this took."""

    def __init__(self, transport: Transport) -> None:
        self.ids: list[str] = []
        self._transport = transport

    def lasting_source(self, value: Any) -> dict[str, Any]:
        """A source that is uploaded whatever its size."""
        if isinstance(value, str | os.PathLike):
            return {"upload": self._upload_file(os.fspath(value))}
        return self.source(value, "source", inline=0)

    def source(self, value: Any, field: str, inline: int = INLINE_ELEMENTS) -> dict[str, Any]:
        if has_mask(value):
            raise invalid(
                f"{field}: the mask would be lost here. Pass the masked array to the job itself.", field
            )
        if not is_labelled(value):
            return self._values(value, field, inline)
        coords = getattr(value, "coords", {})
        holds_objects = field.startswith("inputs.") and value.dtype.kind == "O"
        if holds_objects:
            values = self.coordinate(value, field, inline)
        else:
            values = self._values(getattr(value, "variable", value), field, inline)
        name = getattr(value, "name", None)
        is_named = field == "source" and isinstance(name, str) and 0 < len(name) < 256
        return {
            **({"name": name} if is_named else {}),
            "attrs": _descriptions(value.attrs),
            **values,
            "dims": [str(dim) for dim in value.dims],
            "coords": {
                str(name): self.coordinate(coords[name], field, max(inline, INLINE_ELEMENTS))
                for name in coords
            },
        }

    def coordinate(self, labels: Any, field: str, inline: int = INLINE_ELEMENTS) -> dict[str, Any]:
        values, encoding = as_labels(np.asarray(labels))
        attrs = _descriptions(getattr(labels, "attrs", {})) | encoding
        spec = {**self._values(values, field, inline), "attrs": attrs}
        return {**spec, "dims": [str(dim) for dim in labels.dims]} if is_labelled(labels) else spec

    def _values(self, array: Any, field: str, inline: int) -> dict[str, Any]:
        is_lazy = hasattr(array, "chunks") and isinstance(getattr(array, "dtype", None), np.dtype)
        if not is_lazy or math.prod(array.shape) <= inline:
            array = np.asarray(array)
        if array.dtype.kind in "OST" and _may_be_text(field):
            array = _as_group_labels(np.asarray(array), field)
        if array.dtype.hasobject or array.dtype.names:
            detail = f"{field} has dtype {array.dtype}, which cannot be reduced. Convert it with astype()."
            raise invalid(detail, field)
        is_number = array.dtype.kind in "biuf" and array.dtype.itemsize <= 8
        is_label = array.dtype.kind in "mMU" and field.startswith("inputs.")
        if (is_number or is_label) and 0 < math.prod(array.shape) <= inline:
            return {
                "data": plain(array, "data"),
                "dtype": "str" if array.dtype.kind == "U" else array.dtype.name,
            }
        stream = NpyStream(array)
        return {"upload": self._upload(stream, stream.size)}

    def _upload_file(self, path: str) -> str:
        try:
            with open(path, "rb") as file:

                def pieces() -> Iterator[bytes]:
                    file.seek(0)
                    return iter(lambda: file.read(2**20), b"")

                return self._upload(pieces, os.fstat(file.fileno()).st_size)
        except OSError as error:
            raise unreadable(f"Cannot read {path}: {error.strerror}.") from None

    def _upload(self, body: Callable[[], Iterable[bytes | memoryview]], size: int) -> str:
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        self.ids.append(self._transport.json("POST", "/v1/uploads", body=body, headers=headers)["id"])
        return self.ids[-1]


def as_labels(values: Any) -> tuple[Any, dict[str, str]]:
    """Objects as numbers or text, with the attributes that say so."""
    if values.dtype.kind == "O" and values.size and hasattr(values.flat[0], "calendar"):
        return _encode_calendar_dates(values)
    return _as_text(values) if values.dtype.kind in "OS" else values, {}


def _may_be_text(field: str) -> bool:
    return field.endswith("groupby.labels") or field.startswith("inputs.")


def _descriptions(attrs: dict[Any, Any]) -> dict[str, str]:
    """The attributes that say what values are. Those that say how to decode them have been applied."""
    return {
        key: attrs[key]
        for key in ("units", "calendar", "long_name", "standard_name", "treefold_intervals")
        if isinstance(attrs.get(key), str)
    }


def _as_text(values: Any) -> Any:
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else item for item in values.flat]
    if all(isinstance(item, int | float) for item in texts):
        return np.array(texts).reshape(values.shape)
    return np.array([str(item) for item in texts], str).reshape(values.shape)


def _as_group_labels(values: Any, field: str) -> Any:
    """Unlike a coordinate's labels, these decide the numbers, so None must not become the group "None"."""
    odd = [item for item in values.flat if not isinstance(item, str | bytes)]
    if odd and (len(odd) < values.size or not all(isinstance(item, int | float) for item in odd)):
        raise invalid(f"{field} must be all text or all numbers, but it holds {brief(odd[0])}.", field)
    return _as_text(values)


def _encode_calendar_dates(dates: Any) -> tuple[Any, dict[str, str]]:
    import xarray

    encoded = xarray.coders.CFDatetimeCoder().encode(xarray.Variable("date", dates.ravel()))
    return np.asarray(encoded.values).reshape(dates.shape), dict(encoded.attrs)
