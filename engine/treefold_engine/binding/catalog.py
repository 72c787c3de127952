"""All that binding knows of where arrays live. A worker's catalog opens files, uploads and results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from treefold_engine.job.sources import SourceSpec
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.space.features import Features


class Catalog(Protocol):
    """`field` is a source's place in the job, for errors."""

    warnings: list[str]
    history: str
    """That of the first source that has one."""

    def array(self, spec: SourceSpec, field: str, as_labels: bool = False) -> LabelledArray:
        """The one array that a source stands for. Labels may be text."""

    def contents(self, spec: SourceSpec, field: str) -> Contents: ...

    def shapes(self, given: str | Mapping[str, Any], by: str | None, field: str) -> Features:
        """The polygons of a file or a GeoJSON object, labelled by a property."""


@dataclass(frozen=True)
class Contents:
    """The arrays of a source, by name."""

    find: Callable[[str], LabelledArray | None]
    names: Callable[[], list[str]]
    data_names: Callable[[], list[str]]
    """Of those that are there for their own sake."""
    only: LabelledArray | None = None
    """The one array, if the source names one."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """Of the source as a whole."""


def of_array(array: LabelledArray, alias: str | None = None) -> Contents:
    """One that has no name is called `alias`, `source`, or `x` as in a custom reducer."""
    own = [array.name] if array.name else [*filter(None, [alias]), "source", "x"]

    def find(name: str) -> LabelledArray | None:
        return array if name == array.name else array.find(name) or (array if name in own else None)

    return Contents(find, lambda: [*own, *array.variable.sibling_names()], lambda: own[:1], array)
