"""Turning an output's values and coordinates into what Matplotlib can place on an axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates as mdates
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, MaxNLocator, ScalarFormatter

from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.labels.dates import as_dates, iso_text
from treefold_engine.labels.label_text import as_text, in_longest_unit, is_filled
from treefold_service.exports.excerpt import Excerpt, sampled
from treefold_service.exports.landmarks import labelling
from treefold_workers.results.stored_output import StoredOutput

_LARGEST = 1e300
_DATES = (np.datetime64("0100-01-01"), np.datetime64("9000-01-01"))
"""Past these, Matplotlib overflows as it adds margins."""
_DURATIONS = {"D": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_PRESSURES = ("Pa", "hPa", "mb", "mbar", "millibar", "millibars")
_DATE_TICKS = {
    "M8[Y]": ("%Y", ""),
    "M8[M]": ("%b", "%Y"),
    "M8[D]": ("%d", "%b %Y"),
    "M8[m]": ("%H:%M", "%Y-%m-%d"),
    "M8[s]": ("%H:%M:%S", "%Y-%m-%d"),
    "M8[us]": ("%S.%f", "%Y-%m-%d %H:%M"),
}
"""For ticks at whole units: a tick's text, and that of the period around it."""
_PERIODS = (
    ("-MM-DDThh:mm:ss", (1, 2, 5, 10)),
    ("-DDThh:mm:ss", (1, 2, 3, 6, 12)),
    ("Thh:mm:ss", (1, 2, 5, 10)),
)
"""Years, months and days: the end of a date that does not name one, and how many may lie between ticks."""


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


class _DateTicks(Formatter):
    """Matplotlib's concise dates name only the last tick's year. These name each where it begins."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        dates = [mdates.num2date(value) for value in values]  # type: ignore[no-untyped-call]
        exact = np.array([date.replace(tzinfo=None) for date in dates], "M8[us]")
        own, around = next(each for unit, each in _DATE_TICKS.items() if (exact.astype(unit) == exact).all())
        start = min(self.axis.get_view_interval()) if self.axis else -np.inf
        texts, named = [], ""
        for value, date in zip(values, dates, strict=True):
            is_new = value >= start and f"{date:{around}}" != named and bool(around)
            named = f"{date:{around}}" if is_new else named
            texts.append(f"{date:{own}}\n{named}" if is_new else f"{date:{own}}")
        return texts


def show_dates(axis: Axis, most_ticks: int = 8) -> None:
    locator = mdates.AutoDateLocator(minticks=2, maxticks=max(5, most_ticks))  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(_DateTicks())


def _show_no_offset(axis: Axis) -> None:
    """250.04, and not 0.04 with "+2.5e2" in a corner."""
    axis.set_major_formatter(ScalarFormatter(useOffset=False))


def _duration_unit(durations: Array) -> str:
    unit = np.datetime_data(durations.dtype)[0]
    return _DURATIONS.get(unit, unit)


@dataclass(frozen=True)
class Quantity:
    """What an output's values measure."""

    title: str
    attrs: Mapping[str, Any]
    is_date: bool
    divisor: float
    """From a stored duration to the unit in the title."""

    @classmethod
    def of(cls, output: StoredOutput, sample: Array) -> Quantity:
        attrs = output.array.attrs
        name = f"|{output.name}|" if output.dtype.kind == "c" else output.name
        if as_dates(np.zeros(1, output.dtype), attrs).dtype.kind == "M":
            return cls(caption(name), attrs, True, 1)
        if output.dtype.kind != "m":
            return cls(caption(name, attrs.get("units")), attrs, False, 1)
        longest = np.nan_to_num(abs(plottable(sample))).max()
        for unit, words in _DURATIONS.items():
            if np.can_cast(f"m8[{unit}]", output.dtype):
                ticks = float(np.ones((), f"m8[{unit}]").astype(output.dtype).view(I64))
                if longest >= 2 * ticks:
                    return cls(caption(name, words), attrs, False, ticks)
        return cls(caption(name, _duration_unit(sample)), attrs, False, 1)

    def numbers(self, values: Array) -> Array:
        filled = is_filled(values, self.attrs)
        if filled.any():
            values = np.where(filled, np.nan, values)
        meant = as_dates(values, self.attrs) if self.is_date else values
        return plottable(values if meant.dtype.kind == "O" else meant) / self.divisor

    def label(self, axis: Axis) -> None:
        axis.set_label_text(self.title, parse_math=False)
        if self.is_date:
            show_dates(axis)
        else:
            _show_no_offset(axis)


