"""Meridians and parallels on a map that is drawn cell by cell, whose rows are not parallels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import F64, Array
from treefold_engine.labels.longitudes import TURN
from treefold_service.exports.excerpt import Excerpt, sampled
from treefold_service.exports.landmarks import Globe, axes_of
from treefold_service.exports.plot_axes import Scale, caption

_MOST_POINTS = 150
"""Along a side. The lines are smooth, so more would not show."""
_CLEAR_SHARE = 0.75


def _eastward(degrees: Array) -> Array:
    return (degrees + TURN / 2) % TURN - TURN / 2


@dataclass(frozen=True)
class Graticule:
    """A sample of the grid's degrees, with rows going up the map."""

    globe: Globe
    lon: Array
    lat: Array
    steps: tuple[int, int]

    @classmethod
    def of(cls, excerpt: Excerpt, globe: Globe, across: int, up: int) -> Graticule:
        steps = {axis: ceil_div(excerpt.shape[axis], _MOST_POINTS) for axis in (across, up)}

        def read(name: str) -> Array:
            axes = axes_of(excerpt.output, name)
            box = tuple(excerpt.box[axis] for axis in axes)
            degrees = sampled(excerpt.output.coordinates[name], box, [steps[axis] for axis in axes])
            return (degrees if axes[0] == up else degrees.T).astype(F64)

        lon, lat = map(read, globe)
        # Ocean models leave 0 or -1 in both where they skip land.
        is_placed = (abs(lat) <= TURN / 4) & np.isfinite(lon) & ~((lon == lat) & np.isin(lat, (0, -1)))
        lon, lat = (np.where(is_placed, each, np.nan) for each in (lon, lat))
        return cls(globe, lon, lat, (steps[across], steps[up]))

    @property
    def is_on_its_side(self) -> bool:
        """Whether north lies across."""
        up, across = (np.nansum(abs(np.diff(self.lat, axis=axis))) for axis in (0, 1))
        return bool(across > 2 * up)

    @property
    def backward_sides(self) -> tuple[bool, bool]:
        """Whether positions must run leftward, and whether downward, for north up and no mirror image."""
        lon_up, lon_across = (_eastward(np.diff(self.lon, axis=axis)) for axis in (0, 1))
        lat_up, lat_across = (np.diff(self.lat, axis=axis) for axis in (0, 1))
        turning = lon_across[1:] * lat_up[:, 1:] - lon_up[:, 1:] * lat_across[1:]
        is_mirrored = bool((turning < 0).sum() > (turning > 0).sum())
        southward = (lat_up < 0).sum() / max(1, np.isfinite(lat_up).sum())
        # Round a pole, neither way is up.
        is_downward = bool(southward > (1 - _CLEAR_SHARE if is_mirrored else _CLEAR_SHARE))
        return is_mirrored != is_downward, is_downward

    def draw(self, plot: Axes, scales: tuple[Scale, Scale], most_ticks: tuple[int, int]) -> None:
        """The lines, named where they meet the lower and the left edge."""
        if min(self.lat.shape) < 2 or np.isnan(self.lat).all():
            return
        x, y = (
            np.interp(scale.positions.start + step * np.arange(count), scale.positions, scale.places)
            for scale, step, count in zip(scales, self.steps, self.lat.shape[::-1], strict=True)
        )
        meridians, parallels = self._meridians(most_ticks[0]), self._parallels(most_ticks[1])
        for offsets in (*meridians.values(), *parallels.values()):
            if (offsets < 0).any() and (offsets > 0).any():
                plot.contour(x, y, offsets, [0], colors="k", alpha=0.5, linewidths=0.7, linestyles=":")
        row = y.argmax() if plot.yaxis_inverted() else y.argmin()
        column = x.argmax() if plot.xaxis_inverted() else x.argmin()
        lower = {name: offsets[row] for name, offsets in meridians.items()}
        left = {name: offsets[:, column] for name, offsets in parallels.items()}
        _name_crossings(plot.xaxis, self.globe.lon, x, lower, most_ticks[0])
        _name_crossings(plot.yaxis, self.globe.lat, y, left, most_ticks[1])

    def _meridians(self, most: int) -> dict[str, Array]:
        """Each line's name, and how far past it the points lie."""
        degrees = min(self.lon % TURN, _eastward(self.lon), key=lambda lon: np.nanmax(lon) - np.nanmin(lon))
        lines = {}
        for level in _eastward(_round_degrees(degrees, most)):
            offsets = _eastward(self.lon - level)
            # The sign changes on the far side of the Earth too.
            lines[_named(level, "WE")] = np.where(abs(offsets) < TURN / 4, offsets, np.nan)
        return lines

    def _parallels(self, most: int) -> dict[str, Array]:
        return {_named(level, "SN"): self.lat - level for level in _round_degrees(self.lat, most)}


def _round_degrees(degrees: Array, most: int) -> Array:
    locator = MaxNLocator(most, steps=[1, 2, 3, 6, 10])
    return np.asarray(locator.tick_values(np.nanmin(degrees), np.nanmax(degrees)))


def _named(degrees: float, sides: str) -> str:
    size = abs(round(degrees, 6))
    return f"{size:.9g}°{sides[int(degrees > 0)] if size % (TURN / 2) else ''}"


def _name_crossings(axis: Axis, title: str, places: Array, lines: dict[str, Array], most: int) -> None:
    """An edge that meets fewer than two lines keeps its own labels."""
    crossings = []
    for name, offsets in lines.items():
        before, after = offsets[:-1], offsets[1:]
        for at in np.flatnonzero((before * after <= 0) & (before != after)):
            share = before[at] / (before[at] - after[at])
            crossings.append((places[at] + share * (places[at + 1] - places[at]), name))
    ticks: dict[float, str] = {}
    for place, name in sorted(crossings):
        if not ticks or place - max(ticks) > np.ptp(places) / (2 * most):
            ticks[place] = name
    if len(ticks) > 1:
        axis.set_ticks(list(ticks), list(ticks.values()))
        if axis.get_label_text():
            axis.set_label_text(caption(title, most=50), parse_math=False)
