"""`x.interp(...)`: straight lines between labels, at any points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding import sparse, times
from treefold_engine.binding.arrays import Arrays, needs_a_reduction
from treefold_engine.binding.grids import locate
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.values import Coord, Value, positions_along
from treefold_engine.dimensions import MadeDim
from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.labels.comparing import in_other_units
from treefold_engine.labels.dates import Times, from_times
from treefold_engine.labels.horizontal import is_latitude, is_longitude
from treefold_engine.labels.reading import read_labels, read_with_gaps
from treefold_engine.logical.maps import spread
from treefold_engine.logical.nodes import Dims, joint_sizes, table
from treefold_engine.logical.pairs import Listed, Pairs, Separable, check_listed
from treefold_engine.logical.sparse import Pairing, share, target_key
from treefold_engine.logical.step_input import Grouped
from treefold_engine.metadata.model import descriptive
from treefold_engine.space.axes import TURN, Axis, crossed, listed, nearer_of, neighbours
from treefold_engine.space.grids import Mesh
from treefold_engine.space.regridding import pairs_between

_ON_EARTH = (("lat", "latitude"), ("lon", "longitude"))


class _Factor(NamedTuple):
    """Keys that share their dimensions, and so are points."""

    pairs: Pairs
    old: Dims
    new: Dims


def interp(value: Value, arrays: Arrays, wanted: Mapping[str, Any]) -> Value:
    wanted = dict(wanted)
    method = "linear" if "method" in value.node.dims else wanted.pop("method", "linear")
    if method not in ("linear", "nearest") or not wanted:
        raise invalid("interp takes labels by dimension, and the method 'linear' or 'nearest'")
    if value.node.dtype.kind == "U" or times.clock_of(value):
        raise invalid("interp is for numbers, not text or dates")
    value.refuse_strays(arrays)
    names = {name: _own_name(value, name) for name in wanted}
    if len(set(names.values())) < len(names):
        raise invalid("a dimension is named twice")
    wanted = {names[name]: given for name, given in wanted.items()}
    if any(_dim_of(value, name) is None for name in wanted) or _are_one_mesh(value, wanted):
        return _on_the_grid(value, arrays, wanted, method)
    old = {name: str(_dim_of(value, name)) for name in wanted}
    if len(set(old.values())) < len(old):
        raise invalid("a dimension is named twice")
    keys = {name: _key(value, name, old[name], given) for name, given in wanted.items()}
    keys, coords = _lined_up(value, list(old.values()), keys, arrays)
    # A key along one of the other dimensions takes each point from its own position there.
    shared = {dim for key in keys.values() for dim in key.node.dims} & set(value.node.dims) - set(
        old.values()
    )
    keys |= {dim: positions_along(dim, value.node.sizes[dim]) for dim in shared}
    factors = [
        _factor(value, {name: keys[name] for name in each}, old, method, arrays) for each in _linked(keys)
    ]
    return _interpolated(value, factors, coords)


def _own_name(value: Value, name: str) -> str:
    """`lat` and `lon` stand for an array's latitude and longitude, whatever it calls them."""
    if name in value.coords or name in value.node.dims:
        return name
    for spellings, is_one in zip(_ON_EARTH, (is_latitude, is_longitude), strict=True):
        if name in spellings:
            return next(
                (own for own, each in value.coords.items() if each.dims and is_one(each)), spellings[0]
            )
    raise invalid(f"unknown dimension {brief(name)}. {suggest(name, [*value.node.dims, *value.coords])}")


def _dim_of(value: Value, name: str) -> str | None:
    dims = value.coords[name].dims if name in value.coords else (name,)
    return dims[0] if len(dims) == 1 and dims[0] in value.node.dims else None


def _are_one_mesh(value: Value, wanted: Mapping[str, Any]) -> bool:
    coords = [value.coords[name] for name in wanted if name in value.coords]
    return any(is_latitude(a) and is_longitude(b) and a.dims == b.dims for a in coords for b in coords)


def _labels(value: Value, name: str, arrays: Arrays) -> Value:
    if name in value.coords:
        return value.coordinate(name, arrays)
    return positions_along(name, value.node.sizes[name])


