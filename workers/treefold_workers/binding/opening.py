"""Opening any source that a job can name, earlier results included."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from treefold_engine.chunking import Box
from treefold_engine.dtypes import is_supported
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.inputs import ArrayInfo
from treefold_engine.job.sources import ResultSource, SourceSpec
from treefold_workers.results import open_result
from treefold_workers.sources import Variable, array_source, open_source, open_stored
from treefold_workers.sources.dates import as_storable
from treefold_workers.sources.protocol import Block, Source
from treefold_workers.storage import Access


@dataclass(frozen=True)
class LabelledArray:
    """A variable under the names that its user knows, which a stored result may have had to change."""

    variable: Variable
    source: Source
    attrs: Mapping[str, Any]
    true_names: Mapping[str, str] = field(default_factory=dict)
    is_sibling: bool = False
    """Whether it was found beside another variable, whose coordinates it then shares."""

    @property
    def name(self) -> str | None:
        return self.variable.name and self._true(self.variable.name)

    @property
    def dims(self) -> tuple[str, ...] | None:
        return self.variable.dims and tuple(map(self._true, self.variable.dims))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.info.shape

    @cached_property
    def coordinate_names(self) -> list[str]:
        return list(map(self._true, self.variable.coordinate_names()))

    def sibling(self, name: str) -> LabelledArray:
        key = next((key for key, true in self.true_names.items() if true == name), name)
        sibling = self.variable.sibling(key)
        return LabelledArray(sibling, *_in_one_unit(sibling), self.true_names, is_sibling=True)

    def _true(self, key: str) -> str:
        return self.true_names.get(key, key)


def _in_one_unit(labels: Variable) -> tuple[Source, Mapping[str, Any]]:
    """Joined files may each count time from a date of their own."""
    dtype = labels.source.info.dtype
    if not is_supported(dtype) and dtype.kind not in "USOT":
        raise invalid(f"{labels.title} has the dtype {dtype}, but labels are numbers, dates or text.")
    if labels.same_units:
        return labels.source, labels.attrs
    values, encoding = as_storable(labels.load().values)
    attrs = {key: value for key, value in labels.attrs.items() if key not in ("units", "calendar", "dtype")}
    return array_source(values), attrs | encoding


@dataclass(frozen=True)
class _WithSkipna:
    source: Source
    skipna: bool

    @property
    def info(self) -> ArrayInfo:
        return replace(self.source.info, skipna=self.skipna)

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        return self.source.blocks(boxes)


@dataclass
class Opener:
    access: Access
    warnings: list[str] = field(default_factory=list)

    def open(self, spec: SourceSpec, field: str, as_labels: bool = False) -> LabelledArray:
        if isinstance(spec, ResultSource):
            return self._earlier_result(spec, field)
        variable = open_source(spec, self.access, field, allow_text=as_labels)
        source, attrs = _in_one_unit(variable) if as_labels else (variable.source, variable.attrs)
        self.warnings += variable.warnings
        return LabelledArray(variable, source, attrs)

    def _earlier_result(self, spec: ResultSource, field: str) -> LabelledArray:
        if spec.job not in self.access.results:
            detail = f"There is no result of job {brief(spec.job)}. Name a job of yours that has succeeded."
            raise TreefoldError("not_found", detail, field)
        result = open_result(self.access.results[spec.job], spec.job)
        if spec.name is None and len(result.outputs) > 1:
            raise invalid(
                f"Job {spec.job} has several outputs: {', '.join(result.outputs)}. Give 'name'.", field
            )
        name = next(iter(result.outputs)) if spec.name is None else spec.name
        if name not in result.outputs:
            raise invalid(
                f"Job {spec.job} has no output {brief(name)}. {suggest(name, result.outputs)}", field
            )
        variable = open_stored(result.group, result.outputs[name].array.key, strict=True)
        return LabelledArray(
            variable, _WithSkipna(variable.source, result.skipna), variable.attrs, result.true_names
        )
