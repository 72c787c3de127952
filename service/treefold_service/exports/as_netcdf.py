"""NetCDF 4, in xarray's conventions. HDF5 seeks as it writes, so the file is finished on disk first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5netcdf
import h5py
import numpy as np

from treefold_engine.arrays.boxes import chunks_touched, overlap, slabs, slices_of
from treefold_engine.chunking import box_of
from treefold_engine.dtypes import BF16, F16, F32, I8, I64, Array, DType
from treefold_service.exports.scratch import built_on_disk
from treefold_workers.results.layout import ResultArray
from treefold_workers.results.stored_output import StoredOutput

BYTES_AT_ONCE = 2**23

_CF_UNITS = {
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}


def stream(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    arrays = {a.key: a for output in outputs for a in (*output.coordinates.values(), output.array)}
    named = {key: each for output in outputs for key, each in output.bounds.items()}
    bounds = {key: each.array for key, each in named.items()}
    needed = sum(array.size * max(4, array.dtype.itemsize) for array in (*arrays.values(), *bounds.values()))
    about = outputs[0].about

    def write(path: str) -> None:
        with h5netcdf.File(path, "w") as file:
            _describe(file, about)
            if bounds:
                _describe(file, {"coordinates": " ".join(each.key for each in bounds.values())})
            for key, array in arrays.items():
                ends = bounds.get(key)
                unit = _time_unit([array, ends] if ends else [array])
                # CF wants some name on every variable.
                needs_name = "Conventions" in about and "standard_name" not in array.attrs
                attrs = {"long_name": key} if needs_name else {}
                _write(file, replace(array, attrs={**attrs, **array.attrs}), unit)
                if ends:
                    _write(file, ends, unit, is_bounds=True)
                    _describe(file[key], {named[key].attribute: ends.key})

    return built_on_disk("NetCDF", needed, write)


def _write(file: h5netcdf.File, array: ResultArray, unit: str, is_bounds: bool = False) -> None:
    for dim, length in zip(array.dims, array.shape, strict=True):
        if dim not in file.dimensions:
            file.dimensions[dim] = length
    empty, attrs = _encoded(np.empty(0, array.dtype), unit)
    if is_bounds and array.dtype.kind == "M":  # They take their coordinate's units.
        attrs = {}
    dtype = h5py.string_dtype() if array.dtype.kind == "U" else empty.dtype
    fill = array.attrs.get("_FillValue")
    is_deflated = array.compressed and array.shape and array.size
    storage = {"chunks": array.chunks, "compression": "gzip", "shuffle": True} if is_deflated else {}
    variable = file.create_variable(array.key, array.dims, dtype, fillvalue=fill, **storage)
    if array.coordinates:
        attrs["coordinates"] = " ".join(array.coordinates)
    _describe(variable, {**array.attrs, **attrs})
    whole = box_of(array.shape)
    boxes = slabs(array.shape, max(1, BYTES_AT_ONCE // array.dtype.itemsize))
    if is_deflated:  # Each chunk is then decoded and encoded once.
        boxes = (overlap(chunk, whole) for chunk in chunks_touched(whole, array.chunks))
    for box in boxes:
        variable[slices_of(box) or ...] = _encoded(array.read(box), unit)[0]


def _describe(node: Any, attrs: Mapping[str, Any]) -> None:
    for name, value in attrs.items():
        if isinstance(value, str):
            text = value.encode(errors="replace").replace(b"\0", b"")
            # As characters where that is possible, since Fortran and CDO cannot read NetCDF's strings.
            node.attrs[name] = np.bytes_(text) if text.isascii() and 0 < len(text) < 2**15 else text.decode()
        elif name != "_FillValue":
            node.attrs[name] = value


def _time_unit(arrays: Sequence[ResultArray]) -> str:
    """The longest that counts all these dates exactly. Few readers know nanoseconds."""
    first = arrays[0]
    if first.dtype.kind not in "mM":
        return ""
    if first.dtype.kind == "m" or first.size * first.dtype.itemsize > BYTES_AT_ONCE:
        return _cf_unit(np.result_type(*(array.dtype for array in arrays)))
    dates = np.concatenate([array.read().ravel() for array in arrays])
    exact = (u for u in _CF_UNITS if np.array_equal(dates.astype(f"M8[{u}]"), dates, equal_nan=True))
    return next(exact, "ns")


def _encoded(values: Array, unit: str) -> tuple[Array, dict[str, Any]]:
    """The values in a type that NetCDF has, and the attributes by which xarray restores them."""
    if values.dtype.kind == "b":
        return values.astype(I8), {"dtype": "bool"}
    if values.dtype.kind == "U":
        return values.astype(object), {}
    if values.dtype.kind not in "mM":
        return values.astype(F32) if values.dtype in (F16, BF16) else values, {}
    counts = values.astype(f"{values.dtype.kind}8[{unit}]").view(I64)
    if values.dtype.kind == "M":
        return counts, {"units": f"{_CF_UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}
    resolution = unit if unit.endswith("s") else "s"
    return counts, {"units": _CF_UNITS[unit], "dtype": f"timedelta64[{resolution}]"}


def _cf_unit(dtype: DType) -> str:
    unit, _ = np.datetime_data(dtype)
    return unit if unit in _CF_UNITS else "D" if unit in "YMW" else "ns"
