"""The cells that an output's labels stand for: their bounds, and their names in CF's `cell_methods`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.binding.values import Coord
from treefold_engine.dtypes import F64, Array
from treefold_engine.labels.bounds import MOST_BOUNDED, between
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical.products import Product
from treefold_engine.metadata.model import Coordinate
from treefold_engine.outputs import Bins, Groups, Kept, Origin, Windowed
from treefold_engine.windows import AxisWindow

_BY_UNITS = {"north": "latitude", "n": "latitude", "east": "longitude", "e": "longitude"}


def bounds_by_axis(
    origins: Sequence[Origin],
    labels: Sequence[Coord | None],
    groups: Sequence[Coordinate] = (),
    windows: Sequence[AxisWindow] = (),
) -> dict[int, Array]:
    """`labels` and `windows` are those of the axes that the output was made from."""

    def bounds(origin: Origin) -> Array | None:
        match origin:
            case Groups(key=key):
                return groups[key].bounds
            case Bins(edges=edges):
                return between(np.array(edges, F64))
            case Kept(axis=axis) if (coord := labels[axis]) and coord.source.info.shape[0] <= MOST_BOUNDED:
                return coord.bounds()
            case Windowed(axis=axis) if coord := labels[axis]:
                own = _of_end_stamps(coord, windows[axis])
                return _of_windows(coord, windows[axis]) if own is None else own
        return None

    found = enumerate(map(bounds, origins))
    return {axis: ends for axis, ends in found if ends is not None and (ends == ends).all()}


def _of_end_stamps(coord: Coord, window: AxisWindow) -> Array | None:
    """A date at the end of its bounds keeps its own cell under a rolling window, and so its period."""
    if window.stride >= window.span or window.length > MOST_BOUNDED or not coord.labelled.periods:
        return None
    origin, cells = window.origin, coord.labelled.bounds
    assert isinstance(origin, Windowed) and cells is not None
    places, rests = np.divmod(origin.first + np.arange(window.outputs) * origin.step, origin.scale)
    return None if rests.any() or ((places < 0) | (places >= window.length)).any() else cells[places]


def _of_windows(coord: Coord, window: AxisWindow) -> Array | None:
    """From the first tap's cell to the last one's."""
    if window.wraps or window.base_dilation > 1 or not 0 < window.length <= MOST_BOUNDED:
        return None
    first = np.arange(window.outputs) * window.stride - window.low
    last = first + window.span - 1
    cells = coord.bounds()
    if cells is None and window.stride >= window.span > 1:
        cells = _halfway(coord)
    if cells is None or (last < 0).any() or (first >= window.length).any():
        return None
    ends = np.hstack([cells[first.clip(0)], cells[last.clip(max=window.length - 1)]])
    return np.stack([ends.min(axis=1), ends.max(axis=1)], axis=1)


def _halfway(coord: Coord) -> Array | None:
    """Cells that meet halfway between their labels, if those rise or fall throughout."""
    labels = read_labels(coord.source)
    if labels.dtype.kind not in "iufmM":
        return None
    is_time = labels.dtype.kind in "mM"
    labels = labels.astype(np.promote_types(labels.dtype, f"{labels.dtype.kind}8[s]") if is_time else F64)
    if len(labels) < 2 or not ((labels[1:] > labels[:-1]).all() or (labels[1:] < labels[:-1]).all()):
        return None
    halves = np.diff(labels) / 2
    edges = np.concatenate([labels[:1] - halves[0], labels[:-1] + halves, labels[-1:] + halves[-1]])
    return between(edges.clip(-90, 90) if name_in_methods(coord.name, coord) == "latitude" else edges)


def still_bounding(old: Coord | None, new: Source, attrs: Mapping[str, Any]) -> Array | None:
    """The bounds of a dimension that is labelled anew, if each new label lies within its cell."""
    bounds = old.bounds() if old and old.attrs.get("units") == attrs.get("units") else None
    kinds = {new.info.dtype.kind, bounds.dtype.kind} if bounds is not None else {""}
    if bounds is None or not (kinds <= set("iuf") or kinds in ({"M"}, {"m"})):
        return None
    labels = read_labels(new)
    return bounds if ((bounds.min(axis=1) <= labels) & (labels <= bounds.max(axis=1))).all() else None


def name_in_methods(dim: str, coord: Coord | None) -> str:
    """CF calls a dimension that is gone by its standard name."""
    if coord is None:
        return str(dim)
    if "standard_name" in coord.attrs:
        return str(coord.attrs["standard_name"])
    if is_cf_time(coord.attrs) or coord.source.info.dtype.kind == "M":
        return "time"
    unit = str(coord.attrs.get("units")).lower()
    direction = unit.removeprefix("degree").lstrip("s_") if unit.startswith("degree") else ""
    return _BY_UNITS.get(direction, str(dim))


def reduced_names(product: Product, labels: Mapping[str, Coord | None]) -> dict[str, str]:
    """What `cell_methods` calls each of the dimensions that an output is reduced along."""
    kept = {origin.axis for origin in product.origins if isinstance(origin, Kept)}
    return {
        str(dim): str(dim) if str(dim) in product.dims else name_in_methods(dim, coord)
        for axis, (dim, coord) in enumerate(labels.items())
        if axis not in kept
    }
