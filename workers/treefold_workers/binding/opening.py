"""Opening any source that a job can name, earlier results included."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from dataclasses import dataclass, field, replace

from treefold_engine.chunking import Box
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.inputs import ArrayInfo
from treefold_engine.job.sources import ResultSource, SourceSpec
from treefold_workers.binding.labelled import LabelledArray, in_one_unit
from treefold_workers.data.results import open_result
from treefold_workers.data.sources import open_source, open_stored
from treefold_workers.data.sources.protocol import Block, Source
from treefold_workers.data.storage import Access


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
        source, attrs = in_one_unit(variable) if as_labels else (variable.source, variable.attrs)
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
