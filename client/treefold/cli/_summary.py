"""A result, for someone who asked for no file."""

import re
from typing import Any

import numpy as np

from treefold._receiving.arrays import dtype_named, from_json, size_in_bytes
from treefold._result import Result
from treefold.cli._printing import say, table

MOST_ROWS = 60
MOST_BYTES = 32 * 2**20


def print_summary(result: Result) -> None:
    shapes = {tuple(zip(output["dims"], output["shape"], strict=True)) for output in result.outputs.values()}
    sizes, *other_shapes = shapes
    if not sizes and not other_shapes:
        say(*table([(name, _values(result, name)[()]) for name in result]))
    elif len(sizes) == 1 and not other_shapes and 0 < sizes[0][1] <= MOST_ROWS:
        say(*series_table(result))
    else:
        for name in result:
            say(*_block(result, name))
        if any(np.prod(output["shape"]) > MOST_ROWS for output in result.outputs.values()):
            say("Add -o OUT.nc (or .zarr, .npy, .csv, .json, .png) to keep all the values.")


def series_table(result: Result) -> list[str]:
    """One-dimensional outputs as columns, beside their labels."""
    first = next(iter(result))
    (dim,), (length,) = result.outputs[first]["dims"], result.outputs[first]["shape"]
    coordinate = result._labels_of(first)["coords"].get(dim)
    labels = range(length) if coordinate is None else _texts(coordinate)
    return table([(dim, *result), *zip(labels, *(_values(result, name) for name in result), strict=True)])


def _values(result: Result, name: str) -> Any:
    """Whole numbers that are missing show as NaN, not as their fill. The others keep every digit."""
    values = result[name]
    fill = result._labels_of(name)["attrs"].get("_FillValue") if values.dtype.kind in "iu" else None
    return values if fill is None else np.where(values == fill, np.nan, values.astype(object))


def _texts(coordinate: dict[str, Any]) -> list[str]:
    values = coordinate.get("text") or from_json(coordinate["data"], dtype_named(coordinate["dtype"]))
    return [re.sub(r"(?<=\d)T00:00:00(\.0+)?$", "", str(value)) for value in values]


def _block(result: Result, name: str) -> list[str]:
    output = result.outputs[name]
    sizes = ", ".join(f"{dim}: {size}" for dim, size in zip(output["dims"], output["shape"], strict=True))
    heading = f"{name}  {output['dtype']}  ({sizes})"
    if size_in_bytes(output) > MOST_BYTES:
        return [heading]
    return [
        heading,
        np.array2string(
            _values(result, name),
            max_line_width=110,
            threshold=MOST_ROWS,
            edgeitems=3 if len(output["shape"]) < 3 else 2,
        ),
    ]
