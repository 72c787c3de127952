"""Reading arrays: from a job's source to blocks of stored values.

`formats` parse metadata and choose one of the `layouts`, which fetch and decompress. A `Source` adds what
the values mean, and is all that a task needs. A `Variable` adds names and coordinates.
"""

from treefold_workers.data.sources.browsing import browse
from treefold_workers.data.sources.decoded import read_decoded
from treefold_workers.data.sources.describing import describe
from treefold_workers.data.sources.formats.hdf5.library import keeping_open
from treefold_workers.data.sources.opening import open_source, open_stored
from treefold_workers.data.sources.protocol import Block, Source
from treefold_workers.data.sources.stored import array_source
from treefold_workers.data.sources.variable import Variable
from treefold_workers.data.sources.views import arrange, select

__all__ = [
    "Block",
    "Source",
    "Variable",
    "arrange",
    "array_source",
    "browse",
    "describe",
    "keeping_open",
    "open_source",
    "open_stored",
    "read_decoded",
    "select",
]
