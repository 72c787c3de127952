"""The service's ops on xarray's variables, by the names of their dimensions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import xarray as xr

from treefold._array import layout
from treefold._array.array import LazyArray, node_of
from treefold._array.fallback import download
from treefold._array.nodes import Node
from treefold._array.reducing import Groups, Op, Over, Window, reduced


def data_of(variable: xr.Variable) -> Any:
    """Unlike `.data`, this does not read a file that xarray has opened."""
    return variable._data


def is_lazy(value: Any) -> bool:
    """Whether its values are the service's to compute. A coordinate's do not count."""
    if isinstance(value, xr.Dataset):
        return any(is_lazy(each) for each in value.variables.values())
    value = value.variable if isinstance(value, xr.DataArray) else value
    return isinstance(data_of(value) if isinstance(value, xr.Variable) else value, LazyArray)


def variables_of(value: xr.Dataset | xr.DataArray | xr.Variable) -> list[xr.Variable]:
    if isinstance(value, xr.DataArray):
        return [value.variable, *value.coords.variables.values()]
    return [value] if isinstance(value, xr.Variable) else list(value.variables.values())


def downloaded(labelled: Any, call: str) -> Any:
    """A copy with its values in memory, for a call that needs them."""
    copy = labelled.copy(deep=False)
    lazies = [each for each in variables_of(copy) if is_lazy(each)]
    for variable, values in zip(lazies, download([each.data.node for each in lazies], call), strict=True):
        variable.data = values
    return copy


def made_lazy(variable: xr.Variable, node: Node | None = None) -> xr.Variable:
    return variable.to_base_variable().copy(deep=False, data=LazyArray(node or node_of(variable.data)))


def lined_up(variable: xr.Variable, dims: Sequence[Hashable]) -> Node:
    """With an axis for each of the dimensions, of length 1 where it lacks one."""
    shape = tuple(variable.sizes.get(dim, 1) for dim in dims)
    return layout.arranged(node_of(variable.data), list(map(dims.index, variable.dims)), shape)


class Key(NamedTuple):
    dim: Hashable
    """That its groups make."""
    codes: xr.Variable
    length: int


@dataclass(frozen=True)
class Along:
    """How an op goes over a variable: `Over`, by name."""

    dims: Sequence[Hashable]
    weights: xr.Variable | None = None
    keys: Sequence[Key] = ()
    windows: Mapping[Hashable, Window] = field(default_factory=dict)
    scan: bool = False
    time_steps: xr.Variable | None = None

    @property
    def beside(self) -> list[xr.Variable]:
        given = [self.weights, self.time_steps, *(key.codes for key in self.keys)]
        return [each for each in given if each is not None]


def dims_of(variables: Iterable[Any]) -> list[Hashable]:
    return list(dict.fromkeys(dim for variable in variables for dim in variable.dims))


def reduce_variables(op: Op, operands: Sequence[xr.Variable], along: Along) -> xr.Variable:
    """Its dimensions are any `quantile`, the groups', those that are kept, and any `bin`."""
    frame = dims_of([*operands, *along.beside])
    over = [dim for dim in frame if dim in along.dims]

    def node(variable: xr.Variable | None) -> Node | None:
        return None if variable is None else lined_up(variable, frame)

    how = Over(
        tuple(map(frame.index, over)),
        node(along.weights),
        tuple(Groups(lined_up(key.codes, frame), key.length) for key in along.keys),
        tuple(along.windows[dim] for dim in over) if along.windows else None,
        along.scan,
        node(along.time_steps),
    )
    result = reduced(op, [lined_up(each, frame) for each in operands], how)
    kept = frame if along.scan or along.windows else [dim for dim in frame if dim not in over]
    leading = ["quantile"] * isinstance(op.parameters.get("q"), list)
    groups = [] if along.scan else [key.dim for key in along.keys]
    return xr.Variable([*leading, *groups, *kept, *["bin"] * ("bins" in op.parameters)], LazyArray(result))


def rolling_window(size: int, center: bool) -> Window:
    return Window(size, before=size // 2, after=(size - 1) // 2) if center else Window(size, before=size - 1)
