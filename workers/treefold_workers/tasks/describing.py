"""A dataset as xarray needs it: every variable's outline and attributes, and the values of its labels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from treefold_engine.binding.catalog import Contents
from treefold_engine.dimensions import placeholders
from treefold_engine.dtypes import Array, is_supported
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.graphs.opened import digest_of
from treefold_engine.job.dataset import DatasetRequest
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.calendars import GREGORIAN, canonical
from treefold_engine.labels.cf_attributes import PACKING, is_used_up
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.reading import read_labels
from treefold_engine.metadata.packing import packed
from treefold_workers.formats.container import StoredArray
from treefold_workers.sources import keeping_open
from treefold_workers.sources.opening import Files
from treefold_workers.storage import Access
from treefold_workers.tasks.catalog import StorageCatalog

UNNAMED = "data"
"""What the array is called in a file that holds only one, without a name."""
_MOST_SENT = 2**22
"""Elements of a coordinate that labels no dimension. A larger one stays lazy."""
_MOST_IN_A_DIMENSION = 2**25
_IN_ENCODING = ("_FillValue", "missing_value", "_Unsigned", *PACKING)


@keeping_open()
def describe_dataset(request: DatasetRequest, access: Access) -> dict[str, Any]:
    spec, catalog = request.spec, StorageCatalog(access)
    asked: list[str] = []
    files = None
    if isinstance(spec, StoredSource):
        asked = (
            [spec.variable] if spec.variable else spec.variables if isinstance(spec.variables, list) else []
        )
        spec = spec.model_copy(update={"variable": None, "variables": None})
        files = Files(spec, access, "source")
        if request.list_files and files.has_fields:
            raise invalid("`preprocess` does not go with {fields}. Change the dataset once it is open.")
        if request.list_files and len(files.locations) > 1:
            return {
                "source": spec.model_dump(exclude_defaults=True),
                "files": list(map(str, files.locations)),
            }
    contents = catalog.of_files(files) if files else catalog.contents(spec, "source")
    dataset = _Dataset(contents, files, request, catalog.warnings)
    dataset.gather(asked)
    return {
        "source": spec.model_dump(exclude_defaults=True),
        "attrs": _packed(dataset.attrs),
        "variables": {name: dataset.entry(name) for name in dataset.arrays},
        "digests": dataset.digests,
        "warnings": list(dict.fromkeys(catalog.warnings)),
    }


def describe_shapes(shapes: str | Mapping[str, Any], by: str | None, access: Access) -> dict[str, Any]:
    features = StorageCatalog(access).shapes(shapes, by, "shapes")
    features.check_count()
    return {"labels": packed(features.groups()[0]), "digest": features.digest}


class _Dataset:
    def __init__(
        self, contents: Contents, files: Files | None, request: DatasetRequest, warnings: list[str]
    ) -> None:
        self._contents, self._files, self._warnings = contents, files, warnings
        self._group, self._dropped = (request.group or "").strip("/"), set(request.drop_variables)
        self._is_as_stored = isinstance(spec := request.spec, StoredSource) and not (
            spec.overrides_for(None).fields or spec.named_variables or (files and len(files.locations) > 1)
        )
        self.arrays: dict[str, LabelledArray] = {}
        self.digests: dict[str, str] = {}
        """By the names that a graph finds their labels by."""
        self._paths: dict[str, str | None] = {}
        self._values: dict[str, Array] = {}

    @property
    def attrs(self) -> Mapping[str, Any]:
        return (
            self._files.holdings.attrs_of_group(self._group)
            if self._group and self._files
            else self._contents.attrs
        )

    def gather(self, asked: list[str]) -> None:
        """Of a whole dataset, a variable that cannot be read is left out with a warning."""
        if only := self._contents.only:
            self.arrays[only.name or UNNAMED], self._paths[only.name or UNNAMED] = only, None
        problems = {}
        for path in [] if only else asked or self._members():
            try:
                self._add(path.strip("/"))
            except TreefoldError as error:
                problems[path] = error
        data = set(self._contents.data_names()) if problems and not asked else set()
        if problems and (asked or (data and data <= problems.keys())):
            raise next(problems[path] for path in problems if asked or path in data)
        self._warnings += [f"{path!r} is left out. {error.detail}" for path, error in problems.items()]
        for name, array in list(self.arrays.items()):
            self._add_beside(array, self._paths[name])
        labels = {word for array in self.arrays.values() for word in _describing(array)}
        for name, array in self.arrays.items():
            if _is_sent(name, array, name in labels):
                self._read(name, array)

    def _members(self) -> list[str]:
        names = list(
            dict.fromkeys([*self._contents.names(), *(self._files.holdings.aliases if self._files else ())])
        )
        groups = {name.rpartition("/")[0] for name in names}
        if self._group and not any(f"{each}/".startswith(f"{self._group}/") for each in groups):
            raise invalid(
                f"There is no group {brief(self._group)}. {suggest(self._group, filter(None, groups))}",
                "group",
            )
        return [name for name in names if name.rpartition("/")[0] == self._group]

    def _add(self, path: str) -> None:
        name = path.rpartition("/")[2]
        if (other := self._paths.get(name)) not in (None, path):
            raise invalid(f"{brief(other)} and {brief(path)} have one name. Open each `group` by itself.")
        if name not in self._dropped and name not in self.arrays:
            array = self._contents.find(path)
            if array is None:
                raise invalid(
                    f"There is no variable {brief(path)}. {suggest(path, self._contents.names())}", "source"
                )
            self.arrays[name], self._paths[name] = array, path

    def _add_beside(self, array: LabelledArray, path: str | None) -> None:
        """Its coordinates, which may lie in a group above or be given by the source, and its projection."""
        steps = (path or "").split("/")[:-1]
        for name in (*array.coordinate_names, *str(array.attrs.get("grid_mapping", "")).split()[:1]):
            if path or name.rpartition("/")[2] not in self.arrays:
                places = ("/".join([*steps[:depth], name.strip("/")]) for depth in range(len(steps), -1, -1))
                if place := next((each for each in places if self._contents.find(each)), None):
                    self._add(place)

    def _read(self, name: str, array: LabelledArray) -> None:
        values = self._values[name] = read_labels(array.source)
        self.digests[self._paths[name] or name] = digest_of(array, values)
        for owner in self.arrays.values():
            # Each file counts its bounds from the date that its own times do.
            if (
                owner.attrs.get("bounds") == name
                and not owner.variable.same_units
                and owner.bounds is not None
            ):
                self._values[name] = owner.bounds
                own = {key: owner.attrs[key] for key in ("units", "calendar") if key in owner.attrs}
                self.arrays[name] = LabelledArray(array.variable, array.source, {**array.attrs, **own})

    def entry(self, name: str) -> dict[str, Any]:
        array, path = self.arrays[name], self._paths[name]
        info, stored = array.source.info, self._stored(path)
        attrs = dict(array.attrs)
        # Decoding has used them up. xarray keeps those that it does not know as attributes.
        used = {
            key: value
            for key, value in (stored.attrs if stored else {}).items()
            if is_used_up(key) and key not in attrs
        }
        encoding = {key: used.pop(key) for key in _IN_ENCODING if key in used}
        if stored and is_supported(stored.dtype):
            encoding = {
                key: value
                for key, value in encoding.items()
                if not isinstance(value, str) or key == "_Unsigned"
            }
            encoding["dtype"] = stored.dtype.name
        coords = [each.rpartition("/")[2] for each in array.coordinate_names]
        entry = {
            "name": path,
            "dims": list(array.dims or placeholders(len(info.shape))),
            "shape": list(info.shape),
            "dtype": info.dtype.name,
            "has_gaps": info.declares_missing,
            "attrs": _packed(attrs | used),
            "encoding": _packed(encoding if self._is_as_stored and info.dtype.kind != "b" else {}),
            "coords": coords,
            "labels": [self._paths[each] or each for each in coords if each in self._values],
        }
        if name not in self._values:
            return entry
        values = self._values[name]
        is_bytes = stored is not None and stored.dtype.kind == "S" and values.dtype.kind == "U"
        return entry | {"values": packed(np.char.encode(values) if is_bytes else values)}

    def _stored(self, path: str | None) -> StoredArray | None:
        first = self._files and self._files.holdings
        return first.array(path or first.only or "") if first else None


def _describing(array: LabelledArray) -> list[str]:
    named = (str(array.attrs.get(key, "")).split() for key in ("bounds", "climatology", "grid_mapping"))
    return [word.rpartition("/")[2] for words in (array.coordinate_names, *named) for word in words]


def _is_sent(name: str, array: LabelledArray, describes_others: bool) -> bool:
    """Labels are, and whatever the service cannot compute with."""
    size = math.prod(array.shape)
    if array.dims == (name,) or not is_supported(array.source.info.dtype):
        if size > _MOST_IN_A_DIMENSION:
            raise invalid(
                f"{brief(name)} has {size:,} labels; the limit is {_MOST_IN_A_DIMENSION:,}. Drop it.",
                "drop_variables",
            )
        return True
    is_cftime = is_cf_time(array.attrs) and canonical(array.attrs.get("calendar")) not in GREGORIAN
    return size <= _MOST_SENT and (describes_others or is_cftime or not size)


def _packed(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {str(name): packed(value) for name, value in attrs.items()}
