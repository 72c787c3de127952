"""An opened array, with the names and coordinates that a job may use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.dimensions import has_names
from treefold_engine.dtypes import Array, is_supported
from treefold_engine.errors import invalid
from treefold_engine.job.selection import ByLabel
from treefold_engine.labels.bounds import MIDPOINT, by_their_periods, midpoints, read_bounds
from treefold_engine.labels.calendars import TIME_SCALES, canonical
from treefold_engine.labels.dates import from_times, is_cf_time, to_times
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import GivenVariable, Variable, is_plain


@dataclass(frozen=True)
class LabelledArray:
    """A variable under the names that its user knows, which a stored result may have had to change."""

    variable: Variable
    source: Source
    attrs: Mapping[str, Any]
    true_names: Mapping[str, str] = field(default_factory=dict)
    given_bounds: Callable[[], Array | None] | None = None
    """In place of the variable's own."""
    check_range: Callable[[ByLabel, str], None] | None = None
    """Refuses a selection that reaches labels which the job's own has left out."""

    @property
    def name(self) -> str | None:
        return self.variable.name and self._true(self.variable.name)

    @property
    def dims(self) -> tuple[str, ...] | None:
        return self.variable.dims and tuple(map(self._true, self.variable.dims))

    @property
    def is_named(self) -> bool:
        return has_names(self.dims)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.info.shape

    @cached_property
    def coordinate_names(self) -> list[str]:
        return list(map(self._true, self.variable.coordinate_names()))

    @property
    def holds_dates(self) -> bool:
        return is_cf_time(self.attrs) or self.source.info.dtype.kind == "M"

    @cached_property
    def bounds(self) -> Array | None:
        """The two ends of each label's cell."""
        if self.given_bounds:
            return self.given_bounds()
        return read_bounds(self.variable, self.attrs, self.source.info.dtype)

    @cached_property
    def periods(self) -> LabelledArray | None:
        """What to group and select by, if these are dates at the end of their bounds.

        Some models stamp January's mean on the first of February.
        """
        if not self.holds_dates or "climatology" in self.attrs or self.bounds is None:
            return None
        stamps, bounds = (to_times(each, self.attrs) for each in (read_labels(self.source), self.bounds))
        moved = stamps and bounds and by_their_periods(stamps, bounds)
        if moved is None:
            return None
        values, attrs = from_times(moved)
        names = {key: self.attrs[key] for key in ("standard_name", "long_name", "axis") if key in self.attrs}
        return replace(self, source=array_source(values), attrs=names | attrs, given_bounds=lambda: None)

    def find(self, name: str) -> LabelledArray | None:
        """A coordinate or other variable from the same place."""
        key = next((key for key, true in self.true_names.items() if true == name), name)
        if not is_plain(key.strip("/")):
            return None
        found = self.variable.find(key) or _midpoints(self.variable, key)
        return LabelledArray(found, *in_one_unit(found), self.true_names) if found else None

    def sibling(self, name: str) -> LabelledArray:
        found = self.find(name)
        if found is None:
            self.variable.find(name)  # A name that could not be a variable's has a refusal of its own.
            raise self.variable.unknown(name)
        return found

    def _true(self, key: str) -> str:
        return self.true_names.get(key, key)


def _midpoints(variable: Variable, name: str) -> Variable | None:
    stem = name.removesuffix(MIDPOINT)
    time = variable.find(stem) if stem and stem != name else None
    middles = None if time is None else midpoints(time)
    if time is None or middles is None:
        return None
    values, attrs = from_times(middles)
    return GivenVariable(
        f"the midpoints of {time.title}", name, array_source(values), list(time.dims or ()), attrs
    )


def in_one_unit(labels: Variable) -> tuple[Source, Mapping[str, Any]]:
    """Joined files may each count time from a date of their own, and few programs know `tai` or `utc`."""
    dtype = labels.source.info.dtype
    if not is_supported(dtype) and dtype.kind not in "USOT":
        raise invalid(f"{labels.title} has the dtype {dtype}, but labels are numbers, dates or text.")
    is_usual = labels.same_units and canonical(labels.attrs.get("calendar")) not in TIME_SCALES
    times = None if is_usual else labels.times()
    if times is None:
        return labels.source, labels.attrs
    values, encoding = from_times(times)
    attrs = {key: value for key, value in labels.attrs.items() if key not in ("units", "calendar", "dtype")}
    return array_source(values), attrs | encoding
