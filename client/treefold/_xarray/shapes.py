"""`x.treefold.groupby_shapes`: each op is recorded over the whole grid, and then taken shape by shape."""

from __future__ import annotations

import json
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from treefold._array.array import LazyArray, node_of
from treefold._array.nodes import Node, constant, made
from treefold._array.reducing import Op
from treefold._xarray.grids import Grid
from treefold._xarray.methods import Dims
from treefold._xarray.scopes import Scope
from treefold._xarray.variables import Along, dims_of, reduce_variables
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.metadata.packing import unpacked
from treefold_engine.ops.registry import OPS

if TYPE_CHECKING:
    from treefold._client import Client


class Shapes(NamedTuple):
    labels: Any
    spec: dict[str, Any]
    """As a graph's node has them."""
    args: tuple[Node, ...] = ()
    """They follow the node's first argument."""


def shapes_of(client: Client, given: Any, by: str | None) -> Shapes:
    if hasattr(given, "geometry") and hasattr(given, "crs"):
        return _of_frame(given, by)
    if isinstance(given, str | os.PathLike):
        given = client._locate(os.fspath(given))
    elif not isinstance(given := getattr(given, "__geo_interface__", given), Mapping):
        raise invalid(f"Shapes are a file, a GeoDataFrame or a GeoJSON object, not {brief(given)}.")
    body = json.dumps({"shapes": given, "by": by}).encode()
    found = client._opening("/v1/shapes", body=body)
    return Shapes(unpacked(found["labels"]), json.loads(body) | {"digest": found["digest"]})


def _of_frame(frame: Any, by: str | None) -> Shapes:
    """Its geometries travel as an array, which may be far larger than a job's JSON."""
    columns = frame.reset_index()
    if by is not None and by not in columns:
        raise invalid(f"The shapes have no property {brief(by)}. {suggest(by, map(str, columns))}")
    groups, labels = pd.factorize(np.arange(len(frame)) if by is None else columns[by])
    if (groups < 0).any():
        raise invalid(f"Feature {groups.argmin():,} has no {brief(by)}. Give it one, or group by another.")
    parts = [each if isinstance(each, bytes) else b"" for each in frame.geometry.to_wkb(output_dimension=2)]
    if not any(parts):
        raise invalid("There are no shapes. Give at least one polygon.")
    ends = np.cumsum(list(map(len, parts)), dtype=np.int64)
    arrays = np.frombuffer(b"".join(parts), np.uint8), ends, groups.astype(np.int64)
    spec = {"arguments": [1, 2, 3], "crs_wkt": frame.crs and frame.crs.to_wkt()}
    return Shapes(np.array(labels.tolist()), spec, tuple(map(constant, arrays)))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ShapesScope(Scope):
    _shapes: Shapes
    _grid: Grid
    _cover: str
    _dim: str

    def _dims(self, dim: Dims, known: list[Hashable]) -> list[Hashable]:
        """Those of the grid are always among them."""
        further = [] if dim is None else super()._dims(dim, known)
        return list(dict.fromkeys([*self._grid.dims, *further]))

    def _reduce(self, op: Op, dim: Dims, other: Any = None, scan: bool = False) -> Any:
        if scan or (op.name in OPS and OPS[op.name].ordered) or op.name.startswith(("idx", "arg")):
            raise invalid(f"{op.name} cannot go by shapes here, since their cells have no order.")
        subject, dims = self._subject, set(self._grid.dims)
        if isinstance(subject, xr.Dataset):
            described = {each.attrs.get("bounds") for each in (self._grid.y, self._grid.x)}
            arrays = (name for name, each in subject.items() if dims <= set(each.dims))
            subject = subject[[name for name in arrays if name not in described]]
        result = Scope._reduce(replace(self, _subject=subject), op, dim, other)
        return result.assign_coords({self._dim: self._shapes.labels})

    def _of_array(self, array: xr.DataArray, *arguments: Any) -> xr.DataArray:
        """Whole numbers become floats, since a shape off the grid is missing."""
        return super()._of_array(array.astype(float) if array.dtype.kind in "biu" else array, *arguments)

    def _variable(self, op: Op, operands: list[xr.Variable], along: Along) -> xr.Variable:
        grid = self._grid
        if tuple(operands[0].sizes.get(dim) for dim in grid.dims) != grid.shape:
            raise invalid("The weights or the other array lie on another grid. Regrid them first.")
        op = replace(op, min_count=op.min_count or int(op.name in ("sum", "prod")))
        whole = reduce_variables(op, operands, along)
        args, frame = [whole.data.node, *self._shapes.args], dims_of([*operands, *along.beside])
        fields: dict[str, Any] = {"grid": grid.spec(args), "shapes": self._shapes.spec, "cover": self._cover}
        if grid.areas is not None:
            fields["areas"] = len(args)
            args.append(node_of(grid.areas.transpose(*grid.dims).data))
        sizes = list(whole.sizes.items())
        sizes.insert("quantile" in whole.dims, (self._dim, len(self._shapes.labels)))
        axes = list(map(frame.index, grid.dims))
        node = made("shapes", args, dict(sizes).values(), whole.dtype, axes=axes, **fields)
        return xr.Variable(list(dict(sizes)), LazyArray(node))
