"""A dataset as a client needs it to write jobs: its variables, and the labels of its dimensions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from treefold_engine.arrays.source import Source
from treefold_engine.dimensions import placeholders
from treefold_engine.errors import TreefoldError
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.label_text import MOST_LABELS, json_ready
from treefold_engine.labels.labelled import in_one_unit
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import Variable
from treefold_engine.metadata.model import Metadata, descriptive
from treefold_engine.outputs import Groups, Origin
from treefold_workers.sources import keeping_open
from treefold_workers.sources.describing import plain_json
from treefold_workers.sources.file_variable import data_variables
from treefold_workers.sources.opening import Files
from treefold_workers.storage import Access

UNNAMED = "data"
"""What the array is called in a file that holds only one, without a name."""


@keeping_open()
def describe_dataset(spec: StoredSource, access: Access) -> dict[str, Any]:
    whole = spec.model_copy(update={"variable": None, "variables": None})
    files = Files(whole, access, "source")
    is_named = files.first.only is None
    if is_named:
        variables, warnings = _members(files, spec)
    else:
        variables, warnings = {files.first.only or UNNAMED: files.array()}, []
    coords = {name: each.sibling(name) for each in variables.values() for name in each.coordinate_names()}
    return {
        "source": whole.model_dump(exclude_defaults=True),
        "named": is_named,
        "attrs": plain_json(files.first.attrs),
        "variables": {name: _variable(each) for name, each in variables.items() if name not in coords},
        "coords": {name: _coordinate(each) for name, each in coords.items()},
        "warnings": warnings,
    }


def group_labels(dims: Sequence[str], origins: Sequence[Origin], labels: Metadata) -> dict[str, Any]:
    """The labels that planning found for an output's groups, by dimension."""
    keys = {dim: origin.key for dim, origin in zip(dims, origins, strict=True) if isinstance(origin, Groups)}
    groups = {dim: labels.groups[key] for dim, key in keys.items()}
    return {dim: {"dims": [dim], **_labels(each.source, each.attrs)} for dim, each in groups.items()}


def _members(files: Files, spec: StoredSource) -> tuple[dict[str, Variable], list[str]]:
    """Of a whole dataset, a variable that cannot be read is left out with a warning."""
    asked = [spec.variable] if spec.variable else spec.variables if isinstance(spec.variables, list) else None
    members, problems = {}, {}
    for name in asked or data_variables(files.first):
        try:
            members[name] = files.member(name)
        except TreefoldError as error:
            problems[name] = error
    if problems and (asked or not members):
        raise next(iter(problems.values()))
    return members, [f"{name!r} is left out. {error.detail}" for name, error in problems.items()]


def _variable(variable: Variable) -> dict[str, Any]:
    info = variable.source.info
    attrs = {name: value for name, value in variable.attrs.items() if name != "coordinates"}
    return {
        "dims": list(variable.dims or placeholders(len(info.shape))),
        "shape": list(info.shape),
        "dtype": "str" if info.dtype.kind in "USOT" else info.dtype.name,
        "has_gaps": info.declares_missing,
        "attrs": plain_json(attrs),
    }


def _coordinate(variable: Variable) -> dict[str, Any]:
    """With its labels, if they lie along one dimension at most."""
    entry = _variable(variable)
    if len(variable.shape) > 1 or math.prod(variable.shape) > MOST_LABELS:
        return entry
    return entry | _labels(*in_one_unit(variable))


def _labels(source: Source, attrs: Mapping[str, Any]) -> dict[str, Any]:
    values = read_labels(source)
    dtype = "str" if values.dtype.kind == "U" else values.dtype.name
    return {"dtype": dtype, "data": json_ready(values), "attrs": descriptive(attrs)}
