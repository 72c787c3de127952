"""The files that follow the first of a glob. What is asked of one is about to be asked of all."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from cachetools import LRUCache

from treefold_engine.arrays.progress import counting_files
from treefold_engine.settings import MIB, Limits
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import choose_variable
from treefold_workers.sources.surveys.survey import Survey, Wanted
from treefold_workers.sources.surveys.surveyors import survey_all
from treefold_workers.storage import Location, Stamp

_SurveyKey: TypeAlias = tuple[Location, Stamp | None, Limits, Wanted]

_CACHE_BYTES = 256 * MIB
"""About 60,000 files."""
_cache = LRUCache[_SurveyKey, bytes](
    _CACHE_BYTES, getsizeof=lambda survey: min(_CACHE_BYTES, len(survey) + 500)
)
_cache_lock = threading.Lock()


class Series:
    """`open` opens a file in the ordinary way. `also` names further labels, such as a scalar time."""

    def __init__(
        self,
        first: Container,
        others: Sequence[Location],
        open: Callable[[Location], Container],
        also: Sequence[str],
    ) -> None:
        self._first, self._also = first, also
        self._asked: set[str] = set()
        self._by_digest: dict[bytes, StoredArray] = {}
        self._lock = threading.Lock()
        stamps = side_by_side(lambda location: location.stamp(), others, first.remote)
        self.containers = [
            _Surveyed(Candidate(location, stamp, b"", first.limits), self, open)
            for location, stamp in zip(others, stamps, strict=True)
        ]

    def survey(self, path: str) -> None:
        """Visit every file for an array and its labels, unless that has been done."""
        with self._lock:
            if path in self._asked or self._first.array(path) is None:
                return
            related = choose_variable(self._first, path).label_paths(self._also)
            labels = tuple(each for each in related if each not in self._asked)
            wanted = Wanted(() if path in labels else (path,), labels)
            self._asked.update(wanted.data, wanted.labels)
            self._visit(wanted)

    def _visit(self, wanted: Wanted) -> None:
        limits = self._first.limits
        files = {each.location: each for each in self.containers if each.stamp is not None}
        keys = {location: (location, each.stamp, limits, wanted) for location, each in files.items()}
        with _cache_lock:
            found = {location: _cache[key] for location, key in keys.items() if key in _cache}
        new = [location for location in files if location not in found]
        with counting_files(len(new)) as count_one:

            def report(location: Location, survey: bytes | None) -> None:
                count_one()
                stamp = files[location].stamp
                if survey is not None:
                    found[location] = survey
                if survey is not None and stamp and stamp.is_tagged:
                    with _cache_lock:
                        _cache[keys[location]] = survey

            survey_all(new, limits, wanted, report)

        def learn(container: _Surveyed) -> None:
            if container.location in found:
                survey = pickle.loads(found[container.location])
                container.learn(
                    survey._replace(arrays={p: self._shared(a) for p, a in survey.arrays.items()})
                )

        side_by_side(learn, self.containers, remote=False)

    def _shared(self, array: StoredArray | None) -> StoredArray | None:
        """Most files have the same grid, which is then held once."""
        if array is None or array.digest is None:
            return array
        first = self._by_digest.setdefault(array.digest, array)
        return array if first is array else replace(first, title=array.title, dims=array.dims)


class _Surveyed(Container):
    """A file that is opened itself only for what no survey holds."""

    format = "data"

    def __init__(self, candidate: Candidate, series: Series, open: Callable[[Location], Container]) -> None:
        super().__init__(candidate)
        self.stamp = candidate.stamp
        self._series, self._open = series, open
        self._attrs: dict[str, Any] | None = None

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        return None

    @cached_property
    def _itself(self) -> Container:
        return self._open(self.location)

    def learn(self, survey: Survey) -> None:
        self.format, self._attrs = survey.format, survey.attrs
        self._arrays.update(survey.arrays)

    def _list_names(self) -> list[str]:
        return self._itself.names

    def _read_attrs(self) -> dict[str, Any]:
        return self._itself.attrs if self._attrs is None else self._attrs

    def _read_array(self, name: str) -> StoredArray | None:
        self._series.survey(name)
        return self._arrays[name] if name in self._arrays else self._itself.array(name)
