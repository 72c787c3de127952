"""The habits of netCDF-C, which writes Zarr 2 with or without its own NCZarr attributes."""

from dataclasses import replace
from typing import Any

import numpy as np

from treefold_workers.formats.netcdf import attribute, default_fill
from treefold_workers.formats.zarr.metadata import ArrayMetadata, Json

_SCALAR = ("_scalar_",)


def is_bookkeeping(name: str) -> bool:
    return name.lower().startswith("_nczarr_") or name == "_NCProperties"


def has_rounded_fill(metadata: ArrayMetadata) -> bool:
    """It writes a float's fill value with six digits, while the unwritten part of a chunk has them all."""
    return metadata.dtype.kind == "f" and metadata.document.get("fill_value") == 9.96921e36


def as_meant(metadata: ArrayMetadata) -> ArrayMetadata:
    """With NetCDF's dimensions, scalars, typed attributes and fill value."""
    own = {name.lower(): value for name, value in (metadata.document | metadata.attrs).items()}
    array = own.get("_nczarr_array", {})
    types = own.get("_nczarr_attr", {}).get("types", {})
    attrs = {
        name: _typed(value, types.get(name))
        for name, value in metadata.attrs.items()
        if not is_bookkeeping(name)
    }
    metadata = replace(metadata, attrs=attrs, dims=_dims(array, metadata))
    if filters := metadata.document.get("filters"):
        # Without NCZarr it leaves no mark on an array. But zarr-python always names the separator.
        is_its_own = any(map(is_bookkeeping, own)) or "dimension_separator" not in own
        filters = [_with_width(each, metadata.dtype.itemsize, is_its_own) for each in filters]
        metadata = replace(metadata, document=metadata.document | {"filters": filters})
    if has_rounded_fill(metadata):
        metadata = replace(metadata, fill=default_fill(metadata.dtype))
    if metadata.shape == (1,) and (metadata.dims == _SCALAR or array.get("scalar")):
        return replace(metadata, shape=(), grid=(), dims=())
    return metadata


def _dims(array: Json, metadata: ArrayMetadata) -> tuple[str, ...] | None:
    paths = array.get("dimension_references") or array.get("dimrefs") or ()
    if metadata.dims or not array or len(paths) != len(metadata.shape):
        return metadata.dims
    return tuple(path.rpartition("/")[2] for path in paths)


def _typed(value: Any, dtype: str | None) -> Any:
    is_number = dtype is not None and dtype[1:2] in ("i", "u", "f")
    return attribute(np.array(value, dtype)) if is_number else value


def _with_width(codec: Json, itemsize: int, is_its_own: bool) -> Json:
    """Its shuffle of width 0 shuffles whole values. That of numcodecs does nothing."""
    width = codec.get("elementsize")
    is_implied = width == "0" or (width == 0 and is_its_own)
    return codec | {"elementsize": itemsize} if is_implied else codec
