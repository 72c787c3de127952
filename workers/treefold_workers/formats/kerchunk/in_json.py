"""References in one JSON file, of version 0 or 1."""

from __future__ import annotations

import codecs
import json
import re
from base64 import b64decode
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from treefold_engine.errors import brief, human_bytes, too_large, unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.container import Candidate, parsing
from treefold_workers.formats.kerchunk.targets import Targets
from treefold_workers.storage import Access, File, Location, MemoryFile, Stamp
from treefold_workers.storage.archives import Archive, folder_tree
from treefold_workers.storage.opened import note_opened

_MOST_BYTES = 256 * MIB
"""Parsed, it takes five times as much in each worker."""
_TEMPLATE = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_FORMAT = "Kerchunk references"


class _JsonIndex(NamedTuple):
    references: dict[str, Any]
    folders: dict[str, set[str]]
    urls: dict[str, str]
    """By how the references spell them."""
    targets: Targets


class JsonReferences(Archive[_JsonIndex]):
    def __init__(self, location: Location, stamp: Stamp, access: Access) -> None:
        super().__init__(location)
        self._stamp, self._access = stamp, access
        self.version = stamp
        targets = [self.index.targets.locate(url) for url in self.index.urls.values()]
        note_opened(*targets)
        self.remote = any(target.remote for target in targets)

    @classmethod
    def at(cls, candidate: Candidate) -> Self | None:
        location, stamp = candidate.location, candidate.stamp
        if stamp is None or not candidate.head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            return None
        if stamp.size > _MOST_BYTES:
            raise too_large(
                f"{location} takes {human_bytes(stamp.size)}; references in JSON may take "
                f"{human_bytes(_MOST_BYTES)}. Write them as Parquet, with kerchunk.df.refs_to_dataframe."
            )
        return cls(location, stamp, candidate.access)

    def _read_index(self) -> _JsonIndex:
        with parsing(self.location, _FORMAT), self.location.open(self._stamp) as file:
            document = json.loads(file.read(0, file.size))
            if "refs" not in document:
                document = {"refs": document}
            if document.get("gen") or document.get("version", 1) != 1:
                what = "`gen`" if document.get("gen") else f"version {brief(document['version'])}"
                raise unreadable(f"{self.location} uses {what}, which is not supported. List each reference.")
            references, templates = document["refs"], document.get("templates") or {}
            folders = folder_tree(key for key in references if key.endswith((".zarray", ".zgroup", ".json")))
            is_store = bool(folders) or any(
                name in references for name in (".zgroup", ".zarray", "zarr.json")
            )
            spelled = {each[0] for each in references.values() if is_store and isinstance(each, list)}
            urls = {url: self._filled(url, templates) for url in sorted(spelled - {None})}
        return _JsonIndex(references, folders, urls, Targets(self.location, self._access))

    def _filled(self, url: str, templates: dict[str, str]) -> str:
        def value(match: re.Match[str]) -> str:
            if match[1] not in templates:
                raise unreadable(f"{self.location} uses the template {brief(match[1])}. Write out each URL.")
            return templates[match[1]]

        return _TEMPLATE.sub(value, url)

    def folders(self, key: str) -> Iterable[str]:
        return self.index.folders.get(key, ())

    def open(self, key: str) -> File | None:
        references, _, urls, targets = self.index
        name = f"{self.location}/{key}"
        with parsing(name, _FORMAT):
            match references.get(key):
                case None | [None, *_]:
                    return None
                case [url]:
                    return targets.part(name, urls[url])
                case [url, int(start), int(length)]:
                    return targets.part(name, urls[url], start, length)
                case dict(document):
                    return MemoryFile(name, json.dumps(document).encode())
                case str(text):
                    return MemoryFile(name, inline_bytes(text.encode()))
            raise ValueError("a reference is text, [url] or [url, offset, length]")


def inline_bytes(content: bytes) -> bytes:
    return b64decode(content.removeprefix(b"base64:")) if content.startswith(b"base64:") else content
