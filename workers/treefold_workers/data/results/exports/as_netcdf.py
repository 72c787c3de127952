"""NetCDF 4, in xarray's conventions. HDF5 seeks as it writes, so the file is finished on disk first."""

from collections.abc import Iterator, Sequence
from typing import Any

import h5netcdf
import h5py
import numpy as np

from treefold_engine.dtypes import BF16, F16, F32, I8, I64, Array, DType
from treefold_workers.data.results.exports.scratch import built_on_disk
from treefold_workers.data.results.layout import ResultArray
from treefold_workers.data.results.stored_output import StoredOutput
from treefold_workers.data.sources.layouts.layout import slices_of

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
    needed = sum(array.size * max(4, array.dtype.itemsize) for array in arrays.values())

    def write(path: str) -> None:
        with h5netcdf.File(path, "w") as file:
            for array in arrays.values():
                _write(file, array)

    return built_on_disk("NetCDF", needed, write)


def _write(file: h5netcdf.File, array: ResultArray) -> None:
    for dim, length in zip(array.dims, array.shape, strict=True):
        if dim not in file.dimensions:
            file.dimensions[dim] = length
    empty, attrs = _encoded(np.empty(0, array.dtype))
    dtype = h5py.string_dtype() if array.dtype.kind == "U" else empty.dtype
    fill = array.attrs.get("_FillValue")
    variable = file.create_variable(array.key, array.dims, dtype, fillvalue=fill)
    if array.coordinates:
        attrs["coordinates"] = " ".join(array.coordinates)
    for name, value in {**array.attrs, **attrs}.items():
        if isinstance(value, str):
            variable.attrs[name] = value.encode(errors="replace").decode().replace("\0", "")
        elif name != "_FillValue":
            variable.attrs[name] = value
    for box, values in array.stream(max(1, BYTES_AT_ONCE // array.dtype.itemsize)):
        variable[slices_of(box) or ...] = _encoded(values)[0]


def _encoded(values: Array) -> tuple[Array, dict[str, Any]]:
    """The values in a type that NetCDF has, and the attributes by which xarray restores them."""
    if values.dtype.kind == "b":
        return values.astype(I8), {"dtype": "bool"}
    if values.dtype.kind == "U":
        return values.astype(object), {}
    if values.dtype.kind not in "mM":
        return values.astype(F32) if values.dtype in (F16, BF16) else values, {}
    unit = _cf_unit(values.dtype)
    counts = values.astype(f"{values.dtype.kind}8[{unit}]").view(I64)
    if values.dtype.kind == "M":
        return counts, {"units": f"{_CF_UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}
    resolution = unit if unit.endswith("s") else "s"
    return counts, {"units": _CF_UNITS[unit], "dtype": f"timedelta64[{resolution}]"}


def _cf_unit(dtype: DType) -> str:
    unit, _ = np.datetime_data(dtype)
    return unit if unit in _CF_UNITS else "D" if unit in "YMW" else "ns"
