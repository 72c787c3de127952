"""An array or a dataset with the groups, windows or weights that its next op goes by."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from treefold._array.array import can_be_lazy, node_of, with_client
from treefold._array.nodes import Node, Unsupported
from treefold._array.reducing import Op, Window
from treefold._xarray import groups, measures
from treefold._xarray.methods import Dims, Flag, Reductions, op_named
from treefold._xarray.variables import Along, Key, dims_of, made_lazy, reduce_variables
from treefold_engine import units
from treefold_engine.errors import brief, invalid, suggest
from treefold_engine.metadata.attributes import attributes_of
from treefold_engine.metadata.model import Metadata, descriptive
from treefold_engine.ops.registry import OPS

_ALONG_ONE = ("idxmin", "idxmax", "longest_run", "crps")


@dataclass(frozen=True, eq=False)
class Scope(Reductions):
    _subject: xr.DataArray | xr.Dataset
    _anchor: Node
    """It has the client that values in memory are sent to."""
    _weights: xr.DataArray | None = None
    _grouped: Any = None
    """xarray's own object, which has found the groups."""
    _keys: Sequence[Key] = ()
    _windows: Mapping[Hashable, Window] = field(default_factory=dict)
    _min_periods: int | None = None
    _coarse: Any = None
    """What xarray's `coarsen` makes of the coordinates."""

    def __repr__(self) -> str:
        return f"<Treefold's ops on a {type(self._subject).__name__} of {dict(self._subject.sizes)}>"

    def weighted(self, weights: xr.DataArray) -> Scope:
        """Weights that are missing are skipped with their elements."""
        if not isinstance(weights, xr.DataArray) or self._windows:
            raise invalid("Weights are a DataArray. Those of a window are given to rolling, as weights=.")
        return replace(self, _weights=weights)

    def sum_of_weights(self, dim: Dims = None) -> Any:
        ones = (self._subject * 0 + 1).astype(float)
        total = replace(self, _subject=ones).sum(dim)
        return total.where(total != 0)

    def cumsum(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("sum", skipna), dim, scan=True)

    def cumprod(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        return self._reduce(op_named("prod", skipna), dim, scan=True)

    def cummin(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        """The least value so far."""
        return self._reduce(op_named("min", skipna), dim, scan=True)

    def cummax(self, dim: str | None = None, *, skipna: Flag = None) -> Any:
        """The greatest value so far."""
        return self._reduce(op_named("max", skipna), dim, scan=True)

    def _reduce(self, op: Op, dim: Dims, other: Any = None, scan: bool = False) -> Any:
        subject = self._subject
        other = (
            other if other is None or isinstance(other, xr.DataArray | xr.Dataset) else xr.DataArray(other)
        )
        dims = self._dims(dim, dims_of(each for each in (subject, other, self._weights) if each is not None))
        if len(dims) != 1 and (
            scan or op.name in _ALONG_ONE or (op.name in ("slope", "intercept") and other is None)
        ):
            raise invalid(
                f"{op.name} works along one dimension. Name one of: {', '.join(map(str, subject.dims))}."
            )
        result: xr.DataArray | xr.Dataset
        if isinstance(subject, xr.DataArray):
            result = self._of_array(subject, op, dims, other, scan)
        else:
            arrays = {}
            for name, array in subject.items():
                if not set(dims) & set(array.dims):
                    arrays[name] = array
                elif array.dtype.kind in "biufc":
                    own = other[name] if isinstance(other, xr.Dataset) else other
                    arrays[name] = self._of_array(array, op, dims, own, scan)
            result = xr.Dataset(arrays, attrs=subject.attrs)
        return groups.with_group_labels(result, self._grouped) if self._keys and not scan else result

    def _dims(self, dim: Dims, known: list[Hashable]) -> list[Hashable]:
        if self._windows:
            return list(self._windows)
        spanned = [each for each in dims_of(key.codes for key in self._keys) if each != measures.NEIGHBOURS]
        if dim is None or dim is ...:
            return spanned if spanned and dim is None else known
        dims: list[Hashable] = [dim] if isinstance(dim, str) else list(dim)
        for each in set(dims) - set(known):
            raise invalid(f"Unknown dimension {brief(each)}. {suggest(str(each), map(str, known))}")
        if not set(spanned) <= set(dims):
            raise invalid(
                f"The grouped dimensions {spanned} must be among the reduced ones, not only {dims}."
            )
        return dims

    def _of_array(
        self, array: xr.DataArray, op: Op, dims: list[Hashable], other: Any, scan: bool
    ) -> xr.DataArray:
        given = [each for each in (array, other, self._weights) if each is not None]
        if self._keys or self._windows:  # They were worked out for the array's own labels.
            given = list(xr.align(*given, join="left", copy=False))
        else:
            given = list(xr.align(*given, join="inner", copy=False))
        array, other = given[0], None if other is None else given[1]
        attrs = _attributes(array, op)
        op, operands = self._operands(array, op, dims, other, attrs)
        windows = {dim: window for dim, window in self._windows.items() if dim in array.dims}
        along = Along(
            [*dims, measures.NEIGHBOURS],
            None if self._weights is None else given[-1].variable,
            self._keys,
            windows,
            scan,
            measures.steps_along(array, dims[0]) if op.name == "longest_run" else None,
        )
        try:
            variable = self._variable(op, operands, along)
        except Unsupported:
            raise invalid(f"{op.name} does not take {array.dtype} values of shape {array.shape}.") from None
        order = [
            *["quantile"] * ("quantile" in variable.dims),
            *(each for each in array.dims if each in variable.dims),
        ]
        if self._keys and not scan:
            order = groups.in_place_of_their_dims(self._grouped, variable.dims)
        variable = variable.transpose(*dict.fromkeys(order), ...)
        merged = array.coords if self._coarse is None else self._coarse.coords
        coords = {
            name: labels
            for each in reversed([merged, *(each.coords for each in given[1:])])
            for name, labels in each.variables.items()
            if set(labels.dims) <= set(variable.dims) - {key.dim for key in self._keys if not scan}
        }
        return xr.DataArray(variable, coords | _own_labels(op), name=array.name, attrs=attrs)

    def _operands(
        self, array: xr.DataArray, op: Op, dims: list[Hashable], other: Any, attrs: dict[str, Any]
    ) -> tuple[Op, list[xr.Variable]]:
        """With the labels that an op takes. A slope's units are put in `attrs`."""
        own = made_lazy(array.variable, with_client(node_of(array.data), self._anchor))
        if op.name in ("idxmin", "idxmax"):
            labels = array[dims[0]].variable.to_base_variable()
            if not can_be_lazy(labels):
                raise invalid(
                    f"{op.name} gives numbers and NumPy's dates. For these labels use arg{op.name[3:]}."
                )
            return replace(op, name=f"{op.name[3:]}_by"), [labels.where(True), own]
        if op.name in ("slope", "intercept"):
            against, per = measures.measured(array[dims[0]] if other is None else other, op.parameters["per"])
            if op.name == "slope" and (rate := units.product((array.attrs.get("units"), 1), (per, -1))):
                attrs["units"] = rate
            dtype = own.dtype if own.dtype.kind == "f" else None
            return replace(op, parameters={}, dtype=dtype), [own, against]
        return op, [own] if other is None else [own, other.variable]

    def _variable(self, op: Op, operands: list[xr.Variable], along: Along) -> xr.Variable:
        """As in xarray, a group without elements and a window with too few are missing."""
        result = reduce_variables(op, operands, along)
        if along.windows and self._coarse is None:
            least = self._min_periods or math.prod(window.size for window in along.windows.values())
            if result.dtype.kind == "f" and op.name != "histogram":
                return reduce_variables(replace(op, min_count=least), operands, along)
            plain = {dim: window._replace(weights=None) for dim, window in along.windows.items()}
            counts = reduce_variables(
                Op("count", skipna=True), operands[:1], Along(along.dims, windows=plain)
            )
            return result.astype(float).where(counts >= least)  # type: ignore[no-any-return]
        filled = groups.have_elements(list(self._keys)) if self._keys and not along.scan else None
        needs_gaps = op.name in ("sum", "prod") or result.dtype.kind in "iu"
        return result.where(filled) if filled is not None and needs_gaps else result


def _attributes(array: xr.DataArray, op: Op) -> dict[str, Any]:
    """Those that are still true of the result."""
    power = OPS[op.name].unit_power if op.name in OPS and "merge" not in op.parameters else None
    labels = Metadata(name=None if array.name is None else str(array.name), attrs=descriptive(array.attrs))
    return attributes_of(op.name, power, array.dtype, labels)


def _own_labels(op: Op) -> dict[Hashable, Any]:
    if "bins" in op.parameters:
        return {"bin": pd.IntervalIndex.from_breaks(op.parameters["bins"], closed="left")}
    return {"quantile": np.asarray(op.parameters["q"])} if "q" in op.parameters else {}
