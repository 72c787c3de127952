"""What a job's names stand for: its sources' variables, its inputs, and the steps that are bound so far."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog, Contents, of_array
from treefold_engine.binding.datasets import Dataset
from treefold_engine.binding.expressions import Namespace
from treefold_engine.binding.job_selection import JobSelection
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.steps import Made
from treefold_engine.binding.values import Coord, Value, positions_along, value_of
from treefold_engine.dimensions import is_repeated
from treefold_engine.errors import Place, TreefoldError, brief, invalid, suggest
from treefold_engine.expr.syntax import Syntax
from treefold_engine.job import JobRequest
from treefold_engine.job.rewriting import ArrayName, Step
from treefold_engine.job.sources import SourceField, source_spec
from treefold_engine.job.specs import GroupSpec
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.space.features import Features


class BoundStep(Namespace):
    """A step as later expressions see it: one value, or outputs by name."""

    def __init__(self, name: str, made: list[Made], value: Value | None = None) -> None:
        self.name, self.outputs, self.value = name, made, value
        self._by_op = {each.product.name: each for each in made}

    def find(self, name: str) -> Value | None:
        return self._by_op[name].value if name in self._by_op and self.value is None else None

    def unknown(self, name: str) -> str:
        return f"The step {brief(self.name)} has no output {brief(name)}. {suggest(name, self._by_op)}"

    def coordinates(self) -> Mapping[str, Coord]:
        return (self.value or self.outputs[0].value).coords

    def whole(self) -> Value:
        first, *others = self._by_op or [""]
        if others:
            raise invalid(f"{brief(self.name)} has several outputs. Name one, as in {self.name}.{first}")
        return self.value or replace(self._by_op[first].value, name=self.name)


class JobScope:
    """`contents` has the job's source under None, and its inputs."""

    def __init__(
        self,
        job: JobRequest,
        steps: Sequence[Step],
        contents: Mapping[str | None, Contents],
        catalog: Catalog,
        arrays: Arrays,
    ) -> None:
        self.arrays, self._catalog = arrays, catalog
        self._step_names = list(job.steps or ())
        self._selection = JobSelection(job, lambda: _widest(steps, contents))
        self._datasets: dict[str | None, Dataset] = {}
        for name, each in contents.items():
            self._datasets[name] = Dataset(name, each, self._selection, arrays, [*self._datasets.values()])
        self.source = self._datasets.get(None)
        self.steps: dict[str, BoundStep] = {}
        self._beside: dict[Place, Dataset] = {}
        """Each is opened once, though `variables` makes many steps of one place."""
        self._shapes: dict[Place, Features] = {}
        self._check_selection()
        self._check_names(job)

    def find(self, name: str) -> Value | Namespace | None:
        if name in self.steps:
            return self.steps[name].value or self.steps[name]
        return self._datasets.get(name) or (self.source and self.source.find(name))

    def names(self) -> list[str]:
        variables = self.source.contents.names() if self.source else []
        return [*variables, *self._step_names, *filter(None, self._datasets)]

    def array(self, given: ArrayName) -> Value:
        dataset = self._datasets[given.input]
        found = dataset.whole() if given.name is None else dataset.find(given.name)
        if found is None:
            remedy = suggest(str(given.name), dataset.contents.names())
            raise invalid(f"The source has no variable {brief(given.name)}. {remedy}", "source.variables")
        return found

    def beside(self, source: SourceField, place: Place, as_labels: bool) -> Dataset:
        """A step's weights, mask or labels that are a source of their own."""
        if place not in self._beside:
            contents = of_array(self._catalog.array(source_spec(source), place.field, as_labels))
            earlier = list(self._datasets.values())
            self._beside[place] = Dataset(None, contents, self._selection, self.arrays, earlier, place.field)
        return self._beside[place]

    def shapes(self, key: GroupSpec, place: Place) -> Features:
        assert key.shapes is not None
        if place not in self._shapes:
            self._shapes[place] = self._catalog.shapes(key.shapes, key.by, place.field)
        return self._shapes[place]

    def _check_selection(self) -> None:
        datasets = self._datasets.values()
        for kind, keys in (("isel", self._selection.isel), ("sel", self._selection.sel)):
            for key in keys:
                if any(is_repeated(dim) and str(dim) == key for each in datasets for dim in each.sizes):
                    raise invalid(
                        f"Several axes are named {brief(key)}. Give the axis's number in 'isel'.",
                        f"{kind}.{key}",
                    )
                if kind == "sel" and any(key in each.labelled_keys for each in datasets):
                    continue
                if not any(key in each.sizes for each in datasets):
                    known = dict.fromkeys(dim for each in datasets for dim in each.sizes)
                    raise invalid(f"Unknown dimension {brief(key)}. {suggest(key, known)}", f"{kind}.{key}")

    def _check_names(self, job: JobRequest) -> None:
        for kind, names in (("inputs", job.inputs), ("steps", job.steps)):
            for name in names or ():
                hides_input = kind == "steps" and name in self._datasets
                found = self.source and self.source.contents.find(name)
                if hides_input or (found and (found.name or name == "source")):
                    what = "an input" if hides_input else "a variable of the source"
                    raise invalid(
                        f"The name {brief(name)} would hide {what}. Choose another.", f"{kind}.{name}"
                    )


class StepScope:
    """In a step's `groupby`, `where` and `weights`, the coordinates of its own operands come first."""

    def __init__(self, job: JobScope, own: Joint | None = None) -> None:
        self._job, self._own = job, Joint(own.sizes, own.coords) if own else Joint()

    def find(self, name: str) -> Value | Namespace | None:
        job, own = self._job, self._own
        if name in own.coords:
            return value_of(own.coordinate(name), own.coords, job.arrays)
        found = job.find(name)
        if found is None and name in own.sizes:
            return positions_along(name, own.sizes[name])
        return found or (job.source and job.source.dimension(name))

    def unknown(self, name: str) -> str:
        known = dict.fromkeys([*self._job.names(), *self._own.coords])
        return f"unknown name {brief(name)}. {suggest(name, known)}"


def _widest(steps: Sequence[Step], contents: Mapping[str | None, Contents]) -> LabelledArray | None:
    def operands() -> Iterator[LabelledArray | None]:
        for operand in (each for step in steps for each in step.operands.values()):
            with suppress(TreefoldError):  # Binding the step says what is wrong.
                if isinstance(operand, ArrayName):
                    own = contents[operand.input]
                    yield own.find(operand.name) if operand.name else own.only
                    continue
                for name in Syntax(operand, Place()).names():
                    if name in contents:
                        yield contents[name].only
                    elif None in contents:
                        yield contents[None].find(name)

    return max(
        filter(None, operands()),
        key=lambda array: (len(array.shape), array.is_named, math.prod(array.shape)),
        default=None,
    )
