"""What is in a file, as JSON."""

import json
import math
from typing import Any, Literal

import numpy as np

from treefold_engine.dimensions import placeholders
from treefold_engine.dtypes import is_supported
from treefold_engine.errors import TreefoldError
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.label_text import as_text
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import Variable
from treefold_workers.formats import open_container
from treefold_workers.formats.container import Container
from treefold_workers.formats.hdf5.library import keeping_open
from treefold_workers.sources.file_variable import choose_variable, data_variables
from treefold_workers.sources.globs import expand
from treefold_workers.sources.opening import Files
from treefold_workers.storage import Access

MOST_JOINED = 500
"""Each file is opened for its length, within the time that a caller waits."""

_MOST_ITEMS = 100


@keeping_open()
def describe(
    uri: str,
    access: Access,
    variable: str | None = None,
    concat: str | None = None,
    labels: str | None = None,
    overlap: Literal["first", "last"] | None = None,
) -> dict[str, Any]:
    """A file's variables; for a glob, those of its files once they are joined."""
    locations = expand(uri, access, "uri")
    container = open_container(locations[0], access.limits, access=access)
    if variable is not None:
        choose_variable(container, variable)
    names = [variable.strip("/")] if variable else container.names
    data = set(names if container.only is not None else data_variables(container))
    if container.only is not None:
        names = [container.only]
    variables = {name or locations[0].name: _variable(container, name, name in data) for name in names}
    joining = {}
    if len(locations) > 1 or concat is not None:
        spec = StoredSource(uri=uri, concat=concat, labels=labels, overlap=overlap)
        joining = _joining(spec, access, len(locations), variables)
    return {
        "uri": uri,
        "format": container.format,
        "files": len(locations),
        "named": container.only is None,
        "attrs": plain_json(container.attrs),
        "variables": variables,
        **joining,
    }


def _joining(spec: StoredSource, access: Access, count: int, variables: dict[str, Any]) -> dict[str, Any]:
    """Gives the first file's `variables` the joined length, or says why they keep their own."""
    if count > MOST_JOINED:
        return {
            "problem": f"Only up to {MOST_JOINED} files are measured. A job's plan has the joined length."
        }
    try:
        leader, dim, is_new = Files(spec, access, "uri").joining
        labels = leader.find(dim) if dim in leader.coordinate_names() else None
    except TreefoldError as error:
        return {"problem": error.detail}
    length = leader.shape[(leader.dims or placeholders(len(leader.shape))).index(dim)]
    for name, entry in variables.items():
        dims = entry["dims"] or placeholders(len(entry["shape"]))
        if dim in dims and not is_new:
            entry["shape"][dims.index(dim)] = length
        elif is_new and (entry["role"] == "data" or name == dim):
            entry.update(shape=[length, *entry["shape"]], dims=[dim, *dims])
            entry["chunks"] = entry["chunks"] and [1, *entry["chunks"]]
    if labels is not None and spec.labels is not None:
        given = {"shape": [length], "dtype": labels.source.info.dtype.name, "dims": [dim]}
        variables[dim] = given | {"chunks": None, "attrs": {}, "role": "coordinate"}
    if labels is not None and dim in variables:
        variables[dim].update(_ends(labels))
    return {"concat": dim}


def _ends(coordinate: Variable) -> dict[str, list[str]]:
    """The first and the last label, which a selection lies between."""
    parts = coordinate.in_each_file()
    first, last = parts[0], parts[-1]
    if len(coordinate.shape) != 1 or 0 in (*first.shape, *last.shape):
        return {}
    ends = []
    try:
        for part, position in ((first, 0), (last, last.shape[0] - 1)):
            ends += as_text(read_labels(part.source, (range(position, position + 1),)), part.attrs)
    except TreefoldError:  # A job that needs these labels says what is wrong with them.
        return {}
    return {"ends": ends}


def _variable(container: Container, name: str, is_data: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {"shape": [], "dtype": "unknown", "dims": None, "chunks": None, "attrs": {}}
    entry["role"] = "data" if is_data else "coordinate"
    try:
        array = container.array(name)
        if array is None:
            return entry
        entry.update(shape=array.shape, dims=array.dims, chunks=array.chunks, attrs=array.attrs)
        entry["dtype"] = entry["stored_dtype"] = "str" if array.dtype.kind in "SU" else array.dtype.name
        if is_supported(array.dtype):
            variable = choose_variable(container, name)
            info = variable.source.info
            entry.update(dtype=info.dtype.name, skipna=info.skipna, coords=variable.coordinate_names())
            entry["chunks"] = array.chunks and [axis.stored for axis in info.chunks]
            if array.dims == (name.rpartition("/")[2],):
                entry.update(_ends(variable))
    except TreefoldError as error:
        entry["problem"] = error.detail
    return dict(plain_json(entry))


def plain_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict) and depth < 8:
        return {plain_json(str(key)): plain_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 8:
        return [plain_json(item, depth + 1) for item in value[:_MOST_ITEMS]]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, complex):
        return plain_json([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, int | float):
        return value
    return str(value).encode(errors="replace").decode()
