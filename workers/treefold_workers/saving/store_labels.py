"""The dates of a Zarr array. A store that only grows keeps them, and one that rolls forward does not."""

from contextlib import suppress
from typing import Any, NamedTuple

from treefold_engine.arrays.boxes import slices_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.settings import Limits
from treefold_workers.formats.container import Candidate
from treefold_workers.formats.zarr.store import Zarr
from treefold_workers.sources.file_variable import FileVariable, choose_variable
from treefold_workers.storage import Location


class StoreLabels(NamedTuple):
    axis: int | None
    """None for a scalar, such as the time at which a forecast starts."""
    meaning: tuple[Any, ...]
    values: Array

    def within(self, box: Box) -> tuple[Any, ...]:
        return self.meaning, self.values if self.axis is None else self.values[slices_of(box)[self.axis]]


def labels_of(array: Location) -> list[StoreLabels]:
    """Its dates and any labels of its first axis, whether or not the job uses them."""
    variable = _variable_at(array)
    dims, found = variable.dims or (), []
    for name in variable.coordinate_names():
        each = variable.sibling(name)
        if len(each.shape) > 1:
            continue
        axis = dims.index(each.dims[0]) if each.dims else None
        if axis == 0 or is_cf_time(each.attrs) or each.source.info.dtype.kind == "M":
            meaning = name, each.attrs.get("units"), each.attrs.get("calendar")
            found.append(StoreLabels(axis, meaning, read_decoded(each.source)[0]))
    return found


def _variable_at(array: Location) -> FileVariable:
    """Seen from the topmost group, since its coordinates may lie in any group above it."""
    top, folder, path = _store_at(array), array, list[str]()
    with suppress(TreefoldError):  # The folder above may be outside the roots.
        while folder.parent != folder and (above := _store_at(folder.parent)):
            top, folder, path = above, folder.parent, [folder.name, *path]
    if top is None:
        raise array.missing()
    return choose_variable(top, "/".join(path))


def _store_at(folder: Location) -> Zarr | None:
    return Zarr.at(folder, Candidate(folder, None, b"", Limits()))
