"""Results: writing them from tasks, moving them to a job's `output`, and reading them."""

from treefold_workers.results.owners import Caller, publisher_of
from treefold_workers.results.publishing import discard, is_staging, publish, staging_for
from treefold_workers.results.reader import StoredResult, open_result
from treefold_workers.results.targets import check_apart, check_target
from treefold_workers.results.writer import read_box, write_box, write_metadata

__all__ = [
    "Caller",
    "StoredResult",
    "check_apart",
    "check_target",
    "discard",
    "is_staging",
    "open_result",
    "publish",
    "publisher_of",
    "read_box",
    "staging_for",
    "write_box",
    "write_metadata",
]
