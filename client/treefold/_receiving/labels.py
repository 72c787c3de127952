"""Outputs and their labels as an xarray Dataset."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._receiving.arrays import Array, dtype_named, from_json
from treefold._warning import TreefoldWarning


def to_dataset(outputs: dict[str, tuple[Array, dict[str, Any]]]) -> xr.Dataset:
    """`outputs` holds each array with the labels that the service gives for it."""
    coords = {
        name: to_coordinate(coordinate)
        for _, labels in outputs.values()
        for name, coordinate in labels["coords"].items()
    }
    if omitted := sorted({name for _, labels in outputs.values() for name in labels.get("omitted", ())}):
        detail = f"The coordinates {omitted} are too large to come along. result.job.save('x.nc') has them."
        warnings.warn(detail, TreefoldWarning, stacklevel=3)
    attrs = next((labels.get("dataset_attrs") for _, labels in outputs.values()), None)
    return xr.Dataset({name: to_variable(*output) for name, output in outputs.items()}, coords, attrs)


def to_variable(array: Array, labels: dict[str, Any]) -> xr.Variable:
    return _decoded(xr.Variable(labels["dims"], array, dict(labels["attrs"])))


def to_coordinate(coordinate: Mapping[str, Any]) -> xr.Variable:
    dims, attrs = coordinate["dims"], dict(coordinate["attrs"])
    values = from_json(coordinate["data"], dtype_named(coordinate["dtype"]))
    if attrs.pop("treefold_intervals", None) and values.ndim == 1:
        ends = [tuple(float(end) for end in text[1:-1].split(",")) for text in values]
        is_left = any(text.startswith("[") for text in values)
        intervals = pd.IntervalIndex.from_tuples(ends, closed="left" if is_left else "right")
        return xr.Variable(dims, np.asarray(intervals), attrs)
    return _decoded(xr.Variable(dims, values, attrs))


def _decoded(variable: xr.Variable) -> xr.Variable:
    """With NaN for a `_FillValue`. Integers stay integers if none is missing."""
    fill = variable.attrs.pop("_FillValue", None)
    if fill is None and " since " not in str(variable.attrs.get("units")):
        return _as_times(variable)
    missing = variable.isnull() if fill is None else variable.isnull() | (variable == fill)
    if not missing.any():
        return _as_times(variable)
    # In a calendar that NumPy lacks, xarray would read NaN as the date that the units count from.
    times = _as_times(variable.copy(data=np.where(missing, np.zeros((), variable.dtype), variable)))
    return xr.Variable(times.dims, xr.DataArray(times).where(~missing).data, times.attrs, times.encoding)


def _as_times(variable: xr.Variable) -> xr.Variable:
    """Dates and durations that a file stores as numbers with CF units."""
    try:
        if str(variable.attrs.get("dtype")).startswith("timedelta64"):
            return xr.coders.CFTimedeltaCoder().decode(variable).load()
        return xr.coders.CFDatetimeCoder().decode(variable).load()
    except (ValueError, OverflowError):  # Units such as "months since" name no dates: they stay numbers.
        return variable
