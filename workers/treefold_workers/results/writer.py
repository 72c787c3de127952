"""What tasks call to store a result. Every call may be repeated, and they may come in any order."""

import json
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treefold_engine.arrays.absences import collecting_absent
from treefold_engine.arrays.boxes import slab_shape, slabs
from treefold_engine.chunking import Box, box_of
from treefold_engine.dtypes import Array
from treefold_engine.metadata.attributes import attributes_of, group_attributes
from treefold_engine.metadata.coordinates import OutputCoordinate, coordinates_of
from treefold_engine.metadata.model import Metadata
from treefold_engine.outputs import Output
from treefold_workers.results.durable import FileContent, write_durably
from treefold_workers.results.layout import METADATA, ResultArray, group_document, key_for
from treefold_workers.storage import Location, locate

LABELS_AT_ONCE = 2**20
_ENDS = "bnds"


def write_box(location: str, output: Output, box: Box, values: Array) -> None:
    """Store whole chunks of an output."""
    group = locate(location)
    write_durably(group, array_for(group, output).encode(box, values))


def read_box(location: str, output: Output, box: Box) -> Array:
    return array_for(locate(location), output).read(box)


def write_metadata(
    location: str, outputs: tuple[Output, ...], labels: Metadata | Sequence[Metadata], skipna: bool
) -> set[str]:
    """Store everything but the outputs' values. `skipna` is the default of a job that reads this result.

    Gives the names of the coordinates' chunks that were absent from the source.
    """
    group = locate(location)
    of_each = [labels] * len(outputs) if isinstance(labels, Metadata) else labels
    with collecting_absent() as absent:
        write_durably(group, _metadata_files(group, outputs, of_each, skipna))
    return absent


def array_for(group: Location, output: Output) -> ResultArray:
    chunks = tuple(max(1, min(pair)) for pair in zip(output.chunks, output.shape, strict=True))
    dims = tuple(map(key_for, output.dims))
    key = key_for(output.name)
    return ResultArray(group, key, output.dtype, output.shape, chunks, dims, compressed=output.compressed)


def _metadata_files(
    group: Location, outputs: tuple[Output, ...], of_each: Sequence[Metadata], skipna: bool
) -> Iterator[FileContent]:
    dims = {dim for output in outputs for dim in output.dims}
    # Some disks ignore letter case, so a coordinate gives way to an output that differs only by that.
    taken = {key_for(output.name).casefold() for output in outputs}
    arrays: dict[str, ResultArray] = {}
    for output, labels in zip(outputs, of_each, strict=True):
        array = array_for(group, output)
        auxiliary = []
        for coordinate in coordinates_of(output.dims, output.origins, labels):
            is_index = [output.dims[axis] for axis in coordinate.axes] == [coordinate.name]
            key = key_for(coordinate.name, spaces=is_index)
            if not is_index and (coordinate.name in dims or key.casefold() in taken):
                continue
            if key not in arrays:
                arrays[key] = yield from _coordinate_files(coordinate, key, array)
            if not is_index:
                auxiliary.append(key)
        attrs = attributes_of(output.op, output.unit_power, output.dtype, labels)
        if "grid_mapping" in attrs and key_for(attrs["grid_mapping"], spaces=False) not in auxiliary:
            del attrs["grid_mapping"]
        arrays[array.key] = replace(array, attrs=attrs, coordinates=tuple(auxiliary))

    bounded = yield from _bounds_files(arrays, outputs, of_each)
    for key, array in arrays.items():
        if array.attrs.get("climatology") not in (None, *bounded):
            arrays[key] = replace(array, attrs={k: v for k, v in array.attrs.items() if k != "climatology"})
    documents = {key: array.document() for key, array in arrays.items()}
    for key, document in documents.items():
        yield group / key / METADATA, _serialised(document)
    renamed = {key_for(name): name for name in (*dims, *(o.name for o in outputs)) if key_for(name) != name}
    # Flat, and without bools, so that xarray can save an opened result as NetCDF.
    attributes = {
        "treefold_outputs": [key_for(output.name) for output in outputs],
        "treefold_skipna": int(skipna),
    }
    names = {"treefold_names": json.dumps(renamed, sort_keys=True)} if renamed else {}
    # xarray takes for coordinates what the group's attribute of that name lists.
    described = {"coordinates": " ".join(bounded)} if bounded else {}
    described |= group_attributes([output.name for output in outputs], of_each[0])
    yield group / METADATA, _serialised(group_document(described | attributes | names, documents))


def _bounds_files(
    arrays: dict[str, ResultArray], outputs: tuple[Output, ...], of_each: Sequence[Metadata]
) -> Generator[FileContent, None, list[str]]:
    """Adds to `arrays` the bounds of each dimension on which the outputs agree, and gives their keys."""
    claims: dict[str, list[Array | None]] = {}
    for output, labels in zip(outputs, of_each, strict=True):
        for axis, dim in enumerate(output.dims):
            claims.setdefault(dim, []).append(labels.bounds.get(axis))
    taken = {name.casefold() for array in arrays.values() for name in (array.key, *array.dims)}
    keys = []
    for dim, (bounds, *others) in claims.items():
        coordinate = arrays.get(key_for(dim))
        key = key_for(f"{dim}_{_ENDS}", spaces=False)
        if bounds is None or coordinate is None or not len(bounds) or {key.casefold(), _ENDS} & taken:
            continue
        if any(other is None or not np.array_equal(other, bounds) for other in others):
            continue
        bounds = np.sort(bounds)
        if bounds[0, 0] > bounds[-1, 0]:  # CF has them run as the labels do.
            bounds = bounds[:, ::-1]
        dims = (coordinate.key, _ENDS)
        arrays[key] = ResultArray(coordinate.group, key, bounds.dtype, bounds.shape, bounds.shape, dims)
        pointer = "climatology" if "climatology" in coordinate.attrs else "bounds"
        arrays[coordinate.key] = replace(coordinate, attrs={**coordinate.attrs, pointer: key})
        yield from arrays[key].encode(box_of(bounds.shape), bounds)
        keys.append(key)
    return keys


def _coordinate_files(
    coordinate: OutputCoordinate, key: str, output: ResultArray
) -> Generator[FileContent, None, ResultArray]:
    shape = tuple(output.shape[axis] for axis in coordinate.axes)
    dims = tuple(output.dims[axis] for axis in coordinate.axes)
    elements = max(1, LABELS_AT_ONCE // coordinate.reads_per_label)
    boxes = list(slabs(shape, elements))
    first = coordinate.read(boxes[0] if boxes else box_of(shape))
    dtype = first.dtype
    for box in boxes[1:] if dtype.kind in "biuU" else ():  # Any chunk may hold a gap or a longer text.
        dtype = np.result_type(dtype, coordinate.read(box).dtype)
    array = ResultArray(output.group, key, dtype, shape, slab_shape(shape, elements), dims, coordinate.attrs)
    for number, box in enumerate(boxes):
        yield from array.encode(box, (coordinate.read(box) if number else first).astype(dtype, copy=False))
    return array


def _serialised(document: dict[str, Any]) -> bytes:
    return json.dumps(document).encode()
