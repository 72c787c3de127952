"""What some ops need of labels: dates as numbers, time steps, and the groups around each element's own."""

from __future__ import annotations

from collections.abc import Hashable
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._xarray.variables import Key, is_lazy
from treefold_engine.binding.grouping import CIRCLES
from treefold_engine.binding.times import days_in, time_steps, unit_of
from treefold_engine.errors import brief, invalid

NEIGHBOURS = "__neighbours__"


def _holds_times(labels: xr.Variable) -> bool:
    return labels.dtype.kind in "mM" or (
        labels.dtype.kind == "O" and hasattr(labels.values.flat[0], "calendar")
    )


def _days(labels: xr.Variable) -> tuple[xr.Variable, str]:
    """Since 1970, and their calendar."""
    if labels.dtype.kind != "O":
        since = labels - np.datetime64(0, "s") if labels.dtype.kind == "M" else labels
        return since / np.timedelta64(1, "D"), "standard"
    first = labels.values.flat[0]
    since = labels.values - first.replace(
        year=1970, month=1, day=1, hour=0, minute=0, second=0, microsecond=0
    )
    return xr.Variable(labels.dims, since.astype("m8[us]") / np.timedelta64(1, "D")), first.calendar


def measured(labels: xr.DataArray, per: str | None) -> tuple[xr.Variable, str | None]:
    """As numbers to fit a line against, and their units."""
    variable, unit = labels.variable.to_base_variable(), unit_of((per or "day").lower(), "per")
    if _holds_times(variable):
        days, calendar = _days(variable)
        return days / days_in(unit, calendar), unit
    if per and labels.name != "year":
        raise invalid(f"'per' is for dates, durations and years, and {brief(labels.name)} holds none.")
    if per:
        return variable / (days_in(unit, None) / days_in("year", None)), unit
    return variable, labels.attrs.get("units")


def steps_along(array: xr.DataArray, dim: Hashable) -> xr.Variable | None:
    """Numbers that rise by one to the next time step."""
    dates = [each for each in array.coords.variables.values() if each.dims == (dim,) and not is_lazy(each)]
    for each in (each for each in dates if each.dtype.kind != "m" and _holds_times(each)):
        days, _ = _days(each.to_base_variable())
        return xr.Variable([dim], time_steps(np.rint(days.values * 86_400e6).astype(np.int64)))
    return None


def with_neighbours(key: Key, grouper: Any, window: int) -> Key:
    """Each element is also in the groups around its own, round the circle."""
    if window < 1 or window % 2 == 0:
        raise invalid(f"A window of groups is an odd number, not {window}.")
    offsets = np.arange(window) - window // 2
    labels, group = grouper.full_index, grouper.group
    dates = [
        each for each in group.coords.values() if each.dims == group.dims and _holds_times(each.variable)
    ]
    step = (int(np.gcd.reduce(labels - labels.min())) or 1) if labels.dtype.kind == "i" else None
    if (
        key.dim == "dayofyear"
        and step == 1
        and dates
        and dates[0].dt.dayofyear.variable.equals(group.variable)
    ):
        # New Year follows day 365 or 366, by the year.
        around = [
            dates[0].copy(data=dates[0].to_index() + timedelta(days=int(each))).dt.dayofyear.values
            for each in offsets
        ]
        codes = np.stack([labels.get_indexer(each) for each in around])
        return key._replace(codes=xr.Variable([NEIGHBOURS, *group.dims], codes))
    places, circle = np.arange(key.length), key.length
    if step and key.dim in CIRCLES:
        places = np.asarray(labels - labels.min()) // step
        circle = max(-(-CIRCLES[str(key.dim)] // step), places.max() + 1)
    if window > circle:
        raise invalid(f"A window of {window} is longer than its circle of {circle} groups.")
    table = pd.Index(places).get_indexer(((places + offsets[:, None]) % circle).ravel()).reshape(window, -1)
    neighbours = xr.Variable([NEIGHBOURS, "group"], np.pad(table, [(0, 0), (0, 1)], constant_values=-1))
    return key._replace(codes=neighbours[:, key.codes.to_base_variable()])
