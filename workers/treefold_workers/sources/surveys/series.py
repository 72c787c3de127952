"""The files that follow the first of a glob. What is asked of one is about to be asked of all of its kind."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from cachetools import LRUCache

from treefold_engine.arrays.progress import counting_files
from treefold_engine.errors import TreefoldError
from treefold_engine.settings import MIB, Limits
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import choose_variable, leading_variable
from treefold_workers.sources.surveys.on_disk import KeptSurveys
from treefold_workers.sources.surveys.survey import Survey, Wanted, unpacked
from treefold_workers.sources.surveys.surveyors import survey_all
from treefold_workers.storage import Location, Stamp

_SurveyKey: TypeAlias = tuple[Location, Stamp | None, Limits, Wanted]

_CACHE_BYTES = 256 * MIB
"""About 60,000 files."""
_cache = LRUCache[_SurveyKey, bytes](
    _CACHE_BYTES, getsizeof=lambda survey: min(_CACHE_BYTES, len(survey) + 500)
)
_cache_lock = threading.Lock()


@dataclass
class _Kind:
    """Files that hold the same arrays."""

    exemplar: Container
    asked: set[str]
    files: list[_Surveyed]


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
        self._kinds: dict[Hashable, _Kind] = {}
        """By signature, once every file has been visited."""
        self._by_digest: dict[bytes, StoredArray] = {}
        self._lock = threading.RLock()
        stamps = side_by_side(lambda location: location.stamp(), others, first.remote)
        self.containers = [
            _Surveyed(Candidate(location, stamp, b"", first.limits), self, open)
            for location, stamp in zip(others, stamps, strict=True)
        ]

    def kind_of(self, file: _Surveyed, path: str | None = None) -> _Kind:
        """The first visit to every file learns its signature, and `path` with it."""
        with self._lock:
            if not self._kinds:
                first, asked = self._first, set[str]()
                path = path if path and first.array(path) else leading_variable(first)
                self._visit(self.containers, self._wanted(first, path, asked))
                kinds = {first.signature: _Kind(first, asked, [])}
                for each in self.containers:
                    signature = each.signature_once_visited()
                    kinds.setdefault(signature, _Kind(each, set(asked), [])).files.append(each)
                self._kinds = kinds
            kind = self._kinds[file.signature_once_visited()]
            if isinstance(kind.exemplar, _Surveyed):
                kind.exemplar = kind.exemplar.itself
            return kind

    def survey(self, kind: _Kind, path: str) -> None:
        """Visit every file of a kind for an array and its labels, unless that has been done."""
        with self._lock:
            if path not in kind.asked:
                self._visit(kind.files, self._wanted(kind.exemplar, path, kind.asked))

    def _wanted(self, exemplar: Container, path: str | None, asked: set[str]) -> Wanted:
        if path is None:
            return Wanted((), ())
        related = choose_variable(exemplar, path).label_paths(self._also)
        labels = tuple(each for each in related if each not in asked)
        asked.update([path], labels)
        return Wanted(() if path in labels else (path,), labels)

    def _visit(self, containers: list[_Surveyed], wanted: Wanted) -> None:
        limits = self._first.limits
        files = {each.location: each for each in containers if each.stamp is not None}
        keys = {location: (location, each.stamp, limits, wanted) for location, each in files.items()}
        with _cache_lock:
            found = {location: _cache[key] for location, key in keys.items() if key in _cache}
        kept = KeptSurveys({location: each.stamp for location, each in files.items()}, limits, wanted)
        if len(found) < len(files):
            found |= (from_disk := kept.load())
            with _cache_lock:
                _cache.update((keys[location], survey) for location, survey in from_disk.items())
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
        if any(location in found for location in new):
            kept.save(found)

        def learn(container: _Surveyed) -> None:
            if container.location in found:
                survey = unpacked(found[container.location], container.location)
                container.learn(
                    survey._replace(arrays={p: self._shared(a) for p, a in survey.arrays.items()})
                )

        side_by_side(learn, containers, remote=False)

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
        self._survey: Survey | None = None

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        return None

    @cached_property
    def itself(self) -> Container:
        return self._open(self.location)

    def learn(self, survey: Survey) -> None:
        self.format, self._survey = survey.format, survey
        self._arrays.update(survey.arrays)

    def signature_once_visited(self) -> Hashable:
        """A file that cannot be opened is of a kind of its own, and says why when it is asked."""
        with suppress(TreefoldError):
            return self._survey.signature if self._survey else self.itself.signature
        return self.location

    @cached_property
    def signature(self) -> Hashable:
        return self.exemplar.signature

    @cached_property
    def exemplar(self) -> Container:
        return self._series.kind_of(self).exemplar

    def _list_names(self) -> list[str]:
        return self.exemplar.names

    def _read_attrs(self) -> dict[str, Any]:
        return self._survey.attrs if self._survey else self.itself.attrs

    def _read_array(self, name: str) -> StoredArray | None:
        kind = self._series.kind_of(self, name)
        if name not in self._arrays and kind.exemplar.array(name) is not None:
            self._series.survey(kind, name)
        if name in self._arrays:
            return self._arrays[name]
        # In NetCDF 4, a dimension has a link whether or not it has labels.
        may_have_it = not self._survey or kind.exemplar.array(name) or name in _links(kind.exemplar)
        return self.itself.array(name) if may_have_it else None


def _links(file: Container) -> tuple[str, ...]:
    return file.signature if isinstance(file.signature, tuple) else ()
