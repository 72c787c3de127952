"""A graph's sources, which must still have the labels that it was written for."""

import hashlib
from collections.abc import Sequence

from treefold_engine.binding.catalog import Catalog, Contents
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.graph import GraphSource, ReadNode
from treefold_engine.job.sources import Labelled, source_spec
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.reading import read_labels


def digest_of(labels: LabelledArray, values: Array) -> str:
    meaning = [values.dtype.str, values.shape, *(str(labels.attrs.get(key)) for key in ("units", "calendar"))]
    return hashlib.sha256(repr(meaning).encode() + values.tobytes()).hexdigest()[:32]


class OpenedSources:
    def __init__(self, sources: Sequence[GraphSource], catalog: Catalog) -> None:
        self._sources, self._catalog = sources, catalog
        self._contents: dict[int, Contents] = {}

    def is_given(self, read: ReadNode) -> bool:
        """Whether the caller sent its values."""
        return isinstance(self._sources[read.source].source, Labelled)

    def array(self, read: ReadNode) -> LabelledArray:
        contents = self._opened(read.source)
        array = contents.only if read.name is None else contents.find(read.name)
        if array is None and read.name is None:
            raise invalid("This source has several arrays. Give the 'name' of one.")
        if array is None:
            raise _changed(f"there is no variable {brief(read.name)}")
        if array.shape != tuple(read.shape):
            subject = brief(read.name) if read.name else "the array"
            raise _changed(f"{subject} has the shape {array.shape}, not {tuple(read.shape)}")
        return array

    def _opened(self, number: int) -> Contents:
        if number not in self._contents:
            given = self._sources[number]
            contents = self._catalog.contents(source_spec(given.source), f"graph.sources[{number}].source")
            for name, digest in given.labels.items():
                labels = contents.find(name)
                if labels is None or digest_of(labels, read_labels(labels.source)) != digest:
                    raise _changed(f"{brief(name)} has other labels")
            self._contents[number] = contents
        return self._contents[number]


def _changed(difference: str) -> TreefoldError:
    return TreefoldError(
        "conflict", f"The data has changed since it was opened: {difference}. Open it again, and rerun."
    )
