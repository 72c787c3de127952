"""What is in a file, as JSON."""

import json
import math
from typing import Any

import numpy as np

from treefold_engine.dtypes import is_supported
from treefold_engine.errors import TreefoldError
from treefold_workers.data.sources.file_variable import choose_variable, data_variables
from treefold_workers.data.sources.formats import open_container
from treefold_workers.data.sources.formats.container import Container
from treefold_workers.data.sources.globs import expand
from treefold_workers.data.storage import Access

_MOST_ITEMS = 100


def describe(uri: str, access: Access, variable: str | None = None) -> dict[str, Any]:
    """A file's variables; for a glob, those of its first file."""
    locations = expand(uri, access, "uri")
    container = open_container(locations[0], access.limits)
    if variable is not None:
        choose_variable(container, variable, decode=True)
    names = [variable.strip("/")] if variable else container.names
    data = set(names if container.only is not None else data_variables(container))
    if container.only is not None:
        names = [container.only]
    variables = {name or locations[0].name: _variable(container, name, name in data) for name in names}
    return {
        "uri": uri,
        "format": container.format,
        "files": len(locations),
        "named": container.only is None,
        "attrs": _plain(container.attrs),
        "variables": variables,
    }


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
            variable = choose_variable(container, name, decode=True)
            info = variable.source.info
            entry.update(dtype=info.dtype.name, skipna=info.skipna, coords=variable.coordinate_names())
            entry["chunks"] = array.chunks and [axis.stored for axis in info.chunks]
    except TreefoldError as error:
        entry["problem"] = error.detail
    return dict(_plain(entry))


def _plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict) and depth < 8:
        return {_plain(str(key)): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 8:
        return [_plain(item, depth + 1) for item in value[:_MOST_ITEMS]]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if value is None or isinstance(value, int | float):
        return value
    return str(value).encode(errors="replace").decode()
