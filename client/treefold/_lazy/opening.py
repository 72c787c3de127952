"""`client.open`: a source's metadata and labels, as a lazy dataset."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from treefold._job import Job
from treefold._lazy import elementwise
from treefold._lazy.errors import Unsupported
from treefold._lazy.nodes import Input, Member, Node
from treefold._lazy.objects import LazyDataset
from treefold._lazy.value import Value, from_variable, from_xarray, within
from treefold._receiving.arrays import dtype_named
from treefold._receiving.labels import to_coordinate
from treefold._result import Result
from treefold._warning import TreefoldWarning
from treefold_engine.errors import brief

if TYPE_CHECKING:
    from treefold._client import Client


def open_dataset(client: Client, source: Any, options: Mapping[str, Any]) -> LazyDataset:
    if isinstance(source, str | os.PathLike | list | tuple):
        source = {"uri": source}
    if isinstance(source, Mapping) and "uri" in source and not isinstance(source, Result | xr.Dataset):
        return _stored(client, {**source, **options})
    if isinstance(source, Job | Result) and not options:
        return _earlier(client, source.job if isinstance(source, Result) else source)
    if isinstance(source, xr.Dataset) and not options:
        return LazyDataset(client, {str(name): _sent(array) for name, array in source.items()}, source.attrs)
    raise Unsupported(
        f"open takes files and their options, a job, or an xarray Dataset, not {brief(source)}."
    )


def _stored(client: Client, source: dict[str, Any]) -> LazyDataset:
    with client._request({"source": source}) as body:
        found = client._opening("/v1/datasets", body=body)
    for warning in found["warnings"]:
        warnings.warn(warning, TreefoldWarning, stacklevel=4)
    names = frozenset([*found["variables"], *found["coords"]])

    def node(name: str) -> Node:
        return Member(found["source"], name, names) if found["named"] else Input(found["source"])

    coords = {name: _described(entry, node(name)) for name, entry in found["coords"].items()}
    variables = {name: _described(entry, node(name)) for name, entry in found["variables"].items()}
    return _dataset(client, variables, lambda _: coords, found["attrs"])


def _earlier(client: Client, job: Job) -> LazyDataset:
    job.wait()
    result = job._result(eager=False)
    labels = {name: result._labels_of(name) for name in result}
    variables = {}
    for name, output in result.outputs.items():
        attrs = dict(labels[name]["attrs"])
        marks = [attrs.pop(mark) for mark in ("_FillValue", "treefold_missing") if mark in attrs]
        entry = {**output, "attrs": attrs, "has_gaps": bool(marks)}
        variables[name] = _described(entry, Input({"job": job.id, "name": name}))

    def coords(name: str) -> dict[str, Value]:
        return {key: from_variable(to_coordinate(entry)) for key, entry in labels[name]["coords"].items()}

    return _dataset(client, variables, coords, {})


def _sent(array: xr.DataArray) -> Value:
    """Its values are for the service to work on, however small they are."""
    value = from_xarray(array)
    return replace(value, node=value.spelled(), known=None) if value.is_number else value


def _dataset(
    client: Client,
    variables: dict[str, Value],
    coords: Callable[[str], dict[str, Value]],
    attrs: Mapping[str, Any],
) -> LazyDataset:
    labelled = {
        name: replace(value, coords=within(coords(name), value.dims)) for name, value in variables.items()
    }
    return LazyDataset(client, labelled, attrs)


def _described(entry: Mapping[str, Any], node: Node) -> Value:
    if "data" in entry:
        return replace(from_variable(to_coordinate(entry)), node=node)
    sizes = dict(zip(entry["dims"], entry["shape"], strict=True))
    dtype = np.dtype(str) if entry["dtype"] == "str" else dtype_named(entry["dtype"])
    value = Value(node, sizes, dtype, attrs=entry["attrs"])
    if not entry.get("has_gaps"):
        return value
    return replace(elementwise.with_gaps(value), is_whole=dtype.kind in "iu")
