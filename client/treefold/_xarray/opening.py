"""`client.open`: a source's metadata and labels, as an xarray Dataset of lazy arrays."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from treefold._array.array import LazyArray, can_be_lazy, node_of, with_client
from treefold._array.nodes import Origin, constant, read
from treefold._job import Job
from treefold._receiving.arrays import dtype_named
from treefold._result import Result
from treefold._warning import TreefoldWarning
from treefold._xarray import accessor, hooks, manager
from treefold._xarray.variables import is_lazy
from treefold_engine.dtypes import DType
from treefold_engine.errors import brief, invalid
from treefold_engine.metadata.packing import unpacked

if TYPE_CHECKING:
    from treefold._client import Client

__all__ = ["hooks", "open_dataset"]

_OF_NO_USE = (
    *("chunks", "engine", "cache", "parallel", "consolidated", "inline_array", "lock", "combine"),
    *("data_vars", "coords", "compat", "zarr_format"),
)
"""xarray's arguments that say how to read or compare, which the service decides."""
_DECODING = ("decode_times", "decode_timedelta", "decode_coords", "use_cftime", "concat_characters")


def open_dataset(
    client: Client,
    source: Any,
    *,
    group: str | None = None,
    drop_variables: str | Iterable[str] | None = None,
    preprocess: Callable[[xr.Dataset], xr.Dataset] | None = None,
    **options: Any,
) -> xr.Dataset:
    manager.register()
    accessor.note_client(client)
    dropped = [drop_variables] if isinstance(drop_variables, str) else list(drop_variables or ())
    fields = {name: value for name, value in options.items() if name not in (*_OF_NO_USE, *_DECODING)}
    decoding = {name: value for name, value in options.items() if name in _DECODING and value is not None}
    if fields.pop("decode_cf", True) is False:
        fields["mask_and_scale"], decoding = False, {"decode_times": False, "decode_coords": False}
    if fields.pop("mask_and_scale", True) is False:
        fields["decode"] = False
    if "concat_dim" in fields:
        fields["concat"] = fields.pop("concat_dim")
    if isinstance(source, xr.Dataset) and not fields:
        dataset = _sent(client, source.drop_vars(dropped, errors="ignore"))
        return preprocess(dataset) if preprocess else dataset
    given = _source(source, fields)
    request = {"source": given, "group": group, "drop_variables": dropped or None}
    found = _described(client, request | {"list_files": bool(preprocess) or None})
    if not preprocess or "files" not in found:
        dataset = _dataset(client, found, decoding)
        return preprocess(dataset) if preprocess else dataset
    # Each file is changed before they are joined, so xarray joins them.
    dim, own = given.get("concat"), {**found["source"], "concat": None, "labels": None}
    parts = []
    for file in found["files"]:
        one = {name: value for name, value in (own | {"uri": file}).items() if value is not None}
        parts.append(preprocess(_dataset(client, _described(client, request | {"source": one}), decoding)))
    joining = {"data_vars": None, "coords": "different", "compat": "equals", "join": "exact"}
    if dim is not None:
        return xr.concat(parts, dim, **joining)  # type: ignore[call-overload,no-any-return]
    return xr.combine_by_coords(parts, combine_attrs="override", **joining)  # type: ignore[return-value,arg-type]


def _source(source: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(source, Job | Result):
        return {"job": source, **fields}
    if isinstance(source, Mapping):
        return {**source, **fields}
    if isinstance(source, str | os.PathLike):
        return {"uri": source, **fields}
    if isinstance(source, Iterable) and not hasattr(source, "shape"):
        return {"uri": list(source), **fields}
    raise invalid(f"open takes files and their options, a job, or an xarray Dataset, not {brief(source)}.")


def _described(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    with client._request(request) as body:
        found: dict[str, Any] = client._opening("/v1/datasets", body=body)
    for warning in found.get("warnings", ()):
        warnings.warn(warning, TreefoldWarning, stacklevel=4)
    return found


def _sent(client: Client, dataset: xr.Dataset) -> xr.Dataset:
    """Its values are for the service to work on, however small they are."""
    anchor = constant(0, client)
    return dataset.assign(
        {
            name: array.variable.copy(data=LazyArray(with_client(node_of(array.values), anchor)))
            for name, array in dataset.items()
            if can_be_lazy(array) and not is_lazy(array)
        }
    )


def _dataset(client: Client, found: Mapping[str, Any], decoding: Mapping[str, Any]) -> xr.Dataset:
    """xarray decodes it with a stand-in for each lazy array, which shows the dtype that it would give."""
    described = found["variables"]
    variables = {name: _variable(entry) for name, entry in described.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate dimension names")
        dataset = xr.Dataset(variables, attrs=_attrs(found["attrs"]))
        dataset = xr.decode_cf(dataset, mask_and_scale=False, **decoding)
    if decoding.get("decode_coords") is not False:
        dataset = dataset.set_coords(
            {name for entry in described.values() for name in entry["coords"]} & described.keys()
        )
    beside: dict[Hashable, xr.Variable] = {}
    for name, entry in described.items():
        variable = dataset.variables[name]
        if "values" in entry:
            variable.load()
        else:
            origin = Origin(found["source"], {key: found["digests"][key] for key in entry["labels"]}, beside)
            stored = LazyArray(
                read(client, origin, entry["name"], entry["shape"], dtype_named(entry["dtype"]))
            )
            if variable.dtype.kind in "mM":
                variable.data = _as_times(stored, variables[name].attrs, decoding)
            else:
                variable.data = _as_numbers(stored, variables[name].dtype, entry["has_gaps"])
                if variable.encoding.pop("calendar", None):  # The service has no such dates.
                    variable.attrs, variable.encoding = variables[name].attrs, {}
        variable.encoding |= _attrs(entry["encoding"])
        beside[name] = variable.copy(deep=False)
    if isinstance(uri := found["source"].get("uri"), str):
        dataset.encoding["source"] = uri
    return dataset


def _attrs(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: unpacked(value) for name, value in attrs.items()}


def _variable(entry: Mapping[str, Any]) -> xr.Variable:
    values = unpacked(entry["values"]) if "values" in entry else np.zeros((), dtype_named(entry["dtype"]))
    attrs = _attrs(entry["attrs"])
    if entry["has_gaps"] and values.dtype.kind in "biu":
        is_time = " since " in str(attrs.get("units")) or "timedelta" in str(attrs.get("dtype"))
        if not (is_time and values.dtype == np.int64):  # Its least value is NaT.
            values = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
    return xr.Variable(
        entry["dims"], values if "values" in entry else np.broadcast_to(values, entry["shape"]), attrs
    )


def _as_numbers(stored: Any, dtype: DType, has_gaps: bool) -> Any:
    if has_gaps and dtype == np.int64:
        return np.where(np.isnan(stored), np.iinfo(np.int64).min, stored)
    return stored.astype(dtype)


def _as_times(stored: Any, attrs: Mapping[Hashable, Any], decoding: Mapping[str, Any]) -> Any:
    """Dates and durations are ticks from what xarray makes of 0, in steps of what it makes of 1."""
    zero, one = xr.decode_cf(xr.Dataset({"x": ("x_", [0, 1], attrs)}), **decoding)["x"].values
    start, step = (int(each.astype(np.int64)) for each in (zero, one - zero))
    known = np.where(np.isnan(stored), 0, stored)
    ticks = known.astype(np.int64) * step + start
    if stored.dtype.kind == "f":
        ticks += ((known - np.trunc(known)).astype(float) * step).astype(np.int64)
    return np.where(np.isnan(stored), np.array("NaT", zero.dtype), ticks.astype(zero.dtype))