def _key(value: Value, name: str, dim: str, given: Any) -> Value:
    """Numbers and dates that are written out lie along the dimension itself."""
    if isinstance(given, Value):
        if needs_a_reduction(given.node):
            raise invalid(
                f"the labels for {brief(name)} come from a step, so they are not known before the job runs"
            )
        return given
    coord, entries = value.coords.get(name), given if isinstance(given, list) else [given]
    attrs = dict(coord.attrs) if coord else {}
    clock = coord and times.clock_of(Value(table((), np.zeros((), coord.source.info.dtype)), attrs=attrs))
    if not entries or not all(isinstance(each, str if clock else int | float) for each in entries):
        raise invalid(f"give {brief(name)} {'dates as text' if clock else 'numbers'}, in a list or an array")
    labels = np.array([times.micros_of(each, clock) for each in entries] if clock else entries)
    if clock:
        labels, attrs = from_times(Times(labels, clock.calendar))
    node = table((dim,), labels) if isinstance(given, list) else table((), labels.reshape(()))
    return Value(node, attrs=attrs, is_labels=True)


def _lined_up(
    value: Value, left: Sequence[str], keys: Mapping[str, Value], arrays: Arrays
) -> tuple[dict[str, Value], dict[str, Coord]]:
    """The keys, and the result's coordinates. Each key becomes the labels that it was given for."""
    sizes = {dim: length for dim, length in value.node.sizes.items() if dim not in left}
    joint = Joint(sizes, {n: each for n, each in value.coords.items() if set(left).isdisjoint(each.dims)})
    keys = {name: joint.add(key) for name, key in keys.items()}
    coords = dict(joint.coords)
    for name, key in keys.items():
        key.refuse_strays(arrays)
        check_listed(key.node.size)
        is_bare = name in value.coords and not key.attrs and not times.clock_of(key)
        attrs = descriptive(value.coords[name].attrs if is_bare else key.attrs)
        if name not in joint.sizes or (key.node.dims == (name,) and name not in coords):
            labels = array_source(read_labels(arrays.source(key.node)))
            coords[name] = Coord(name, key.node.dims, labels, attrs)
    return keys, coords


