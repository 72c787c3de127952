"""A picture: a line or bars for one dimension, a map for two, panels of maps for three."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import SubFigure

from treefold_engine.chunking import ceil_div
from treefold_engine.errors import brief, invalid
from treefold_service.exports import plots
from treefold_service.exports.excerpt import Excerpt
from treefold_service.exports.plot_axes import Scale, caption
from treefold_workers.results.stored_output import StoredOutput

MOST_OUTPUTS = 8
MOST_PANELS = 24
MOST_CELLS = 1000
"""Along one side of a map; a panel gets its share."""

_WIDTH = 9.0


def draw(outputs: Sequence[StoredOutput]) -> bytes:
    if len(outputs) > MOST_OUTPUTS:
        raise invalid(f"A picture holds {MOST_OUTPUTS} outputs, not {len(outputs)}. Name one.", "format")
    shown = [_shown_axes(output) for output in outputs]
    heights = [_height(output, axes) for output, axes in zip(outputs, shown, strict=True)]
    with plots.new_figure(_WIDTH, sum(heights), dpi=110) as figure:
        parts = figure.subfigures(len(outputs), squeeze=False, height_ratios=heights)[:, 0]
        for part, output, axes in zip(parts, outputs, shown, strict=True):
            part.suptitle(caption(_title(output)), parse_math=False)
            if len(axes) == 1:
                plots.draw_series(part.subplots(), Excerpt.of(output), axes[0], most_ticks=12)
            else:
                _maps(part, Excerpt.of(output), axes)
        return plots.png_of(figure)


def _title(output: StoredOutput) -> str:
    """A mean and a maximum keep their source's `long_name`."""
    name = output.array.attrs.get("long_name", output.name)
    return str(name if str(name).startswith(output.name) else f"{output.name}: {name}")


def _shown_axes(output: StoredOutput) -> list[int]:
    """That of the panels, if there are any, then up, if it is a map, and then across."""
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
    if len(axes) == 1:
        return axes
    across, up = plots.map_axes(output, axes)
    return [*(axis for axis in axes if axis not in (across, up)), up, across]


def _grid(panels: int) -> tuple[int, int]:
    columns = panels if panels < 4 else 2 if panels == 4 else 3 if panels < 10 else 4
    return ceil_div(panels, columns), columns


def _height(output: StoredOutput, axes: list[int]) -> float:
    if len(axes) < 3:
        return 3.8 if len(axes) == 1 else 5.2
    rows, columns = _grid(min(MOST_PANELS, output.shape[axes[0]]))
    return 1.2 + rows * 0.7 * _WIDTH / columns


def _maps(part: SubFigure, whole: Excerpt, axes: list[int]) -> None:
    *stacked, up, across = axes
    output = whole.output
    steps = [1] * len(output.shape)
    panels = None
    if stacked:
        steps[stacked[0]] = ceil_div(output.shape[stacked[0]], MOST_PANELS)
        panels = Scale.of(whole, stacked[0], steps[stacked[0]])
    rows, columns = _grid(len(panels.places) if panels else 1)
    for axis in (up, across):
        steps[axis] = ceil_div(output.shape[axis], MOST_CELLS // columns)
    grid: Any = part.subplots(rows, columns, squeeze=False)
    ticks = max(3, math.ceil(8 / columns))
    plots.draw_maps(part, grid, whole, (across, up), steps, (ticks, ticks), aspect=20 + 8 * (rows - 1))
    if panels is None:
        return
    for number in range(len(panels.places)):
        title = textwrap.shorten(f"{panels.name} = {panels.text(number)}", 40, placeholder="...")
        grid.flat[number].set_title(caption(title), parse_math=False, fontsize="medium")
    if len(panels.places) < output.shape[stacked[0]]:
        note = f"{len(panels.places)} of the {output.shape[stacked[0]]:,} along {panels.name}"
        part.supxlabel(caption(note), parse_math=False, fontsize="small")
