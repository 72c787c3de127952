"""Turning an output's values and coordinates into what Matplotlib can place on an axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates as mdates
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import F64, I64, Array
from treefold_workers.data.results.layout import ResultArray
from treefold_workers.data.results.stored_output import StoredOutput
from treefold_workers.data.sources.boxes import slabs
from treefold_workers.data.sources.dates import as_dates, iso_text
from treefold_workers.data.sources.layouts.layout import slices_of

_LARGEST = 1e300
_DATES = (np.datetime64("0100-01-01"), np.datetime64("9000-01-01"))
"""Past these, Matplotlib overflows as it adds margins."""


def caption(text: str, units: str | None = None, most: int = 80) -> str:
    whole = "".join(c if c.isprintable() else " " for c in (f"{text} [{units}]" if units else text))
    return whole if len(whole) <= most else whole[: most - 3] + "..."


def plottable(values: Array) -> Array:
    """Floats, with NaN for what cannot be drawn."""
    if values.dtype.kind == "M":
        values = values.astype("M8[us]") if np.can_cast("M8[us]", values.dtype) else values
        drawable = (values >= _DATES[0]) & (values <= _DATES[1])
        return np.where(drawable, mdates.date2num(values), np.nan)  # type: ignore[no-untyped-call]
    if values.dtype.kind == "m":
        return np.where(np.isnat(values), np.nan, values.view(I64))
    numbers = (abs(values) if values.dtype.kind == "c" else values).astype(F64)
    return np.where(np.isfinite(numbers), numbers.clip(-_LARGEST, _LARGEST), np.nan)


def sampled(array: ResultArray, steps: Sequence[int]) -> Array:
    """`array[::step, ...]`, read in bounded memory."""
    sample = np.empty([ceil_div(n, step) for n, step in zip(array.shape, steps, strict=True)], array.dtype)
    for box in slabs(array.shape, 2**21):
        places = [range(ceil_div(r.start, s), ceil_div(r.stop, s)) for r, s in zip(box, steps, strict=True)]
        if all(places):
            taken = tuple(slice(-r.start % s, None, s) for r, s in zip(box, steps, strict=True))
            sample[slices_of(tuple(places))] = array.read(box)[taken]
    return sample


def show_dates(axis: Axis, most_ticks: int = 8) -> None:
    locator = mdates.AutoDateLocator(minticks=2, maxticks=max(6, most_ticks))  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(mdates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Scale:
    """One dimension of a plot. Labels that are not ordered numbers or dates are written at positions."""

    name: str
    units: str | None
    labels: Array
    places: Array
    at_positions: bool

    @classmethod
    def of(cls, output: StoredOutput, axis: int, step: int) -> Scale:
        name = output.dims[axis]
        positions = np.arange(0, output.shape[axis], step)
        coordinate = output.coordinates.get(name)
        if coordinate is None:
            return cls(name, None, positions, positions, False)
        stored = sampled(coordinate, [step])
        labels = as_dates(stored, coordinate.attrs)
        units = coordinate.attrs.get("units") if labels is stored else None
        if labels.dtype.kind == "m":
            units = np.datetime_data(labels.dtype)[0]
        if labels.dtype.kind in "iufmM":
            places = plottable(labels)
            gaps = np.diff(places)
            if not np.isnan(places).any() and ((gaps > 0).all() or (gaps < 0).all()):
                return cls(name, units, labels, places, False)
        return cls(name, units, labels, positions, True)

    @property
    def is_categorical(self) -> bool:
        return self.labels.dtype.kind in "Ub" and len(self.labels) <= 100

    @property
    def is_longitude(self) -> bool:
        return self.name.lower() in ("lon", "longitude") or self.units == "degrees_east"

    def text(self, number: int) -> str:
        label = self.labels[number : number + 1]
        if label.dtype.kind in "MO":
            return str(iso_text(label)[0]).removesuffix("T00:00:00")
        return f"{label[0]:g}" if label.dtype.kind == "f" else caption(str(label[0]), most=24)

    def label(self, axis: Axis, most_ticks: int, visible: bool = True) -> None:
        if self.at_positions:
            numbers = range(0, len(self.labels), ceil_div(len(self.labels), most_ticks))
            texts = [self.text(number) for number in numbers]
            crowded = axis.axis_name == "x" and sum(map(len, texts)) > 6 * most_ticks  # type: ignore[attr-defined]
            slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
            axis.set_ticks(self.places[list(numbers)], texts, parse_math=False, **slant)
        elif self.labels.dtype.kind == "M":
            show_dates(axis, most_ticks)
        else:
            whole = self.labels.dtype.kind in "iu"
            axis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=whole))
        if visible:
            axis.set_label_text(caption(self.name, self.units, most=50), parse_math=False)
        else:
            axis.set_tick_params(label1On=False)
