"""A call's arguments as a job. What the client does not know goes to the service, whose hints are better."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treefold._job import Job
from treefold._result import Result
from treefold._sending.arrays import Uploads, is_array, is_labelled
from treefold._sending.masks import unmask
from treefold._sending.values import plain
from treefold._tracing.reducer import Reducer
from treefold_engine.errors import invalid


def encode_job(fields: dict[str, Any], uploads: Uploads, locate: Callable[[str], str]) -> bytes:
    job = {name: value for name, value in fields.items() if value is not None}
    has_several = isinstance(job.get("source"), list | tuple)
    if has_several and not all(_is_source(item) for item in job["source"]):
        detail = "A list of sources holds one per operand. For values, pass np.array(...) or {'data': [...]}."
        raise invalid(detail, "source")
    operands = list(job["source"]) if has_several else [job.get("source")]
    if any(is_labelled(operand) for operand in operands):
        job.setdefault("skipna", True)
    if is_array(job.get("groupby")):
        job["groupby"] = {"labels": job["groupby"]}
    operands = unmask(operands, job)

    def source(value: Any, field: str) -> Any:
        return _source(value, field, uploads, locate)

    sources = {"source": [source(operand, "source") for operand in operands]}
    sources |= {field: source(job[field], field) for field in ("weights", "where") if field in job}
    if isinstance(groupby := job.get("groupby"), Mapping) and "labels" in groupby:
        job["groupby"] = {**groupby, "labels": source(groupby["labels"], "groupby.labels")}
    if isinstance(job.get("output"), str | os.PathLike):
        job["output"] = locate(os.fspath(job["output"]))
    job["op"] = _op(job.get("op"), len(operands))
    job = {name: sources[name] if name in sources else plain(value, name) for name, value in job.items()}
    job["source"] = sources["source"] if has_several else sources["source"][0]
    job = {name: value for name, value in job.items() if value is not None}
    return json.dumps(job, separators=(",", ":")).encode()


def _is_source(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Mapping | Job) or is_array(value)


def _op(op: Any, operands: int) -> Any:
    if isinstance(op, list | tuple):
        return [_op(item, operands) for item in op]
    if isinstance(op, Reducer):
        return op.to_op(operands)
    if callable(op):
        name = getattr(op, "__name__", "function")
        raise invalid(
            f"An op is a name such as 'mean', or a treefold.Reducer, not the function {name}.", "op"
        )
    return op


def _source(value: Any, field: str, uploads: Uploads, locate: Callable[[str], str]) -> Any:
    if isinstance(value, str | os.PathLike):
        return locate(os.fspath(value))
    if isinstance(value, Job | Result):
        return {"job": _succeeded(value)}
    if hasattr(value, "data_vars"):
        raise invalid(f"{field} is a Dataset. Pick one of its variables: {list(value.data_vars)}.", field)
    if isinstance(value, list | tuple):
        value = _from_lists(value, field)
    if is_array(value) or isinstance(value, int | float):
        return uploads.source(value, field)
    if not isinstance(value, Mapping):
        return plain(value, field)
    spec = dict(value)
    if isinstance(spec.get("job"), Job | Result):
        spec["job"] = _succeeded(spec["job"])
    if isinstance(spec.get("uri"), list | tuple):
        spec["uri"] = [_location(uri, locate) for uri in spec["uri"]]
    elif "uri" in spec:
        spec["uri"] = _location(spec["uri"], locate)
    if isinstance(spec.get("coords"), Mapping):
        spec["coords"] = {
            name: uploads.coordinate(labels, field) if is_array(labels) else labels
            for name, labels in spec["coords"].items()
        }
    if is_array(spec.get("data")) and "dtype" not in spec:
        return uploads.source(spec.pop("data"), field) | plain(spec, field)
    return plain(spec, field)


def _location(uri: Any, locate: Callable[[str], str]) -> Any:
    return locate(os.fspath(uri)) if isinstance(uri, str | os.PathLike) else uri


def _from_lists(values: Any, field: str) -> Any:
    try:
        array = np.array(values)
    except ValueError:
        raise invalid(f"{field}: the nested lists have different lengths.", field) from None
    # NumPy would spell a NaN among texts as the text "nan".
    return np.array(values, object) if array.dtype.kind == "U" else array


def _succeeded(earlier: Job | Result) -> str:
    job = earlier.job if isinstance(earlier, Result) else earlier
    if error := job.wait().error:
        raise error
    return job.id
