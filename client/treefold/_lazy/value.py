"""What is known of an array before it is computed."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._lazy.nodes import Call, Input, Node, literal
from treefold._receiving.arrays import Array


@dataclass(frozen=True, eq=False)
class Value:
    """As in xarray, NaN and NaT are the only missing values. The service's labels match `coords`."""

    node: Node | None
    """None for an array that only this process has. It is sent when it is used."""
    sizes: Mapping[str, int]
    dtype: np.dtype[Any]
    known: Array | None = None
    """The values, for labels and for what follows from labels alone."""
    coords: Mapping[str, Value] = field(default_factory=dict)
    name: str | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)
    is_whole: bool = False
    """It is stored as integers, and is a float only to hold their gaps. So it has bits to test."""

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_number(self) -> bool:
        return self.dtype.kind in "biufcV"  # bfloat16 is "V"

    @property
    def is_calendar_dates(self) -> bool:
        """It is at hand, and holds cftime's objects."""
        return self.known is not None and self.size > 0 and hasattr(self.known.flat[0], "calendar")

    @property
    def can_be_missing(self) -> bool:
        return self.dtype.kind not in "biuU"

    @property
    def variable(self) -> xr.Variable:
        return xr.Variable(self.dims, self.known, dict(self.attrs))

    def labels(self, dim: str) -> Array | None:
        coordinate = self.coords.get(dim)
        return coordinate.known if coordinate is not None and coordinate.dims == (dim,) else None

    def index(self, dim: str) -> Any:
        """The labels as xarray indexes them, or None."""
        return None if self.labels(dim) is None else self.coords[dim].variable.to_index()

    def coordinate(self, name: str) -> Value:
        """A coordinate with its own coordinates. A dimension without one has its positions."""
        found = self.coords.get(name) or constant(np.arange(self.sizes[name]), [name])
        return replace(found, coords=within(self.coords, found.dims), name=name)

    def as_coordinate(self) -> Value:
        return replace(self, coords={}, name=None)

    def spelled(self, labelled_elsewhere: Collection[str] = ()) -> Node:
        """Its node. Labels are not sent for dimensions that another operand labels."""
        if self.node is not None:
            return self.node
        assert self.known is not None
        if not self.dims and self.is_number:
            return Call(f"{self.dtype.name}({literal(self.known.item())})")
        wanted = [dim for dim in self.dims if dim not in labelled_elsewhere and self.labels(dim) is not None]
        return Input(xr.DataArray(self.variable, {dim: self.coords[dim].variable for dim in wanted}))


def constant(values: Any, dims: Iterable[str] = (), attrs: Mapping[str, Any] | None = None) -> Value:
    known = np.asarray(values)
    return Value(None, dict(zip(dims, known.shape, strict=True)), known.dtype, known, attrs=attrs or {})


def from_variable(variable: xr.Variable) -> Value:
    return constant(variable.values, map(str, variable.dims), dict(variable.attrs))


def from_xarray(array: xr.DataArray) -> Value:
    coords = {str(name): from_variable(labels.variable) for name, labels in array.coords.items()}
    name = None if array.name is None else str(array.name)
    return replace(from_variable(array.variable), coords=coords, name=name)


def along_itself(dim: str, labels: Value) -> Value:
    """The labels of a dimension, as an array that they label."""
    return replace(labels, coords={dim: labels}, name=dim)


def within(coords: Mapping[str, Value], dims: Iterable[str]) -> dict[str, Value]:
    """The coordinates that lie along no other dimension."""
    kept = set(dims)
    return {name: labels for name, labels in coords.items() if kept.issuperset(labels.dims)}


def is_same(a: Value, b: Value) -> bool:
    """Whether two coordinates agree, as far as can be told without reading them."""
    if a is b or a.known is None or b.known is None:
        return a.sizes == b.sizes
    return a.dims == b.dims and bool(pd.Index(a.known.ravel()).equals(pd.Index(b.known.ravel())))