@dataclass(frozen=True)
class Scale:
    """One dimension of a plot. Labels that are not ordered numbers or dates are written at positions."""

    name: str
    attrs: Mapping[str, Any]
    positions: range
    labels: Array
    places: Array
    at_positions: bool

    @classmethod
    def of(cls, excerpt: Excerpt, axis: int, step: int) -> Scale:
        name, span = labelling(excerpt.output, axis), excerpt.box[axis]
        positions = span[::step]
        numbers = np.arange(span.start, span.stop, step)
        if name is None:
            return cls(excerpt.output.dims[axis], {}, positions, numbers, numbers, False)
        coordinate = excerpt.output.coordinates[name]
        labels = as_dates(sampled(coordinate, (span,), [step]), coordinate.attrs)
        if labels.dtype.kind == "m":
            labels = in_longest_unit(labels)
        if labels.dtype.kind in "iufmM":
            places = plottable(labels)
            gaps = np.diff(places)
            if not np.isnan(places).any() and ((gaps > 0).all() or (gaps < 0).all()):
                return cls(name, coordinate.attrs, positions, labels, places, False)
        return cls(name, coordinate.attrs, positions, labels, numbers, True)

    @property
    def units(self) -> str | None:
        if self.labels.dtype.kind == "m":
            return _duration_unit(self.labels)
        return None if self.labels.dtype.kind in "MO" else self.attrs.get("units")

    @property
    def is_categorical(self) -> bool:
        return self.labels.dtype.kind in "Ub" and len(self.labels) <= 100

    @property
    def points_down(self) -> bool:
        return str(self.attrs.get("positive")).lower() == "down" or self.units in _PRESSURES

    def text(self, number: int) -> str:
        label = self.labels[number : number + 1]
        return f"{label[0]:g}" if label.dtype.kind == "f" else caption(as_text(label, {})[0], most=24)

    def label(self, axis: Axis, most_ticks: int, visible: bool = True) -> None:
        if self.at_positions:
            ticks = self._period_ticks(most_ticks) or self._even_ticks(most_ticks)
            crowded = axis.axis_name == "x" and sum(map(len, ticks.values())) > 6 * most_ticks  # type: ignore[attr-defined]
            slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
            axis.set_ticks(self.places[list(ticks)], list(ticks.values()), parse_math=False, **slant)
        elif self.labels.dtype.kind == "M":
            show_dates(axis, most_ticks)
        else:
            whole = self.labels.dtype.kind in "ium"
            axis.set_major_locator(MaxNLocator(most_ticks, steps=[1, 2, 5, 10], integer=whole))
            _show_no_offset(axis)
        if visible:
            axis.set_label_text(caption(self.name, self.units, most=50), parse_math=False)
        else:
            axis.set_tick_params(label1On=False)

    def _even_ticks(self, most: int) -> dict[int, str]:
        numbers = range(0, len(self.labels), ceil_div(len(self.labels), most))
        return {number: self.text(number) for number in numbers}

    def _period_ticks(self, most: int) -> dict[int, str]:
        """For a model's calendar, which Matplotlib lacks: the starts of round years, months or days."""
        if self.labels.dtype.kind != "O" or not all(self.labels):
            return {}
        dates = [text.partition(".")[0] for text in iso_text(self.labels)]
        for ending, strides in _PERIODS:
            periods = [date[: -len(ending)] for date in dates]
            starts = [n for n, period in enumerate(periods) if n == 0 or period != periods[n - 1]]
            if len(starts) < 3:
                continue
            is_years = ending == _PERIODS[0][0]
            counts = [self.labels[n].year if is_years else int(periods[n][-2:]) - 1 for n in starts]
            for stride in sorted(s * 10**power for s in strides for power in range(4)):
                chosen = [n for n, count in zip(starts, counts, strict=True) if count % stride == 0]
                if len(chosen) <= most:
                    return {n: periods[n] for n in chosen}
        return {}
