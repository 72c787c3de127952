"""What to group by: the groups' labels, and how a job says them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from xarray.groupers import TimeResampler

from treefold._lazy import elementwise
from treefold._lazy.errors import Mistake, Unsupported, not_computed
from treefold._lazy.value import Value, constant
from treefold._receiving.arrays import Array
from treefold_engine.errors import brief

FindLabels: TypeAlias = Callable[[Value], Value]
"""Asks the service for the distinct values of a stored array."""


@dataclass(frozen=True)
class Key:
    name: str
    """Of the dimension that it makes."""
    by: Value
    labels: Value
    options: Mapping[str, Any] = field(default_factory=dict)
    text: str | None = None
    """`by` as a coordinate of the grouped array itself, such as "time.month"."""
    codes: Array | None = None
    """Each element's group, or -1, where `by` is known."""
    needs_labels: bool = False
    """Whether the service would give the groups other labels."""

    @property
    def size(self) -> int:
        return self.labels.size


def by_value(
    by: Value, text: str | None, find: FindLabels, wanted: Any = None, window: int | None = None
) -> Key:
    name = by.name or "group"
    options: dict[str, Any] = {} if window is None else {"window": window}
    if window is not None and (window < 1 or window % 2 == 0):
        raise Mistake(f"A window of groups is an odd number, not {window}.")
    if wanted is not None:
        labels = np.asarray(wanted)
        options["values"] = tuple(labels.tolist())
    elif by.known is None:
        return Key(name, by, _along(name, find(by).known, by), options)
    else:
        labels = np.unique(by.known[xr.Variable(by.dims, by.known).notnull().values])
    if not labels.size:
        raise Mistake(f"Every label of {name!r} is missing, so there are no groups.")
    codes = None if by.known is None else pd.Index(labels).get_indexer(by.known.ravel()).reshape(by.shape)
    key = Key(name, by, _along(name, labels, by), options, text, codes)
    return _coded(key) if codes is not None and by.dtype.kind in "OmM" and text is None else key


def by_bins(
    by: Value, text: str | None, bins: Any, right: bool, labels: Any, precision: int, include_lowest: bool
) -> Key:
    if by.known is None and np.ndim(bins) == 0:
        raise not_computed("A number of bins, in place of their edges,")
    name = f"{by.name or 'group'}_bins"
    values = np.zeros(1) if by.known is None else by.known.ravel()
    try:
        cut, edges = pd.cut(values, bins, right, labels, True, precision, include_lowest)
        intervals = cut.categories
    except (ValueError, TypeError, AttributeError) as error:
        raise Mistake(f"Cannot cut {by.name!r} into the bins {brief(bins)}: {error}") from None
    codes = None if by.known is None else np.asarray(cut.codes, np.int64).reshape(by.shape)
    key = Key(name, by, _along(name, np.asarray(intervals), by), {}, text, codes, labels is not None)
    if isinstance(edges, pd.IntervalIndex) or not by.is_number:
        if codes is None:
            raise not_computed("Binning by intervals or dates, in place of numbers' edges,")
        return _coded(key)
    ends = [float(edge) for edge in edges]
    if include_lowest and right:
        ends[0] = float(np.nextafter(ends[0], -np.inf))
    return replace(key, options={"bins": tuple(ends)} | ({} if right else {"closed": "left"}))


def by_period(dates: Value, resampler: TimeResampler) -> Key:
    name = str(dates.name)
    if dates.dims != (name,) or dates.known is None:
        raise Mistake(f"Resampling needs a dimension that is labelled with dates, and {name!r} is none.")
    order = np.argsort(dates.known, kind="stable")
    try:
        groups = resampler.factorize(
            xr.DataArray(dates.known[order], {name: dates.known[order]}, [name])[name]
        )
    except (ValueError, TypeError, LookupError) as error:
        raise Mistake(f"Cannot resample {name!r} by {brief(resampler.freq)}: {error}") from None
    codes = groups.codes.values[np.argsort(order)]
    key = Key(
        name, dates, _along(name, groups.full_index.values, dates), {"freq": resampler.freq}, name, codes
    )
    options = (resampler.closed, resampler.label, resampler.origin, resampler.offset)
    if isinstance(resampler.freq, str) and options == (None, None, "start_day", None):
        return key
    return _coded(key)


def by_grouper(by: Value, grouper: Any) -> Key:
    """Any other of xarray's, such as a `SeasonResampler`, that puts each label in one group at most."""
    if not hasattr(grouper, "factorize"):
        raise Unsupported(f"{brief(grouper)} is none of xarray's groupers.")
    if by.known is None or len(by.dims) != 1:
        raise not_computed(f"A {type(grouper).__name__}")
    groups = grouper.factorize(xr.DataArray(by.variable, {by.dims[0]: by.variable}, name=by.name))
    if groups.codes.shape != by.shape:
        raise Unsupported("These groups overlap. Reduce each with .sel or .where.")
    (name,) = map(str, groups.unique_coord.dims)
    return _coded(Key(name, by, _along(name, groups.full_index.values, by), codes=groups.codes.values))


def _along(name: str, labels: Any, by: Value) -> Value:
    return constant(labels, [name], by.attrs)


def _coded(key: Key) -> Key:
    """The same groups by their numbers, which says any grouping of known labels."""
    options = {name: value for name, value in key.options.items() if name == "window"}
    numbers = replace(constant(key.codes, key.by.dims), coords=key.by.coords)
    options["values"] = tuple(range(key.size))
    return replace(key, by=numbers, options=options, text=None, needs_labels=True)


def positions(key: Key) -> Value:
    """Each element's group as a number, and missing where it has none."""
    if key.codes is not None:
        codes = key.codes if (key.codes >= 0).all() else np.where(key.codes < 0, np.nan, key.codes)
        return replace(constant(codes, key.by.dims), coords=key.by.coords)
    beyond = "greater_equal" if "closed" in key.options else "greater"
    wide = elementwise.astype(key.by, np.float64)
    first, *passed, last = (elementwise.apply(beyond, wide, edge) for edge in key.options["bins"])
    number = elementwise.apply("subtract", first, 1)
    for is_past in passed:
        number = elementwise.apply("add", number, is_past)
    return elementwise.masked(number, elementwise.apply("bitwise_xor", first, last))
