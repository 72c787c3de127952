"""A store's JSON files, on servers that say 404 of those it lacks and on servers that refuse them instead."""

import json
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from treefold_engine.errors import TreefoldError, unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.zarr.metadata import Json
from treefold_workers.storage import Location, Stamp
from treefold_workers.storage.location import Denied

METADATA_FILES = {"zarr.json": 3, ".zarray": 2, ".zgroup": 2}
DEEPEST_GROUP = 16
_CONSOLIDATED = ".zmetadata"
_MOST_BYTES = 64 * MIB


class Document(NamedTuple):
    folder: Location
    file: str
    stamp: Stamp
    content: Json


def _read(folder: Location, name: str) -> Document | None:
    location = folder.child(name)
    file = location.fetch(_MOST_BYTES)
    if file is None:
        return None
    with file:
        try:
            return Document(folder, name, file.stamp, dict(json.loads(file.read(0, file.size))))
        except (ValueError, TypeError) as error:
            raise unreadable(f"{location} is truncated or corrupt: it is not JSON ({error}).") from error


def top_document(folder: Location) -> Document | None:
    """Of the files that could make it a store, one is enough, whatever was said of the others."""
    refusals = []
    for name in METADATA_FILES:
        try:
            if found := _read(folder, name):
                return found
        except Denied as refusal:
            refusals.append(refusal)
    if refusals and not _is_readable(folder.child(_CONSOLIDATED)):  # Kerchunk's folders have that alone.
        raise refusals[0]
    return None


class Documents:
    """A denied file counts as absent only if all of these hold, since an absent `.zattrs` loses a scale:

    - The server also denies a file that the store cannot have.
    - It still gives the store's first file, so no login has expired.
    - The consolidated metadata does not name the file.
    """

    def __init__(self, top: Document) -> None:
        self._top = top
        self.version = METADATA_FILES[top.file]

    def read(self, folder: Location, name: str) -> Document | None:
        try:
            return _read(folder, name)
        except Denied as refusal:
            if not self._denies_what_it_lacks or self._consolidated.get(str(folder.child(name))):
                raise
            may_have_attributes = name == ".zattrs" and self._may_have_attributes(folder)
            self._top.folder.child(self._top.file).stamp()  # Last, for a login that expired meanwhile.
            if may_have_attributes:
                raise unreadable(
                    f"{refusal.detail} If the array has no attributes, say so with zarr.consolidate_metadata."
                ) from None
            return None

    def consolidated_files(self, group: Document) -> list[str]:
        return list(_files_in(group if self.version == 3 else self.read(group.folder, _CONSOLIDATED)))

    @cached_property
    def _denies_what_it_lacks(self) -> bool:
        try:
            self._top.folder.child(".zarray" if self.version == 3 else "zarr.json").stamp()
        except Denied:
            return True
        return False

    def _may_have_attributes(self, folder: Location) -> bool:
        """Writers that pack values put their arrays in a group, and give each some attributes."""
        is_listed = str(folder.child(".zarray")) in self._consolidated
        in_group = not is_listed and _is_readable(folder.parent.child(".zgroup"))
        return in_group and _is_readable(folder.child(".zarray"))

    @cached_property
    def _consolidated(self) -> Json:
        """By URL. It lies in the outermost group, which may be above the location."""
        found: Json = {}
        folder = self._top.folder
        for _ in range(DEEPEST_GROUP):
            with suppress(Denied):
                document = _read(folder, "zarr.json" if self.version == 3 else _CONSOLIDATED)
                found |= {str(folder.child(key)): each for key, each in _files_in(document).items()}
            group_file = folder.parent.child("zarr.json" if self.version == 3 else ".zgroup")
            if folder.parent == folder or not _is_readable(group_file):
                break
            folder = folder.parent
        return found


def _files_in(document: Document | None) -> Json:
    """The files that a document consolidates, by their keys."""
    if document is None:
        return {}
    if document.file == _CONSOLIDATED:
        return dict(document.content["metadata"])
    nodes = (document.content.get("consolidated_metadata") or {}).get("metadata") or {}
    return {f"{name}/zarr.json": node for name, node in nodes.items()}


def _is_readable(location: Location) -> bool:
    try:
        return location.stamp() is not None
    except TreefoldError as error:
        if isinstance(error, Denied) or error.code == "forbidden":
            return False
        raise
