"""Kerchunk references: a Zarr store whose chunks are ranges of other files."""

from typing import Self

from treefold_engine.errors import unreadable
from treefold_workers.formats.container import Candidate
from treefold_workers.formats.kerchunk.in_json import JsonReferences
from treefold_workers.formats.kerchunk.in_parquet import ParquetReferences
from treefold_workers.formats.zarr import Zarr
from treefold_workers.storage.archives import ArchiveMember


class Kerchunk(Zarr):
    title = "Kerchunk references"

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        references = ParquetReferences.at(candidate) or JsonReferences.at(candidate)
        if references is None:
            return None
        store = cls.at(ArchiveMember(references), candidate)
        if store is None:
            raise unreadable(f"{candidate.location} is JSON, but not Kerchunk references: it has no .zgroup.")
        return store
