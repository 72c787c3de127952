"""A picture: a line for one dimension, a map for two, panels of maps for three."""

import io
import math
import textwrap
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from treefold_engine.chunking import ceil_div
from treefold_engine.errors import brief, invalid
from treefold_workers.data.results.exports.plot_axes import Scale, caption, plottable, sampled, show_dates
from treefold_workers.data.results.stored_output import StoredOutput

MOST_OUTPUTS = 8
MOST_PANELS = 24
MOST_POINTS = 4000
MOST_CELLS = 1000
"""Along one side of a map; a panel gets its share."""

_WIDTH = 9.0
_COLOUR = "#2a6f97"
_DRAWING = threading.Lock()  # Matplotlib's font caches are shared by all figures.


def draw(outputs: Sequence[StoredOutput]) -> bytes:
    if len(outputs) > MOST_OUTPUTS:
        raise invalid(f"A picture holds {MOST_OUTPUTS} outputs, not {len(outputs)}. Name one.", "format")
    shown = [_shown_axes(output) for output in outputs]
    heights = [_height(output, axes) for output, axes in zip(outputs, shown, strict=True)]
    with _DRAWING, np.errstate(all="ignore"):
        figure = Figure(figsize=(_WIDTH, sum(heights)), dpi=110, layout="constrained")
        parts = figure.subfigures(len(outputs), squeeze=False, height_ratios=heights)[:, 0]
        for part, output, axes in zip(parts, outputs, shown, strict=True):
            part.suptitle(caption(output.array.attrs.get("long_name", output.name)), parse_math=False)
            if len(axes) == 1:
                _line(part.subplots(), output, axes[0])
            else:
                _maps(part, output, axes)
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
    return picture.getvalue()


def _shown_axes(output: StoredOutput) -> list[int]:
    axes = [axis for axis, length in enumerate(output.shape) if length > 1]
    if not axes and output.shape:
        axes = [len(output.shape) - 1]
    if not 1 <= len(axes) <= 3 or 0 in output.shape:
        remedy = "Reduce or select more of them" if len(axes) > 3 else "Use json or csv"
        raise invalid(
            f"A picture shows one to three dimensions with values in them, and {brief(output.name)} has "
            f"shape {output.shape}. {remedy}.",
            "format",
        )
    return axes


def _grid(panels: int) -> tuple[int, int]:
    columns = panels if panels < 4 else 2 if panels == 4 else 3 if panels < 10 else 4
    return ceil_div(panels, columns), columns


def _height(output: StoredOutput, axes: list[int]) -> float:
    if len(axes) < 3:
        return 3.8 if len(axes) == 1 else 5.2
    rows, columns = _grid(min(MOST_PANELS, output.shape[axes[0]]))
    return 1.2 + rows * 0.7 * _WIDTH / columns


def _quantity(output: StoredOutput) -> str:
    name = f"|{output.name}|" if output.dtype.kind == "c" else output.name
    units = np.datetime_data(output.dtype)[0] if output.dtype.kind == "m" else output.array.attrs.get("units")
    return caption(name, units)


def _line(plot: Axes, output: StoredOutput, axis: int) -> None:
    step = ceil_div(output.shape[axis], MOST_POINTS)
    scale = Scale.of(output, axis, step)
    if step == 1:
        values = plottable(output.array.read()).ravel()
        style = "none" if scale.is_categorical else "-"
        marked = scale.is_categorical or len(values) <= 100
        plot.plot(scale.places, values, color=_COLOUR, linestyle=style, marker="o" if marked else "", ms=4)
    else:  # Showing every step's range keeps the spikes that sampling would lose.
        low, high = np.full((2, len(scale.places)), np.nan)
        for box, piece in output.array.stream(2**20):
            bins = np.arange(box[axis].start, box[axis].stop) // step
            starts = np.flatnonzero(np.diff(bins, prepend=-1))
            for extremes, extreme in ((low, np.fmin), (high, np.fmax)):
                found = extreme.reduceat(plottable(piece).ravel(), starts)
                extremes[bins[starts]] = extreme(extremes[bins[starts]], found)
        plot.fill_between(scale.places, low, high, color=_COLOUR, linewidth=0.8)
    scale.label(plot.xaxis, most_ticks=12)
    plot.set_ylabel(_quantity(output), parse_math=False)
    if output.dtype.kind == "M":
        show_dates(plot.yaxis)
    plot.grid(alpha=0.25)
    plot.spines[["top", "right"]].set_visible(False)


def _maps(part: SubFigure, output: StoredOutput, axes: list[int]) -> None:
    *across, down, along = axes
    steps = [1] * len(output.shape)
    panels = None
    if across:
        steps[across[0]] = ceil_div(output.shape[across[0]], MOST_PANELS)
        panels = Scale.of(output, across[0], steps[across[0]])
    rows, columns = _grid(len(panels.places) if panels else 1)
    for axis in (down, along):
        steps[axis] = ceil_div(output.shape[axis], MOST_CELLS // columns)
    y, x = (Scale.of(output, axis, steps[axis]) for axis in (down, along))
    maps = plottable(sampled(output.array, steps)).reshape(-1, len(y.places), len(x.places))
    if y.is_longitude:
        x, y, maps = y, x, maps.swapaxes(1, 2)

    known = maps[~np.isnan(maps)]
    norm = Normalize(*((known.min(), known.max()) if known.size else (0, 1)))
    plots: Any = part.subplots(rows, columns, squeeze=False).ravel()
    for number, (plot, values) in enumerate(zip(plots, maps, strict=False)):
        mesh = plot.pcolormesh(x.places, y.places, values, norm=norm, shading="nearest")
        plot.set_facecolor("#e9e9e9")
        ticks = max(3, math.ceil(8 / columns))
        x.label(plot.xaxis, ticks, visible=number + columns >= len(maps))
        y.label(plot.yaxis, ticks, visible=number % columns == 0)
        if panels:
            title = textwrap.shorten(f"{panels.name} = {panels.text(number)}", 40, placeholder="...")
            plot.set_title(caption(title), parse_math=False, fontsize="medium")
    for unused in plots[len(maps) :]:
        unused.set_visible(False)
    bar = part.colorbar(mesh, ax=plots.tolist(), aspect=20 + 8 * (rows - 1))
    bar.set_label(_quantity(output), parse_math=False)
    if output.dtype.kind == "M":
        show_dates(bar.ax.yaxis)
    if panels and len(maps) < output.shape[across[0]]:
        note = f"{len(maps)} of the {output.shape[across[0]]:,} along {panels.name}"
        part.supxlabel(caption(note), parse_math=False, fontsize="small")
