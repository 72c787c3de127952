"""Values as one job, and its outputs as DataArrays."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.types import infer_dtype

from treefold._lazy.errors import Mistake
from treefold._lazy.nodes import Step
from treefold._lazy.positions import renamed
from treefold._lazy.value import Value, from_variable, is_same
from treefold._lazy.writing import write_job
from treefold._receiving.labels import to_coordinate, to_variable
from treefold._result import Result
from treefold_engine.errors import TreefoldError

if TYPE_CHECKING:
    from treefold._client import Client


def job_for(outputs: Mapping[str, Value]) -> dict[str, Any]:
    if not outputs:
        raise Mistake("The dataset has no variables, so there is nothing to compute.")
    return write_job({name: value.spelled() for name, value in outputs.items()})


def as_json(client: Client, job: dict[str, Any]) -> dict[str, Any]:
    with client._request(job, keep_uploads=True) as body:
        return dict(json.loads(body))


def distinct(client: Client, key: Value) -> Value:
    """The groups of an array that is not here. Planning finds them."""
    node = key.spelled()
    counts = Step("count", {"of": node, "op": "count", "groupby": {"by": node, "as": "labels_"}})
    with client._request(write_job({"count": counts})) as body:
        plan = client._opening("/v1/plans", query={"groups": 1}, body=body)
    found = to_coordinate(plan["groups"]["count"]["labels_"])
    return from_variable(found.astype(key.dtype) if key.is_number else found)


def computed(client: Client, values: Sequence[Value], fields: Mapping[str, Any]) -> list[xr.DataArray]:
    """The labels that are here are used as they are. The other coordinates come with the job."""
    coords = {id(each.node): each for value in values for each in value.coords.values() if each.node}
    wanted = [value for value in (*values, *coords.values()) if value.known is None]
    outputs = _apart(wanted)
    arrays = {}
    if outputs:
        result = client.reduce(**job_for(outputs), **fields)
        for value, (name, output) in zip(wanted, outputs.items(), strict=True):
            arrays[id(value)] = _received(result, name, output, value)

    def variable(value: Value) -> xr.Variable:
        return value.variable.copy() if value.known is not None else arrays[id(value)]

    return [
        xr.DataArray(
            variable(value),
            {
                name: _indexable(variable(each if each.known is not None else coords[id(each.node)]))
                for name, each in value.coords.items()
            },
            name=value.name,
        )
        for value in values
    ]


def _indexable(labels: xr.Variable) -> xr.Variable:
    """Bins as xarray's own are: an `IntervalIndex`, in which `sel` finds the bin that holds a number."""
    if labels.ndim == 1 and labels.dtype.kind == "O" and infer_dtype(labels.values) == "interval":
        return xr.Variable(labels.dims, pd.IntervalIndex(labels.values), labels.attrs)
    return labels


def _apart(values: Sequence[Value]) -> dict[str, Value]:
    """The outputs share one result, so dimensions of one name and other labels get another name."""
    taken = {name for value in values for name in (*value.dims, *value.coords)}
    variants: dict[str, dict[str, Value]] = {}
    outputs = {}
    for value in values:
        for dim in value.dims:
            labels = value.coordinate(dim)
            known = variants.setdefault(dim, {})
            name = next((name for name, other in known.items() if is_same(labels, other)), None)
            name = name or (_unused(dim, taken) if known else dim)
            known[name] = labels
            value = renamed(value, dim, name)
        outputs[_unused((value.name or "result")[:90], taken)] = value
    return outputs


def _unused(stem: str, taken: set[str]) -> str:
    names = chain([stem], (f"{stem}_{number}" for number in count(2)))
    name = next(name for name in names if name not in taken)
    taken.add(name)
    return name


def _received(result: Result, name: str, output: Value, value: Value) -> xr.Variable:
    """`output` is `value` under the names that the job gave its dimensions."""
    labels = result._labels_of(name)
    variable = to_variable(result[name], labels)
    if dict(variable.sizes) != dict(output.sizes):
        raise _changed(f"has the sizes {dict(variable.sizes)}, not {dict(output.sizes)}")
    for dim in output.dims:
        if dim in labels["coords"] and not _agree(
            output.labels(dim), to_coordinate(labels["coords"][dim]).values
        ):
            raise _changed(f"has other labels along {dim!r}")
    data = variable.transpose(*output.dims).values
    has_gaps = data.dtype.kind == "f" and not value.can_be_missing and np.isnan(data).any()
    if value.dtype.kind != "O" and not has_gaps:
        data = data.astype(value.dtype, copy=False)
    return xr.Variable(value.dims, data, variable.attrs)


def _agree(ours: Any, theirs: Any) -> bool:
    if ours is None or (ours.dtype.kind == "O" and ours.size and not hasattr(ours[0], "calendar")):
        return True
    if (
        ours.dtype.kind == "f" and theirs.dtype.kind in "iuf"
    ):  # A mean of labels is their centre but for rounding.
        rounding = 4 * np.finfo(ours.dtype).eps * np.abs(ours[np.isfinite(ours)]).max(initial=0)
        return bool(np.allclose(ours, theirs, rtol=0, atol=rounding, equal_nan=True))
    return bool(((ours == theirs) | ((ours != ours) & (theirs != theirs))).all())


def _changed(difference: str) -> TreefoldError:
    return TreefoldError(
        "conflict", f"The result {difference}: the data has changed since it was opened. Open it again."
    )
