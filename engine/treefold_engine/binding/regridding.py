"""`x.regrid(like)`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding import sparse, times
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.grids import Located, locate, stretched
from treefold_engine.binding.values import Coord, Value
from treefold_engine.dtypes import F64, Array
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.labels.reading import read_labels
from treefold_engine.logical import elementwise
from treefold_engine.logical.nodes import Along, Dims, Index, Node
from treefold_engine.logical.pairs import Pairs, Separable, check_listed
from treefold_engine.logical.sparse import Pairing, share, target_key
from treefold_engine.logical.step_input import Grouped
from treefold_engine.logical.takes import position_key, take
from treefold_engine.ops.registry import float_for
from treefold_engine.space.grids import Lattice, global_lattice
from treefold_engine.space.regridding import Method, pairs_between
from treefold_engine.space.sphere import LON_LAT
from treefold_engine.space.weight_files import pairs_in

_METHODS: dict[str, tuple[Method, str]] = {
    "conservative": ("conservative", "mean"),
    "bilinear": ("bilinear", "mean"),
    "nearest": ("nearest", "max"),
    "mode": ("conservative", "mode"),
}
"""Each one's pairs, and its op."""
_ELSEWHERE = {
    **dict.fromkeys(("average", "mean", "con", "remapcon", "conservative_normed"), "'conservative'"),
    **dict.fromkeys(("linear", "bil", "remapbil"), "'bilinear'"),
    **dict.fromkeys(("nearest_s2d", "nn", "remapnn"), "'nearest'"),
    **dict.fromkeys(("majority", "most_common", "laf", "remaplaf"), "'mode'"),
}
GLOBAL_AXES = (
    {"standard_name": "latitude", "units": "degrees_north", "axis": "Y"},
    {"standard_name": "longitude", "units": "degrees_east", "axis": "X"},
)
_ROUNDING = 1e-6
"""Of a target's area. A cell that is wholly covered must pass a `min_coverage` of 1."""


def check_options(method: Any, min_coverage: Any) -> str:
    """Gives the method's op."""
    if not isinstance(method, str) or method.lower() not in _METHODS:
        raise invalid(f"unknown method {brief(method)}. {suggest(str(method), _METHODS, _ELSEWHERE)}")
    if not (min_coverage is None or (isinstance(min_coverage, int | float) and 0 <= min_coverage <= 1)):
        raise invalid("min_coverage is a number from 0 to 1")
    return _METHODS[method.lower()][1]


def regrid(
    value: Value,
    arrays: Arrays,
    like: Mapping[str, Coord] | float,
    method: Any = "conservative",
    min_coverage: Any = None,
    weights: Callable[[str], Any] | None = None,
) -> Value:
    """`like` is the coordinates of the new grid, or its cells' size. `weights` finds a file's variables."""
    check_options(method, min_coverage)
    kind, op = _METHODS[method.lower()]
    _check_values(value, op)
    value.refuse_strays(arrays)
    source = locate(value.coords, brief(value.name or "this"))
    target = locate(like, "the array to regrid to") if isinstance(like, Mapping) else _globe(like, source)
    if weights:
        pairs: Pairs = pairs_in(partial(_variable, weights, arrays), source.grid, target.grid)
    else:
        pairs = pairs_between(source.grid, target.grid, kind)
    if (index := _as_lookup(pairs, source, target)) and not min_coverage:
        node = take(value.node, index)
        node = elementwise.converted(node, float_for(node.dtype)) if op == "mean" else node
    else:
        groups = [
            Grouped(dim, target_key(n), source.dims)
            for dim, n in zip(target.dims, pairs.targets, strict=True)
        ]
        shares: Node = share()
        by_area = stretched(shares, source, arrays) if kind == "conservative" and not weights else shares
        pairing = Pairing(pairs, source.dims, None if op == "max" else by_area)
        skipna = kind != "bilinear" or min_coverage is not None
        node = sparse.reduced("regrid", value.node, op, groups, pairing, skipna)
        if min_coverage:
            is_valid = elementwise.notnull(value.node)
            covered = sparse.reduced(
                "regrid", is_valid, "sum", groups, pairing._replace(weights=shares), True
            )
            node = elementwise.masked(
                node, elementwise.call(operator.ge, covered, min_coverage * (1 - _ROUNDING))
            )
    unprojected = replace(
        value, coords={n: each for n, each in value.coords.items() if not each.is_projection}
    )
    return sparse.moved(unprojected, node, source.dims, target.coords)


def _check_values(value: Value, op: str) -> None:
    kind = value.node.dtype.kind
    if kind == "U":
        raise invalid("text cannot be regridded. Compare it first, or give its classes numbers")
    if op != "max" and (times.clock_of(value) or (kind == "c" and op == "mode")):
        raise invalid(f"these values have no {op} by area. Use method='nearest'")


def global_dims(old: Dims, are_degrees: bool) -> Dims:
    """Those of a global grid keep their names if they were latitude and longitude."""
    return old if are_degrees and old != ("y", "x") else ("lat", "lon")


def _globe(degrees: float, source: Located) -> Located:
    lattice = global_lattice(degrees)
    dims = global_dims(source.dims, isinstance(source.grid, Lattice) and source.grid.crs == LON_LAT)
    axes = []
    for dim, axis, attrs in zip(dims, (lattice.y, lattice.x), GLOBAL_AXES, strict=True):
        bounds = partial(np.stack, [axis.lows, axis.highs], axis=1)
        axes.append(Coord(dim, (dim,), array_source(axis.labels), attrs, bounds=bounds))
    return Located(lattice, dims, tuple(axes), {each.name: each for each in axes})


def _variable(find: Callable[[str], Any], arrays: Arrays, name: str) -> Array | None:
    found = find(name)
    if not isinstance(found, Value) or found.node.dtype.kind not in "iuf":
        return None
    check_listed(found.node.size)
    values = read_labels(arrays.source(found.node))
    return np.rad2deg(values.astype(F64)) if str(found.attrs.get("units")).startswith("rad") else values


def _as_lookup(pairs: Pairs, source: Located, target: Located) -> dict[str, Index] | None:
    """Where no target takes from two cells, as from 20 m to 10 m, nothing need be reduced or stored."""
    if not isinstance(pairs, Separable):
        return None
    index: dict[str, Index] = {}
    for old, new, factor in zip(source.dims, target.dims, pairs.factors, strict=True):
        targets, cells, _ = factor.pairs
        if not len(targets) or not np.diff(targets).all():
            return None
        positions = np.full(factor.targets, -1)
        positions[targets] = cells
        is_same = np.array_equal(positions, np.arange(*factor.cells))
        index[old] = Along.of(new, range(len(positions))) if is_same else position_key((new,), positions)
    return index