def _linked(keys: Mapping[str, Value]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name, key in keys.items():
        met = [g for g in groups if any(set(keys[other].node.dims) & set(key.node.dims) for other in g)]
        groups = [*(each for each in groups if each not in met), [*chain(*met), name]]
    return groups


def _numbers(value: Value, sizes: dict[str, int], arrays: Arrays) -> tuple[Array, Array]:
    """Along these dimensions, in one row, and which of them are missing. Times are microseconds."""
    check_listed(int(np.prod(list(sizes.values()))))
    if value.node.dtype.kind in "Uc":
        held = "text" if value.node.dtype.kind == "U" else "complex numbers"
        raise invalid(f"{brief(value.name or 'a key')} holds {held}, and interp needs real numbers or dates")
    node = times.in_micros(value) if times.clock_of(value) else value.node
    values, missing = read_with_gaps(arrays.source(spread(node, sizes)))
    return values.ravel(), missing.ravel()


def _factor(
    value: Value, keys: Mapping[str, Value], old: Mapping[str, str], method: str, arrays: Arrays
) -> _Factor:
    sizes = joint_sizes(key.node for key in keys.values())
    dims = sorted((old.get(name, name) for name in keys), key=value.node.dims.index)
    lines = {}
    for name, key in keys.items():
        own = _labels(value, name, arrays) if name in old else key
        lines[old.get(name, name)] = _line(
            own, key, value.coords.get(name) if name in old else None, sizes, method, arrays
        )
    cells, shares = reduce(
        lambda a, dim: crossed(a, lines[dim], value.node.sizes[dim]), dims[1:], lines[dims[0]]
    )
    sizes = sizes or {MadeDim("point", dims[0]): 1}
    pairs = Listed.of(
        tuple(sizes.values()), tuple(value.node.sizes[dim] for dim in dims), listed(cells, shares)
    )
    return _Factor(pairs, tuple(dims), tuple(sizes))


def _line(
    own: Value, key: Value, coord: Coord | None, sizes: dict[str, int], method: str, arrays: Arrays
) -> tuple[Array, Array]:
    """For each point, the two positions around it and their shares."""
    name, ours, theirs = brief(own.name), times.clock_of(own), times.clock_of(key)
    if ours != theirs or (not ours and in_other_units(own.attrs, key.attrs)):
        kinds = [
            clock or f"in {each.attrs.get('units', 'no units')}"
            for clock, each in ((ours, own), (theirs, key))
        ]
        raise invalid(f"the labels of {name} are {kinds[0]}, and those to interpolate at {kinds[1]}")
    (labels, unknown), (points, missing) = _numbers(own, own.node.sizes, arrays), _numbers(key, sizes, arrays)
    if unknown.any() or not len(labels) or len(np.unique(labels)) < len(labels):
        raise invalid(f"the labels of {name} are missing or repeat, so there is no line between them")
    if ours:
        labels, points = labels.astype(I64) - labels[0], points.astype(I64) - labels[0]
    period, goes_round = 0.0, False
    if (
        coord
        and is_longitude(coord)
        and len(labels) > 1
        and not str(coord.attrs.get("units")).startswith("rad")
    ):
        labels = np.unwrap(labels.astype(F64), period=TURN) if _jumps_once(labels) else labels
        period, goes_round = TURN, Axis.of(coord.name, np.sort(labels), None, TURN).goes_round
    cells, shares = neighbours(labels.astype(F64), np.where(missing, np.nan, points), period, goes_round)
    return cells, nearer_of(shares) if method == "nearest" else shares


def _jumps_once(longitudes: Array) -> bool:
    """As 350 to 10 does, in a region that lies across the seam."""
    steps = np.diff(longitudes.astype(F64))
    return len(steps) > 1 and int((abs(steps) > TURN / 2).sum()) == 1


def _on_the_grid(value: Value, arrays: Arrays, wanted: Mapping[str, Any], method: str) -> Value:
    """At latitudes and longitudes, of an array that has others for its dimensions."""
    marks = {name: value.coords.get(name) for name in wanted}
    lat, lon = (
        next((name for name, each in marks.items() if (is_one(each) if each else name == spelled[0])), None)
        for spelled, is_one in zip(_ON_EARTH, (is_latitude, is_longitude), strict=True)
    )
    if lat is None or lon is None or len(wanted) > 2:
        raise invalid(
            "interp goes along dimensions, or takes a latitude and a longitude together and nothing else. "
            f"The dimensions are {', '.join(map(str, value.node.dims))}"
        )
    source = locate(value.coords, brief(value.name or "this"))
    keys, coords = _lined_up(
        value, source.dims, {name: _key(value, name, name, wanted[name]) for name in (lat, lon)}, arrays
    )
    for name, units in ((lat, "degrees_north"), (lon, "degrees_east")):
        coords[name] = replace(coords[name], attrs={"units": units, **coords[name].attrs})
    sizes = joint_sizes(key.node for key in keys.values())
    y, x = (
        np.where(gaps, np.nan, at).astype(F64)
        for at, gaps in (_numbers(key, sizes, arrays) for key in keys.values())
    )
    sizes = sizes or {MadeDim("point", lat): 1}
    points = Mesh(x.reshape(*sizes.values()), y.reshape(*sizes.values()))
    pairs = pairs_between(source.grid, points, "nearest" if method == "nearest" else "bilinear")
    found = _interpolated(value, [_Factor(pairs, source.dims, tuple(sizes))], coords)
    return replace(
        found, coords={name: each for name, each in found.coords.items() if not each.is_projection}
    )


def _interpolated(value: Value, factors: Sequence[_Factor], coords: Mapping[str, Coord]) -> Value:
    factors = sorted(factors, key=lambda each: value.node.dims.index(each.old[0]))
    lists = [each.pairs for each in factors if isinstance(each.pairs, Listed)]
    pairs = Separable.of(*lists) if len(factors) > 1 else factors[0].pairs
    groups = [
        Grouped(dim, target_key(length), each.old)
        for each in factors
        for dim, length in zip(each.new, each.pairs.targets, strict=True)
    ]
    left = tuple(dim for each in factors for dim in each.old)
    node = sparse.reduced("interp", value.node, "mean", groups, Pairing(pairs, left, share()), skipna=False)
    sides = zip(node.dims, node.shape, node.axes, strict=True)
    kept = [side for side in sides if not (isinstance(side[0], MadeDim) and side[0].kind == "point")]
    dims, shape, axes = zip(*kept, strict=True) if kept else ((), (), ())
    return sparse.moved(value, replace(node, dims=dims, shape=shape, axes=axes), left, coords)
