"""An array's metadata in either format, in one form. zarr-python would take far longer to import."""

from __future__ import annotations

import base64
import struct
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dimensions import with_placeholders
from treefold_engine.dtypes import BF16, NUMBERS, DType, kind
from treefold_engine.errors import brief, unreadable

Json: TypeAlias = dict[str, Any]

TEXT: DType = np.dtype(object)
_KNOWN_FIELDS = {
    *("zarr_format", "node_type", "shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value"),
    *("codecs", "attributes", "dimension_names", "storage_transformers"),
}


@dataclass(frozen=True)
class ArrayMetadata:
    document: Json
    shape: tuple[int, ...]
    dtype: DType
    """In format 3 the byte order is a codec's business, and this is native."""
    grid: tuple[int, ...]
    """The shape of what one key holds: a chunk or a shard."""
    key_prefix: tuple[str, ...]
    separator: str
    fill: Any
    dims: tuple[str, ...] | None
    attrs: Json

    @property
    def version(self) -> int:
        return int(self.document["zarr_format"])


def named(extension: Json | str) -> tuple[str, Json]:
    """The name and configuration of a data type, codec or the like."""
    if isinstance(extension, str):
        return extension, {}
    return extension["name"], extension.get("configuration") or {}


def sizes(values: Any, least: int, rank: int | None = None) -> tuple[int, ...]:
    are_sizes = all(type(size) is int and least <= size < 2**63 for size in values)
    if not are_sizes or rank not in (None, len(values)):
        raise ValueError(f"{brief(values)} cannot be its shape or its chunks' shape")
    return tuple(values)


def parse_v2(document: Json, attrs: Json) -> ArrayMetadata:
    shape = sizes(document["shape"], 0)
    description = document["dtype"]
    if isinstance(description, list):
        dtype: DType = np.dtype([(field[0], "u1") for field in description])  # Only ever named, to refuse it.
    else:
        dtype = BF16 if description in ("bfloat16", "<V2") else np.dtype(description)
    attrs = _with_plain_markers(attrs, dtype)
    dims = attrs.pop("_ARRAY_DIMENSIONS", None)
    fill = _fill(document.get("fill_value"), dtype)
    grid = sizes([max(1, c) if n == 0 else c for c, n in zip(document["chunks"], shape, strict=True)], 1)
    separator = _separator(document.get("dimension_separator") or ".")
    return ArrayMetadata(document, shape, dtype, grid, (), separator, fill, _dims(dims, shape), attrs)


def parse_v3(document: Json, title: str) -> ArrayMetadata:
    shape = sizes(document["shape"], 0)
    grid_name, grid_settings = named(document["chunk_grid"])
    key_name, key_settings = named(document["chunk_key_encoding"])
    unsupported = [
        *(f"the chunk grid {name!r}" for name in {grid_name} - {"regular"}),
        *(f"the key encoding {name!r}" for name in {key_name} - {"default", "v2"}),
        *(f"the storage transformer {named(t)[0]!r}" for t in document.get("storage_transformers") or ()),
        *(f"the extension {name!r}" for name, value in document.items() if _must_understand(name, value)),
    ]
    if unsupported:
        raise unreadable(f"{title} uses {unsupported[0]}, which is not supported. Write it without.")
    dtype = _data_type(document["data_type"], title)
    attrs = _with_plain_markers(document.get("attributes") or {}, dtype)
    chunks = zip(grid_settings["chunk_shape"], shape, strict=True)
    grid = sizes([max(1, chunk) if length == 0 else chunk for chunk, length in chunks], 1)
    prefix = ("c",) if key_name == "default" else ()
    separator = _separator(key_settings.get("separator", "/" if prefix else "."))
    fill = _fill(document["fill_value"], dtype)
    dims = _dims(document.get("dimension_names") if shape else [], shape)
    return ArrayMetadata(document, shape, dtype, grid, prefix, separator, fill, dims, attrs)


def _must_understand(name: str, value: Any) -> bool:
    return name not in _KNOWN_FIELDS and not (
        isinstance(value, dict) and value.get("must_understand") is False
    )


def _separator(text: str) -> str:
    if text not in (".", "/"):
        raise ValueError(f"{brief(text)} cannot separate the parts of a chunk's key")
    return text


def _dims(names: list[str | None] | None, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    if names is None or (shape and not any(names)):
        return None
    if len(names) != len(shape):
        raise ValueError(f"it has {len(names)} dimension names for {len(shape)} axes")
    return with_placeholders(names)


def _data_type(data_type: Json | str, title: str) -> DType:
    name, settings = named(data_type)
    if name in NUMBERS:
        return NUMBERS[name]
    if name in ("numpy.datetime64", "numpy.timedelta64"):
        unit = "" if settings["unit"] == "generic" else f"[{settings['scale_factor']}{settings['unit']}]"
        return np.dtype(name.removeprefix("numpy.") + unit)
    if name == "fixed_length_utf32":
        return np.dtype(f"U{settings['length_bytes'] // 4}")
    if name == "null_terminated_bytes":
        return np.dtype(f"S{settings['length_bytes']}")
    if name == "string":
        return TEXT
    if name in ("struct", "structured"):
        return np.dtype([("fields", "u1")])
    raise unreadable(f"{title} has the data type {brief(name)}, which is not supported. Store numbers.")


def _fill(value: Any, dtype: DType) -> Any:
    """The fill value as a scalar. Format 2 may have none, and then reads zeros as zarr-python does."""
    letter = kind(dtype)
    if letter in "UO":
        return value if isinstance(value, str) else ""
    if letter in "SV":
        return base64.b64decode(value) if letter == "S" and isinstance(value, str) else b""
    if letter in "mM":
        return np.array("NaT" if value is None else value, dtype)[()]
    if value is None:
        return np.zeros((), dtype)[()]
    if letter == "c":
        parts = value if isinstance(value, list) else (value, 0)
        real, imaginary = (_fill(part, np.finfo(dtype).dtype) for part in parts)
        return dtype.type(complex(real, imaginary))
    if letter == "f" and isinstance(value, str) and value.startswith("0x"):
        return np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype.newbyteorder("="))[()]
    if letter == "f":
        with np.errstate(over="ignore"):
            return dtype.type(float(value))
    return dtype.type(int(value))


def _with_plain_markers(attrs: Json, dtype: DType) -> Json:
    """xarray and VirtualiZarr write a float marker as the bytes of a float64, and a complex one as two."""
    plain = dict(attrs)
    for name in attrs.keys() & {"_FillValue", "missing_value"} if kind(dtype) in "iufc" else ():
        value = attrs[name]
        if name == "_FillValue" and kind(dtype) == "c" and isinstance(value, list) and len(value) == 2:
            plain[name] = complex(*map(float, map(_from_base64, value)))
        else:
            plain[name] = _from_base64(value)
    return plain


def _from_base64(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, struct.error):
            return struct.unpack("<d", base64.b64decode(value, validate=True))[0]
    return value
