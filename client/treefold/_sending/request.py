"""A call's arguments as a job. What the client does not know goes to the service, whose hints are better."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from treefold._job import Job
from treefold._result import Result
from treefold._sending.arrays import INLINE_ELEMENTS, INLINE_INPUT_ELEMENTS, Uploads, is_array
from treefold._sending.values import has_mask, plain
from treefold._tracing.reducer import Reducer
from treefold_engine.decoding import with_gaps
from treefold_engine.errors import invalid

Send: TypeAlias = Callable[[Any, str], Any]
"""Turns the value of a field into a source."""


def encode_job(fields: dict[str, Any], uploads: Uploads, locate: Callable[[str], str]) -> bytes:
    def send(value: Any, field: str) -> Any:
        return _source(value, field, uploads, locate)

    job = _given(fields)
    is_analysis = "of" in job or "steps" in job
    has_several = isinstance(job.get("source"), list | tuple)
    operands = _operands(job)
    sources = [send(operand, "source") for operand in operands]
    if "variables" in job:
        variables = plain(job.pop("variables"), "variables")
        sources = [_with_variables(source, variables) for source in sources]
    encoded = {"source": sources if has_several else sources[0]}
    if isinstance(inputs := job.get("inputs"), Mapping):
        encoded["inputs"] = {str(name): send(inputs[name], f"inputs.{name}") for name in inputs}
    if isinstance(steps := job.get("steps"), Mapping):
        encoded["steps"] = {str(name): _step(steps[name], f"steps.{name}.", send) for name in steps}
    if isinstance(job.get("output"), str | os.PathLike):
        encoded["output"] = locate(os.fspath(job["output"]))
    rest = {name: value for name, value in job.items() if name not in encoded}
    encoded |= _step(rest, "", send) if is_analysis else _reduction(rest, len(operands), "", send)
    return json.dumps(_given(encoded), separators=(",", ":")).encode()


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _operands(job: dict[str, Any]) -> list[Any]:
    if not isinstance(job.get("source"), list | tuple):
        return [job.get("source")]
    if not all(_is_source(item) for item in job["source"]):
        detail = "A list of sources holds one per operand. For values, pass np.array(...) or {'data': [...]}."
        raise invalid(detail, "source")
    return list(job["source"])


def _with_variables(source: Any, variables: Any) -> dict[str, Any]:
    spec = {"uri": source} if isinstance(source, str) else source
    if not isinstance(spec, dict) or "uri" not in spec or "variables" in spec:
        raise invalid("'variables' needs a source that is a file, and is given once.", "variables")
    is_one_name = isinstance(variables, str) and variables != "*"
    return {**spec, "variables": [variables] if is_one_name else variables}


def _step(step: Any, place: str, send: Send) -> Any:
    """Part of an analysis, in which a text is an expression and only a Path or an object names a file."""

    def send_unless_text(value: Any, field: str) -> Any:
        if isinstance(value, str) and not field.endswith(".labels"):
            return value
        return send({"uri": value} if isinstance(value, os.PathLike) else value, field)

    if not isinstance(step, Mapping):
        return plain(step, place.removesuffix("."))
    operands = len(step["of"]) if isinstance(step.get("of"), list | tuple) else 1
    return _reduction(_given(step), operands, place, send_unless_text)


def _reduction(fields: dict[str, Any], operands: int, place: str, send: Send) -> dict[str, Any]:
    def encoded(name: str, value: Any) -> Any:
        field = f"{place}{name}"
        if name in ("weights", "where"):
            return send(value, field)
        if name == "groupby":
            return _keys(value, field, send)
        return plain(_op(value, operands) if name == "op" else value, field)

    return {str(name): encoded(name, value) for name, value in fields.items()}


def _keys(groupby: Any, field: str, send: Send) -> Any:
    if isinstance(groupby, list | tuple):
        return [_keys(key, field, send) for key in groupby]
    key = {"labels": groupby} if is_array(groupby) else groupby
    if isinstance(key, Mapping) and "shapes" in key:
        return plain({**key, "shapes": _shapes(key["shapes"], f"{field}.shapes", send)}, field)
    if not (isinstance(key, Mapping) and "labels" in key):
        return plain(key, field)
    options = {name: value for name, value in key.items() if name != "labels"}
    labels = send(key["labels"], f"{field}.labels")
    return {"labels": labels, **plain(options, field)}


def _shapes(shapes: Any, field: str, send: Send) -> Any:
    """A GeoDataFrame becomes GeoJSON, which it writes without its projection."""
    if isinstance(shapes, str | os.PathLike):
        return send({"uri": shapes}, field)["uri"]
    if not hasattr(shapes, "crs"):
        return getattr(shapes, "__geo_interface__", shapes)
    named = {"crs": {"type": "name", "properties": {"name": shapes.crs.to_wkt()}}} if shapes.crs else {}
    return json.loads(shapes.to_json(default=str)) | named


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
    if has_mask(value):
        values, decoding = with_gaps(value.data, value.mask)
        return _source(values, field, uploads, locate) | {"missing": list(map(int, decoding.missing))}
    if is_array(value) or isinstance(value, int | float):
        return uploads.source(
            value, field, INLINE_INPUT_ELEMENTS if field.startswith("inputs.") else INLINE_ELEMENTS
        )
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
