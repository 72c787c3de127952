"""Files, objects in the clouds and the web behind one interface, and which of them a job may touch."""

from treefold_workers.storage.access import Access, locate
from treefold_workers.storage.files import File, MemoryFile, Stamp
from treefold_workers.storage.local import LocalPath
from treefold_workers.storage.location import Entry, Location
from treefold_workers.storage.objects import ObjectKey
from treefold_workers.storage.real_paths import RealPaths
from treefold_workers.storage.s3 import S3Key

__all__ = [
    "Access",
    "Entry",
    "File",
    "LocalPath",
    "Location",
    "MemoryFile",
    "ObjectKey",
    "RealPaths",
    "S3Key",
    "Stamp",
    "locate",
]
