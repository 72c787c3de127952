"""The parts of dates: `.dt.month`, and `"time.month"`."""

from dataclasses import replace

import xarray as xr

from treefold._lazy.errors import Lacking, not_computed
from treefold._lazy.nodes import Call
from treefold._lazy.value import Value
from treefold._receiving.arrays import dtype_named
from treefold_engine.errors import brief, suggest

SPELLED_PARTS = (
    *("year", "season", "quarter", "month", "day", "dayofyear", "dayofweek", "days_in_month"),
    *("hour", "minute", "second"),
)
"""Those that expressions have. xarray's others are worked out here, from the labels."""


def date_part(dates: Value, part: str) -> Value:
    if dates.dtype.kind not in "MmO":
        raise Lacking(f"{dates.name or 'This array'} holds {dates.dtype} values, not dates.")
    is_spelled = dates.node is not None and part in SPELLED_PARTS and dates.dtype.kind != "m"
    node = Call(f"{{}}.{part}", (dates.spelled(),)) if is_spelled else None
    if dates.known is None:
        if node is None:
            raise not_computed(f".dt.{part}")
        dtype = dtype_named("U3" if part == "season" else "float64")  # A date may be missing.
        node = node if part == "season" else Call("float64({})", (node,))
        return replace(dates, node=node, dtype=dtype, name=part, attrs={})
    found = getattr(getattr(xr.DataArray(dates.variable), "dt", None), part, None)
    if not isinstance(found, xr.DataArray):
        raise Lacking(f"Dates have no part {brief(part)}. {suggest(part, SPELLED_PARTS)}")
    return replace(dates, node=node, dtype=found.dtype, known=found.values, name=part, attrs={})
