"""References in a folder of Parquet files. A process reads only those for the chunks that it is asked for."""

from __future__ import annotations

import io
import json
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from cachetools import LRUCache, cached

from treefold_engine.chunking import ceil_div
from treefold_engine.dtypes import Array
from treefold_engine.settings import MIB
from treefold_workers.formats.container import Candidate, parsing, require
from treefold_workers.formats.kerchunk.in_json import inline_bytes
from treefold_workers.formats.kerchunk.targets import Targets
from treefold_workers.storage import Access, File, Location, MemoryFile, Stamp
from treefold_workers.storage.archives import Archive, folder_tree

_METADATA = ".zmetadata"
_MOST_BYTES = 256 * MIB
_KEPT_REFERENCES = 2_000_000
_FORMAT = "Kerchunk references"


class _ParquetIndex(NamedTuple):
    documents: dict[str, Any]
    record_size: int
    """How many references each Parquet file holds."""
    folders: dict[str, set[str]]
    targets: Targets


class ParquetReferences(Archive[_ParquetIndex]):
    def __init__(self, location: Location, stamp: Stamp, access: Access) -> None:
        super().__init__(location)
        self._stamp, self._access = stamp, access
        self.remote = True  # Where the references lead is not known until they are read.

    @classmethod
    def at(cls, candidate: Candidate) -> Self | None:
        metadata = candidate.location.child(_METADATA)
        stamp = metadata.stamp() if candidate.stamp is None else None
        if stamp is None:
            return None
        metadata.check_size(stamp.size, _MOST_BYTES)
        require("kerchunk", candidate.location, "fastparquet")
        return cls(candidate.location, stamp, candidate.access)

    def _read_index(self) -> _ParquetIndex:
        with parsing(self.location, _FORMAT), self.location.child(_METADATA).open(self._stamp) as file:
            content = json.loads(file.read(0, file.size))
            documents = {
                key: json.loads(document) if isinstance(document, str) else document
                for key, document in content["metadata"].items()
            }
            size = int(content["record_size"])
        return _ParquetIndex(documents, size, folder_tree(documents), Targets(self.location, self._access))

    def folders(self, key: str) -> Iterable[str]:
        return self.index.folders.get(key, ())

    def open(self, key: str) -> File | None:
        documents, record_size, _, targets = self.index
        name = f"{self.location}/{key}"
        if key in documents:
            return MemoryFile(name, json.dumps(documents[key]).encode())
        array, _, chunk = key.rpartition("/")
        metadata = documents.get(f"{array}/.zarray")
        if metadata is None or not chunk[:1].isdecimal():
            return None
        with parsing(name, _FORMAT):
            grid = list(map(ceil_div, metadata["shape"], metadata["chunks"])) or [1]
            number = int(np.ravel_multi_index(tuple(map(int, chunk.split("."))), grid))
            record, row = divmod(number, record_size)
            columns = _columns(self.location / f"{array}/refs.{record}.parq", targets)
            cells = {column: values[row] for column, values in columns.items() if row < len(values)}
            if isinstance(cells.get("raw"), bytes):
                return MemoryFile(name, inline_bytes(cells["raw"]))
            if not isinstance(cells.get("path"), str):
                return None
            start, length = int(cells["offset"]), int(cells["size"])
            return targets.part(name, cells["path"], start, None if start == length == 0 else length)


def _weight(columns: dict[str, Array]) -> int:
    return min(_KEPT_REFERENCES, max([1000, *map(len, columns.values())]))


@cached(LRUCache(_KEPT_REFERENCES, getsizeof=_weight), condition=threading.Condition())
def _columns(location: Location, targets: Targets) -> dict[str, Array]:
    """Kerchunk writes no file where all the chunks are absent."""
    from fastparquet import ParquetFile

    file = location.fetch(_MOST_BYTES)
    if file is None:
        return {}
    with file:
        table = ParquetFile(io.BytesIO(file.read(0, file.size))).to_pandas()
    for url in table["path"].dropna().unique() if "path" in table else ():
        targets.locate(url)
    return {column: table[column].to_numpy() for column in table.columns}
