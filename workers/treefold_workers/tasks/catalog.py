"""The catalog that jobs are bound against: files, uploads, inline data and earlier results."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from treefold_engine.arrays.source import Block, Source
from treefold_engine.binding.catalog import Contents, of_array
from treefold_engine.chunking import Box
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.inputs import ArrayInfo
from treefold_engine.job.sources import Labelled, ResultSource, SourceSpec, StoredSource
from treefold_engine.labels.bounds import MIDPOINT
from treefold_engine.labels.labelled import LabelledArray, in_one_unit
from treefold_engine.labels.variable import Variable
from treefold_engine.space.features import Features
from treefold_workers.results import StoredResult, open_result
from treefold_workers.results.gaps import LIMIT_MARK
from treefold_workers.sources import open_source, open_stored
from treefold_workers.sources.file_variable import data_variables
from treefold_workers.sources.opening import Files
from treefold_workers.sources.shapes import read_shapes
from treefold_workers.storage import Access


@dataclass(frozen=True)
class _WithGaps:
    """A source whose gaps its job declares, or the job that made it."""

    source: Source
    skipna: bool
    missing: tuple[int, ...]

    @property
    def wraps(self) -> tuple[Source, Any]:
        """For its identity: the source whose boxes are its own, and what it changes."""
        return self.source, self.missing

    @property
    def info(self) -> ArrayInfo:
        info = self.source.info
        declares_missing = info.declares_missing or bool(self.missing)
        return replace(info, skipna=self.skipna or declares_missing, declares_missing=declares_missing)

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        with closing(self.source.blocks(boxes)) as blocks:
            for block in blocks:
                missing = (*block.decoding.missing, *map(self.info.dtype.type, self.missing))
                yield block._replace(decoding=replace(block.decoding, missing=missing))


@dataclass
class StorageCatalog:
    access: Access
    warnings: list[str] = field(default_factory=list)
    history: str = ""
    """That of the first source that has one."""

    def contents(self, spec: SourceSpec, field: str) -> Contents:
        if isinstance(spec, ResultSource) and spec.name is None:
            result = self._result(spec, field)
            outputs = {name: self._output(result, name) for name in result.outputs}
            labels = {name: outputs[key] for key, each in result.outputs.items() for name in each.coordinates}
            first = next(iter(outputs.values()))
            return Contents(
                lambda name: outputs.get(name) or labels.get(name, first).find(name),
                [*outputs, *labels].copy,
                list(outputs).copy,
                attrs=result.given,
            )
        if not isinstance(spec, StoredSource):
            return of_array(self.array(spec, field, as_labels=True), spec.name)
        return self.of_files(Files(spec, self.access, field), is_one_array=spec.variable is not None)

    def of_files(self, files: Files, is_one_array: bool = False) -> Contents:
        held = files.holdings
        if is_one_array or held.only is not None:
            return replace(of_array(self._labelled(files.array(), as_labels=False)), attrs=held.attrs)

        def find(name: str) -> LabelledArray | None:
            stem = name.removesuffix(MIDPOINT)
            if not files.has(name):
                return find(stem).find(name) if stem != name and files.has(stem) else None  # type: ignore[union-attr]
            variable = files.member(name)
            return self._labelled(variable, as_labels=len(variable.shape) < 2)

        return Contents(find, lambda: held.names, partial(data_variables, held), attrs=held.attrs)

    def array(self, spec: SourceSpec, field: str, as_labels: bool = False) -> LabelledArray:
        if not isinstance(spec, ResultSource):
            if isinstance(spec, StoredSource) and spec.variables is not None:
                raise invalid(
                    "'variables' is for the one source of a job without 'of' or 'steps'.",
                    f"{field}.variables",
                )
            array = self._labelled(open_source(spec, self.access, field, allow_text=as_labels), as_labels)
            return array if isinstance(spec, StoredSource) else _as_declared(array, spec, field)
        result = self._result(spec, field)
        if spec.name is None and len(result.outputs) > 1:
            raise invalid(
                f"Job {spec.job} has several outputs: {', '.join(result.outputs)}. Give 'name'.", field
            )
        name = next(iter(result.outputs)) if spec.name is None else spec.name
        if name not in result.outputs:
            raise invalid(
                f"Job {spec.job} has no output {brief(name)}. {suggest(name, result.outputs)}", field
            )
        return self._output(result, name)

    def shapes(self, given: str | Mapping[str, Any], by: str | None, field: str) -> Features:
        return read_shapes(given, by, self.access, field)

    def _labelled(self, variable: Variable, as_labels: bool) -> LabelledArray:
        source, attrs = in_one_unit(variable) if as_labels else (variable.source, variable.attrs)
        self.warnings += variable.warnings
        self.history = self.history or variable.history
        return LabelledArray(variable, source, attrs)

    def _result(self, spec: ResultSource, field: str) -> StoredResult:
        if spec.job not in self.access.results:
            detail = f"There is no result of job {brief(spec.job)}. Name a job of yours that has succeeded."
            raise TreefoldError("not_found", detail, field)
        return open_result(self.access.results[spec.job], spec.job)

    def _output(self, result: StoredResult, name: str) -> LabelledArray:
        variable = open_stored(result.group, result.outputs[name].array.key, strict=True)
        self.history = self.history or result.outputs[name].about.get("history", "")
        limit = variable.attrs.get(LIMIT_MARK)
        source = _WithGaps(variable.source, result.skipna, () if limit is None else (limit,))
        return LabelledArray(variable, source, variable.attrs, result.true_names)


def _as_declared(array: LabelledArray, spec: Labelled, field: str) -> LabelledArray:
    """A `DataArray` has dimensions, if only `dim_0` and so on, and a masked array has gaps."""
    dtype = array.source.info.dtype
    for number in spec.missing or ():
        if dtype.kind not in "iu" or not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise invalid(
                f"'missing' is for whole numbers, and {dtype} does not hold {number} as one.",
                f"{field}.missing",
            )
    if spec.dims is None and spec.missing is None:
        return array
    return replace(array, source=_WithGaps(array.source, True, tuple(spec.missing or ())))
