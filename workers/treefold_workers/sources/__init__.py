"""From a job's source to its variables: finding files, joining them, and decoding their values."""

from treefold_workers.formats.hdf5.library import keeping_open
from treefold_workers.sources.browsing import browse
from treefold_workers.sources.describing import describe
from treefold_workers.sources.opening import open_source, open_stored

__all__ = [
    "browse",
    "describe",
    "keeping_open",
    "open_source",
    "open_stored",
]
