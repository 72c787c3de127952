"""Which of an output's coordinates tell a reader where a cell is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.labels.dates import is_cf_time
from treefold_workers.results.layout import ResultArray
from treefold_workers.results.stored_output import StoredOutput

_MOST_COMPARED = 4096


class Globe(NamedTuple):
    """The names of longitudes and latitudes that vary along both sides of a map."""

    lon: str
    lat: str


def axes_of(output: StoredOutput, name: str) -> list[int]:
    return [output.dims.index(dim) for dim in output.dims_of(output.coordinates[name])]


def labelling(output: StoredOutput, axis: int) -> str | None:
    """The coordinate that labels an axis: its own, unless that is bare numbers and another says more."""
    dim, coordinates = output.dims[axis], output.coordinates
    own = coordinates.get(dim)
    if own and (own.dtype.kind not in "iuf" or "units" in own.attrs):
        return dim
    others = {name: each for name, each in coordinates.items() if output.dims_of(each) == (dim,)}
    others = {name: each for name, each in others.items() if name != dim and _tells_apart(each)}
    dates = [name for name, each in others.items() if each.dtype.kind == "M" or is_cf_time(each.attrs)]
    texts = [name for name, each in others.items() if each.dtype.kind == "U"]
    # Of a station's latitude and longitude, neither is its label.
    return next(iter([*dates, *texts]), dim if own else next(iter(others)) if len(others) == 1 else None)


def telling(output: StoredOutput) -> list[str]:
    """The coordinates that vary between cells. A counter that starts again in each file says nothing."""
    coordinates = output.coordinates.items()
    return [
        name for name, each in coordinates if each.shape and (name not in output.dims or _tells_apart(each))
    ]


def _tells_apart(coordinate: ResultArray) -> bool:
    labels = coordinate.read((range(min(coordinate.size, _MOST_COMPARED)),))
    return len(np.unique(labels)) == len(labels)


def geographic(name: str, attrs: Mapping[str, Any]) -> str | None:
    """Which of a globe's fields a coordinate is, if either."""
    signs = {name.lower(), str(attrs.get("standard_name")), str(attrs.get("units")).lower()}
    if signs & {"lon", "longitude", "nav_lon", "degrees_east", "degree_east"}:
        return "lon"
    return "lat" if signs & {"lat", "latitude", "nav_lat", "degrees_north", "degree_north"} else None


def globe_of(output: StoredOutput, axes: Sequence[int]) -> Globe | None:
    """Of a curvilinear or projected grid that lies along two of the axes."""
    found = {
        geographic(name, each.attrs): name
        for name, each in reversed(dict(output.coordinates).items())
        if len(each.shape) == 2 and each.dtype.kind in "iuf" and set(axes_of(output, name)) <= set(axes)
    }
    if "lon" in found and "lat" in found:
        is_one_grid = set(axes_of(output, found["lon"])) == set(axes_of(output, found["lat"]))
        return Globe(found["lon"], found["lat"]) if is_one_grid else None
    return None
