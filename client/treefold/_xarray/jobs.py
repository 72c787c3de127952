"""xarray's objects as jobs: several in one, or one whose result has its labels and attributes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._array import running
from treefold._array.array import LazyArray, can_be_lazy, node_of
from treefold._array.fallback import download
from treefold._array.graph import Labelled, Wanted
from treefold._array.nodes import Node, constant, in_order
from treefold._sending.arrays import as_labels
from treefold._xarray.variables import is_lazy, variables_of
from treefold_engine.graphs.outputs import changes_reading
from treefold_engine.metadata.model import storable


def compute_all(values: Sequence[Any], fields: Mapping[str, Any]) -> tuple[Any, ...]:
    """Lists, tuples and dictionaries of values are looked into, and anything else is returned as it is."""
    nodes: list[Node] = []

    def gather(array: LazyArray) -> LazyArray:
        nodes.append(array.node)
        return array

    _with_arrays(tuple(values), gather)
    found = iter(running.compute(nodes, **fields))
    return _with_arrays(tuple(values), lambda _: next(found))  # type: ignore[no-any-return]


def _with_arrays(value: Any, replace: Callable[[LazyArray], Any]) -> Any:
    if type(value) is dict:
        return {key: _with_arrays(each, replace) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_arrays(each, replace) for each in value)
    if not isinstance(value, xr.Dataset | xr.DataArray | xr.Variable):
        return replace(value) if isinstance(value, LazyArray) else value
    value = value.copy(deep=False)
    for variable in filter(is_lazy, variables_of(value)):
        variable.data = replace(variable.data)
    return value


def wanted_of(value: xr.Dataset | xr.DataArray) -> Wanted:
    if isinstance(value, xr.DataArray):
        name = "result" if value.name is None else str(value.name)
        value = value.to_dataset(
            name=f"{name}_values" if name in value.coords or name in value.dims else name
        )
    outputs: dict[str, Labelled] = {}
    coords: dict[str, Labelled] = {}
    for key, variable in value.variables.items():
        if isinstance(value.indexes.get(key), pd.MultiIndex) and variable.dims == (key,):
            continue  # Its levels are coordinates too.
        array = _labelled(variable, key in value.coords)
        is_output = key in value.data_vars and array.node.dtype.kind != "U"
        (outputs if is_output else coords)[str(key)] = array
    return Wanted(outputs, coords, _attrs(value.attrs))


def _labelled(variable: xr.Variable, is_coordinate: bool) -> Labelled:
    dims, attrs = list(map(str, variable.dims)), _attrs(variable.attrs)
    if is_lazy(variable):
        node = variable.data.node
        if is_coordinate and any(each.kind == "reduce" for each in in_order([node])):
            node = constant(download([node], "A coordinate that is reduced")[0])
        return Labelled(node, dims, attrs)
    if can_be_lazy(variable):
        return Labelled(node_of(variable.values), dims, attrs)
    values = np.asarray(variable.values)
    if values.size and isinstance(values.flat[0], pd.Interval):
        attrs["treefold_intervals"] = values.flat[0].closed
    values, encoding = as_labels(values)
    return Labelled(constant(values), dims, attrs | encoding)


def _attrs(attrs: Mapping[Hashable, Any]) -> dict[str, Any]:
    return storable({str(name): value for name, value in attrs.items() if not changes_reading(str(name))})
