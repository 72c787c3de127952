"""Where a job's tasks save their work, and where they find what was saved before."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from treefold_engine.planning import Report
from treefold_workers.saving.record_store import RecordStore


@dataclass(frozen=True)
class Earlier:
    """The job whose states this one starts from."""

    states: RecordStore
    snapshots: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoints:
    progress: RecordStore
    """Whatever would take long to do again. It goes when the job ends."""
    states: RecordStore
    """A refreshable job's states, named by what they were made from. They last as long as the job."""
    earlier: Earlier | None = None
    saves_from: float = 0
    """The time before which no progress is saved, so that a short job pays nothing."""
    read_digest: int = 0
    """Of the file versions read by the stages so far. Work made from other chunks then has other names."""
    outlasts_service: bool = True
    """If the result goes when the service does, nothing is gained by waiting for the disk."""

    def after(self, reports: Iterable[Report]) -> "Checkpoints":
        return replace(self, read_digest=self.read_digest + sum(each.read_digest for each in reports))

    def size(self) -> int:
        return sum(self.progress.sizes().values()) + sum(self.states.sizes().values())
