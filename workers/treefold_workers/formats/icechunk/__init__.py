"""Icechunk repositories: Zarr stores with a history, of which a job reads one snapshot."""

from typing import Self

from treefold_engine.errors import invalid
from treefold_workers.formats.container import Candidate, Revision, require
from treefold_workers.formats.zarr import Zarr
from treefold_workers.storage.archives import ArchiveMember

_TELLING_FILES = ("repo", "refs/branch.main/ref.json")
"""What every repository holds, in formats 2 and 1."""


class Icechunk(Zarr):
    title = "Icechunk"
    has_history = True

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        location = candidate.location
        if candidate.stamp is not None or not any(location.child(name).stamp() for name in _TELLING_FILES):
            return None
        require("icechunk", location, "icechunk")
        from treefold_workers.formats.icechunk.snapshot import Snapshot

        snapshot = Snapshot(location, candidate.revision or Revision("branch", "main"), candidate.access)
        store = cls.at(ArchiveMember(snapshot), candidate)
        if store is None:
            raise invalid(
                f"{location} holds no arrays at {snapshot.id}. Commit some, or name another branch."
            )
        return store
