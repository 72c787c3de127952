"""Results: writing them from tasks, moving them to a job's `output`, and reading and exporting them."""

from treefold_workers.data.results.exports import FORMATS
from treefold_workers.data.results.labels import Coordinate, Labels
from treefold_workers.data.results.owners import Caller, publisher_of
from treefold_workers.data.results.publishing import discard, is_staging, publish, staging_for
from treefold_workers.data.results.reader import StoredResult, open_result
from treefold_workers.data.results.targets import check_apart, check_target
from treefold_workers.data.results.writer import read_box, write_box, write_metadata

__all__ = [
    "FORMATS",
    "Caller",
    "Coordinate",
    "Labels",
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
