"""Where a job's tasks save their work, and where they find what was saved before."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from treefold_workers.saving.shelf import Shelf


@dataclass(frozen=True)
class Earlier:
    """The job that is being refreshed."""

    states: Shelf
    snapshots: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Shelves:
    progress: Shelf
    """Whatever would take long to do again. It goes when the job ends."""
    states: Shelf
    """A refreshable job's states, named by what they were made from. They last as long as the job."""
    earlier: Earlier | None = None
    saves_from: float = 0
    """The time before which no progress is saved, so that a short job pays nothing."""
    lineage: int = 0
    """Of the witnesses of the stages so far. What was made from other chunks then has other names."""
    outlasts_service: bool = True
    """If the result goes when the service does, nothing is gained by waiting for the disk."""

    def size(self) -> int:
        return sum(self.progress.sizes().values()) + sum(self.states.sizes().values())
