"""The surveys of many local files, kept on disk so that the next command need not open them again."""

import pickle
import sys
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

import treefold_engine
import treefold_workers
from treefold_engine.settings import MIB, Limits
from treefold_workers.disk_cache import DiskCache
from treefold_workers.sources.surveys.survey import Wanted
from treefold_workers.storage import LocalPath, Location, Stamp

LEAST_FILES = 20
_MOST_BYTES = 256 * MIB
"""Of one series, before it is compressed."""
_cache = DiskCache("survey", most_bytes=256 * MIB, bytes_between_counts=MIB)

_Entry: TypeAlias = dict[tuple[str, Stamp | None], bytes]


class KeptSurveys:
    """A series is known by where it starts, so it is found again once it has grown or files have changed."""

    def __init__(self, stamps: Mapping[Location, Stamp | None], limits: Limits, wanted: Wanted) -> None:
        self._files: dict[Location, tuple[str, Stamp | None]] = {
            each: (each.path, stamp) for each, stamp in stamps.items() if isinstance(each, LocalPath)
        }
        self._key = repr((str(next(iter(self._files), "")), limits, wanted))

    def load(self) -> dict[Location, bytes]:
        if len(self._files) < LEAST_FILES or (content := _cache.get(_code_version() + self._key)) is None:
            return {}
        entry: _Entry = pickle.loads(zlib.decompress(content))
        return {location: entry[version] for location, version in self._files.items() if version in entry}

    def save(self, surveys: Mapping[Location, bytes]) -> None:
        entry: _Entry = {version: surveys[each] for each, version in self._files.items() if each in surveys}
        if len(entry) >= LEAST_FILES and sum(map(len, entry.values())) <= _MOST_BYTES:
            _cache.put(_code_version() + self._key, zlib.compress(pickle.dumps(entry), 1))


@cache
def _code_version() -> str:
    """Surveys hold our classes, and what libraries read. Installing any changes the time of their folder."""
    ours = (Path(package.__path__[0]).rglob("*.py") for package in (treefold_engine, treefold_workers))
    paths = [Path(np.__path__[0]).parent, *sorted(path for each in ours for path in each)]
    return repr((sys.version, treefold_engine.__version__, [path.stat().st_mtime_ns for path in paths]))
