"""Lines, bars and maps of an excerpt, for the PNG download and for the console alike."""

import io
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, FigureBase

from treefold_engine.arrays.boxes import slabs
from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import Array
from treefold_engine.labels.dates import is_cf_time
from treefold_service.exports.excerpt import Excerpt, sampled, within
from treefold_service.exports.graticule import Graticule
from treefold_service.exports.landmarks import Globe, axes_of, geographic, globe_of, labelling
from treefold_service.exports.plot_axes import Quantity, Scale
from treefold_workers.results.stored_output import StoredOutput

MOST_POINTS = 4000
MOST_BARS = 200

_COLOUR = "#2a6f97"
_MISSING = "#c8c8c8"
_ANOMALY = re.compile(r"anom|departure|bias|trend|slope", re.IGNORECASE)
_DRAWING = threading.Lock()  # Matplotlib's font caches are shared by all figures.


@contextmanager
def new_figure(width: float, height: float, dpi: float) -> Iterator[Figure]:
    with _DRAWING, np.errstate(all="ignore"):
        yield Figure(figsize=(width, height), dpi=dpi, layout="constrained")


def png_of(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()


def is_histogram(output: StoredOutput, axis: int) -> bool:
    coordinate = output.coordinates.get(output.dims[axis])
    is_binned = coordinate is not None and "treefold_intervals" in coordinate.attrs
    return output.dims[axis] == "bin" or (is_binned and output.dtype.kind in "iu")


def map_axes(output: StoredOutput, axes: Sequence[int]) -> tuple[int, int]:
    """Which of the axes a map runs across, and which up: latitude is upright, unless beside levels."""

    def kind(axis: int) -> str:
        name = labelling(output, axis)
        attrs = output.coordinates[name].attrs if name else {}
        name = name or output.dims[axis]
        is_time = name.lower() in ("time", "year", "month", "dayofyear") or is_cf_time(attrs)
        return geographic(name, attrs) or ("time" if is_time else "other")

    kinds = {kind(axis): axis for axis in axes}
    if "lon" in kinds and "lat" in kinds:
        return kinds["lon"], kinds["lat"]
    if globe := globe_of(output, axes):
        up, across = sorted(axes_of(output, globe.lat))
        is_turned = Graticule.of(Excerpt.of(output), globe, across, up).is_on_its_side
        return (up, across) if is_turned else (across, up)
    up, across = axes[-2:]
    is_turned = kind(up) == "lon" or (kind(up) == "time" and kind(across) != "lon")
    return (up, across) if is_turned else (across, up)


def draw_series(plot: Axes, excerpt: Excerpt, axis: int, most_ticks: int) -> Scale:
    """The excerpt has length 1 along every other axis."""
    output = excerpt.output
    steps = [ceil_div(length, MOST_POINTS) for length in excerpt.shape]
    scale = Scale.of(excerpt, axis, steps[axis])
    sample = sampled(output.array, excerpt.box, steps).ravel()
    quantity = Quantity.of(output, sample)
    values = quantity.numbers(sample)
    if steps[axis] > 1:
        low, high = _extremes(excerpt, axis, steps[axis], quantity)
        plot.fill_between(scale.places, low, high, color=_COLOUR, linewidth=0.8)
    elif is_histogram(output, axis) and len(values) <= MOST_BARS:
        width = abs(np.diff(scale.places)).min() if len(values) > 1 else 1
        plot.bar(scale.places, values, 0.92 * width, color=_COLOUR)
    else:
        style = "none" if scale.is_categorical else "-"
        marker = "o" if scale.is_categorical or len(values) <= 100 else ""
        plot.plot(scale.places, values, color=_COLOUR, linestyle=style, marker=marker, ms=4, linewidth=1.2)
    if not quantity.is_date and suits_centring(output, values):
        reach = max(map(abs, plot.get_ylim()))
        plot.set_ylim(-reach, reach)
        plot.axhline(0, color="#555", linewidth=0.7)
    scale.label(plot.xaxis, most_ticks)
    quantity.label(plot.yaxis)
    plot.set_axisbelow(True)
    plot.grid(alpha=0.25)
    plot.spines[["top", "right"]].set_visible(False)
    return scale


def _extremes(excerpt: Excerpt, axis: int, step: int, quantity: Quantity) -> tuple[Array, Array]:
    """Showing every step's range keeps the spikes that sampling would lose."""
    low, high = np.full((2, ceil_div(excerpt.shape[axis], step)), np.nan)
    for slab in slabs(excerpt.shape, 2**20):
        piece = quantity.numbers(excerpt.output.array.read(within(excerpt.box, slab))).ravel()
        bins = np.arange(slab[axis].start, slab[axis].stop) // step
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        for extremes, extreme in ((low, np.fmin), (high, np.fmax)):
            extremes[bins[starts]] = extreme(extremes[bins[starts]], extreme.reduceat(piece, starts))
    return low, high


def suits_centring(output: StoredOutput, values: Array) -> bool:
    """For what is named as an anomaly, or reaches a fair way to both sides of zero."""
    low, high = _range(values)
    return bool(_ANOMALY.search(output.name)) or min(-low, high) > 0.2 * max(-low, high)


def colours_for(values: Array, is_centred: bool) -> ScalarMappable:
    low, high = _range(values)
    if not is_centred:
        if high - low <= 1e-12 * abs(high):  # The colour bar would widen it, and not match the map.
            margin = abs(high) / 10 or 1
            low, high = low - margin, high + margin
        return ScalarMappable(Normalize(low, high), "viridis")
    reach = max(-low, high) or 1
    return ScalarMappable(Normalize(-reach, reach), "RdBu_r")


def _range(values: Array) -> tuple[float, float]:
    if np.isnan(values).all():
        return 0, 1
    return float(np.nanmin(values)), float(np.nanmax(values))


def _edges(scale: Scale) -> Array:
    places = scale.places.astype(float)
    if len(places) == 1:
        return np.array([places[0] - 0.5, places[0] + 0.5])
    halves = np.diff(places) / 2
    return np.concatenate([places[:1] - halves[:1], places[:-1] + halves, places[-1:] + halves[-1:]])


def _inverted(
    output: StoredOutput, globe: Globe, axes: tuple[int, int], scales: Sequence[Scale]
) -> list[bool]:
    """The whole grid decides, so that zooming never turns the map."""
    backward = Graticule.of(Excerpt.of(output), globe, *axes).backward_sides
    falling = [bool(scale.places[0] > scale.places[-1]) for scale in scales]
    return [is_backward != falls for is_backward, falls in zip(backward, falling, strict=True)]


def draw_maps(
    figure: FigureBase,
    grid: Array,
    excerpt: Excerpt,
    axes: tuple[int, int],
    steps: Sequence[int],
    most_ticks: tuple[int, int],
    *,
    centred: bool | None = None,
    one_scale: bool = False,
    **bar_options: Any,
) -> tuple[Scale, Scale, bool]:
    """Fill a grid of plots with maps across and up the `axes`. Gives their scales, and whether it centred.

    With `one_scale` the colours span the whole output, and else what is shown.
    """
    output, plots, columns = excerpt.output, grid.ravel().tolist(), grid.shape[1]
    x, y = (Scale.of(excerpt, axis, steps[axis]) for axis in axes)
    sample = np.moveaxis(sampled(output.array, excerpt.box, steps), axes, (-1, -2))
    basis = output.array.read() if one_scale else sample
    quantity = Quantity.of(output, basis)
    spanned = quantity.numbers(basis)
    if centred is None:
        centred = not quantity.is_date and suits_centring(output, spanned)
    colours = colours_for(spanned, centred)
    low, high = colours.get_clim()
    maps = quantity.numbers(sample).reshape(-1, len(y.places), len(x.places))
    globe = globe_of(output, axes)
    graticule = globe and Graticule.of(excerpt, globe, *axes)
    is_leftward, is_downward = _inverted(output, globe, axes, (x, y)) if globe else (False, y.points_down)
    for number, (plot, values) in enumerate(zip(plots, maps, strict=False)):
        plot.pcolormesh(_edges(x), _edges(y), values, vmin=low, vmax=high, cmap=colours.cmap)
        plot.set_facecolor(_MISSING)
        plot.xaxis.set_inverted(is_leftward)
        plot.yaxis.set_inverted(is_downward)
        x.label(plot.xaxis, most_ticks[0], visible=number + columns >= len(maps))
        y.label(plot.yaxis, most_ticks[1], visible=number % columns == 0)
        if graticule:
            graticule.draw(plot, (x, y), most_ticks)
    for unused in plots[len(maps) :]:
        unused.set_visible(False)
    bar = figure.colorbar(colours, ax=plots, **bar_options)
    quantity.label(bar.ax.xaxis if bar.orientation == "horizontal" else bar.ax.yaxis)
    return x, y, centred
