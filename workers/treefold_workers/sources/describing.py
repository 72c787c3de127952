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
from treefold_workers.sources.frame import Frame
from treefold_workers.sources.globs import expand
from treefold_workers.sources.joining import dims_of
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
    matches = expand(uri, access, "uri")
    first, files, problem = matches[0].location, None, None
    if len(matches) > MOST_JOINED:
        problem = f"Only up to {MOST_JOINED} files are measured. A job's plan has the joined length."
    elif len(matches) > 1 or concat is not None or matches[0].fields:
        try:
            files = Files(StoredSource(uri=uri, concat=concat, labels=labels, overlap=overlap), access, "uri")
            files.led  # noqa: B018 (joins them)
        except TreefoldError as error:
            files, problem = None, error.detail
    container = files.holdings if files else open_container(first, access.limits, access=access)
    if variable is not None:
        choose_variable(container, variable)
    names = [variable.strip("/")] if variable else container.names
    data = set(names if container.only is not None else data_variables(container))
    if container.only is not None:
        names = [container.only]
    variables = {name or first.name: _variable(container, name, name in data) for name in names}
    return {
        "uri": uri,
        "format": container.format,
        "files": len(matches),
        "named": container.only is None,
        "attrs": plain_json(container.attrs),
        "variables": variables,
        **(_joined(*files.led, variables) if files else {"problem": problem} if problem else {}),
    }


def _joined(frame: Frame, leader: Variable, variables: dict[str, Any]) -> dict[str, Any]:
    """Gives `variables`, which are those of single files, the dimensions and lengths of the whole."""
    sizes, new = dict(zip(dims_of(leader), leader.shape, strict=True)), frame.new_dims
    for name, entry in variables.items():
        dims = entry["dims"] or placeholders(len(entry["shape"]))
        entry["shape"] = [sizes.get(dim, length) for dim, length in zip(dims, entry["shape"], strict=True)]
        if added := [name] if name in new else new if entry["role"] == "data" else []:
            entry.update(shape=[*map(sizes.get, added), *entry["shape"]], dims=[*added, *dims])
            entry["chunks"] = entry["chunks"] and [1] * len(added) + entry["chunks"]
    for dim in (name for name in leader.coordinate_names() if name in sizes):
        labels = leader.sibling(dim)
        if dim in new and dim not in variables:
            given = {"shape": [sizes[dim]], "dtype": labels.source.info.dtype.name, "dims": [dim]}
            variables[dim] = given | {"chunks": None, "attrs": {}, "role": "coordinate"}
        if dim in variables:
            variables[dim].update(_ends(labels))
    along = frame.joined_dim or next(iter(new), None)
    return {"concat": along} if along else {}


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
