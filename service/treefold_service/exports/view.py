"""One plot of an excerpt, drawn for a screen, with where on it each cell lies."""

import base64
import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treefold_engine.chunking import ceil_div
from treefold_engine.errors import brief, invalid
from treefold_service.exports import plots
from treefold_service.exports.excerpt import Excerpt
from treefold_service.exports.plot_axes import Scale

MOST_FOR_ONE_SCALE = 2**23
"""All of an output's values are read for a scale that they share, each time that another is shown."""

_PIXELS_PER_INCH = 90  # So that text of 10 points is 12.5 pixels high.
_NARROW = 480


class _Drawn(NamedTuple):
    x: Scale
    y: Scale | None = None
    centred: bool | None = None
    one_scale: bool | None = None


def draw(
    excerpt: Excerpt,
    *,
    x: int | None,
    y: int | None,
    width: int,
    height: int,
    density: float,
    centred: bool | None,
    one_scale: bool,
) -> dict[str, Any]:
    """Axes other than `x` and `y` stay at the excerpt's first position."""
    x, y = _axes(excerpt, x, y)
    others = [axis for axis in range(len(excerpt.box)) if axis not in (x, y)]
    box = tuple(span[:1] if axis in others else span for axis, span in enumerate(excerpt.box))
    shown = Excerpt(excerpt.output, box)
    inches = (width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH)
    with plots.new_figure(*inches, dpi=_PIXELS_PER_INCH * density) as figure:
        plot = figure.subplots()
        if y is None:
            drawn = _Drawn(plots.draw_series(plot, shown, x, most_ticks=max(4, width // 70)))
        else:
            drawn = _map(figure, plot, shown, (x, y), centred, one_scale)
        image = plots.png_of(figure)
        left, bottom, right, top = map(float, plot.get_position().extents)
        return {
            "png": base64.b64encode(image).decode(),
            "frame": {"left": left, "right": right, "top": 1 - top, "bottom": 1 - bottom},
            "x": _placed(x, drawn.x, left, right, plot.get_xlim()),
            "y": drawn.y and _placed(y, drawn.y, 1 - bottom, 1 - top, plot.get_ylim()),
            "centred": drawn.centred,
            "one_scale": drawn.one_scale,
        }


def _axes(excerpt: Excerpt, x: int | None, y: int | None) -> tuple[int, int | None]:
    output = excerpt.output
    rank = len(output.shape)
    if not rank or 0 in output.shape:
        raise invalid(f"{brief(output.name)} has the shape {output.shape}: nothing to plot. Ask for a table.")
    if x is None and y is None:
        axes = [axis for axis, length in enumerate(excerpt.shape) if length > 1] or [rank - 1]
        bins = [axis for axis in axes if plots.is_histogram(output, axis)]
        return ((bins or axes)[0], None) if bins or len(axes) == 1 else plots.map_axes(output, axes)
    if x is None or x == y or max(x, y or 0) >= rank:
        raise invalid(
            f"`x`, and for a map `y`, are different axes from 0 to {rank - 1}, not {x} and {y}.", "x"
        )
    return x, y


def _map(
    figure: Figure, plot: Axes, shown: Excerpt, axes: tuple[int, int], centred: bool | None, one_scale: bool
) -> _Drawn:
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    steps = [1] * len(shown.box)
    for axis, pixels in zip(axes, (width, height), strict=True):
        steps[axis] = ceil_div(shown.shape[axis], pixels)
    can_share = math.prod(shown.shape) < shown.output.array.size <= MOST_FOR_ONE_SCALE
    grid, ticks = np.array([[plot]]), (max(4, width // 90), max(4, height // 55))
    bar: dict[str, Any] = {"location": "bottom" if width < _NARROW else "right", "pad": 0.02}
    x, y, centred = plots.draw_maps(
        figure, grid, shown, axes, steps, ticks, centred=centred, one_scale=one_scale and can_share, **bar
    )
    return _Drawn(x, y, centred, one_scale if can_share else None)


def _placed(
    axis: int | None, scale: Scale, start: float, end: float, limits: tuple[float, float]
) -> dict[str, Any]:
    """Each drawn cell's position in the output, and its centre as a share of the picture's side."""
    low, high = limits
    centres = start + (end - start) * (scale.places - low) / (high - low)
    return {"axis": axis, "positions": list(scale.positions), "centres": centres.round(5).tolist()}
