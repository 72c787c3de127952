"""A job with `of` or `steps`: what its names stand for, its steps one by one, and its outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog, of_array
from treefold_engine.binding.datasets import Dataset
from treefold_engine.binding.expressions import Namespace, evaluate
from treefold_engine.binding.grouping import check_key
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.ordering import FILE_NAME, in_order, operand_texts, steps_used
from treefold_engine.binding.selection import select_from
from treefold_engine.binding.steps import Made, Material, as_it_stands, reduce
from treefold_engine.binding.values import Value, positions_along, strays_of, value_of
from treefold_engine.binding.weights import COSLAT, cosine_weights
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.expr.nodes import ExprTypeError
from treefold_engine.expr.syntax import Syntax
from treefold_engine.inputs import Dimensions
from treefold_engine.job import JobRequest
from treefold_engine.job.model import Reducing, StepSpec, as_list
from treefold_engine.job.sources import SourceField, StoredSource, source_spec
from treefold_engine.job.specs import CosLat, GroupSpec
from treefold_engine.logical import elementwise


class _Step(Namespace):
    """A bound step as later expressions see it: one value, or outputs by name."""

    def __init__(self, name: str, made: list[Made], value: Value | None = None) -> None:
        self.name = name
        self.made = {each.product.name: each for each in made}
        self.value = value

    def find(self, name: str) -> Value | None:
        return self.made[name].value if name in self.made and self.value is None else None

    def unknown(self, name: str) -> str:
        return f"The step {brief(self.name)} has no output {brief(name)}. {suggest(name, self.made)}"

    def outputs(self, arrays: Arrays) -> dict[str, Made]:
        if self.value:
            self.value.refuse_strays(arrays)
        return self.made

    def whole(self) -> Value:
        first, *others = self.made or [""]
        if others:
            raise invalid(f"{brief(self.name)} has several outputs. Name one, as in {self.name}.{first}")
        return self.value or replace(self.made[first].value, name=self.name)


class _Names:
    """The job's scope. In a step's `groupby`, `where` and `weights`, its own coordinates come first."""

    def __init__(self, analysis: _Analysis, own: Joint | None = None) -> None:
        self._analysis, self._own = analysis, own or Joint()

    def find(self, name: str) -> Value | Namespace | None:
        analysis, own = self._analysis, self._own
        if name in own.coords:
            return value_of(own.coords[name], own.coords, analysis.arrays)
        if name in analysis.steps:
            step = analysis.steps[name]
            return step.value or step
        found = analysis.inputs.get(name) or (analysis.source and analysis.source.find(name))
        if found is None and name in own.sizes:
            return positions_along(name, own.sizes[name])
        return found or (analysis.source and analysis.source.dimension(name))

    def unknown(self, name: str) -> str:
        analysis = self._analysis
        members = analysis.source.members.names() if analysis.source else []
        known = dict.fromkeys([*members, *(analysis.job.steps or ()), *analysis.inputs, *self._own.coords])
        return f"unknown name {brief(name)}. {suggest(name, known)}"


class _Analysis:
    def __init__(self, job: JobRequest, catalog: Catalog, arrays: Arrays) -> None:
        self.job, self.arrays, self._catalog = job, arrays, catalog
        self.source = self._dataset(None, job.operands[0], "source", None) if job.operands else None
        self.inputs = {
            name: self._dataset(name, source, f"inputs.{name}", self.source)
            for name, source in (job.inputs or {}).items()
        }
        self.steps: dict[str, _Step] = {}
        self._check_selection()
        self._check_names()

    def bind(self, name: str, step: str | Reducing, place: str) -> _Step:
        """`place` is what comes before the step's fields."""
        spec = StepSpec(of=step) if isinstance(step, str) else step
        joint = Joint()
        values = [
            evaluate(Syntax(text, field), _Names(self), self.arrays)
            for field, text in operand_texts(step, place).items()
        ]
        with _placed(place, "of"):
            operands = joint.join(values)
        own = _Names(self, Joint(joint.sizes, joint.coords))
        fields: dict[str, Any] = {"weights": spec.weights, "where": spec.where, **spec.keys}
        beside = {}
        for field, given in fields.items():
            with _placed(place, field):
                if given is not None:
                    beside[field] = joint.add(self._beside(given, place, field, own, joint))
        with _placed(place, "op"):
            return self._reduced(name, spec, joint, operands, beside)

    def _reduced(
        self, name: str, spec: Reducing, joint: Joint, operands: list[Value], beside: dict[str, Value]
    ) -> _Step:
        selection = select_from(joint, spec if spec is not self.job else StepSpec())
        wanted = selection.wanted
        operands = [value.selected(wanted) for value in operands]
        beside = {field: value.selected(wanted) for field, value in beside.items()}
        coords = {key: coord.selected(wanted) for key, coord in joint.coords.items()}
        weights = beside.pop("weights", None)
        mask = beside.pop("where", None)
        if spec.op is None:
            value = replace(_without_an_op(operands, mask), coords=coords)
            value = replace(value, attrs={**value.attrs, **(spec.attrs or {})})
            made = [] if value.node.dtype.kind == "U" else [as_it_stands(name, value, spec.attrs)]
            return _Step(name, made, value if value.name and value.is_labels else replace(value, name=name))
        skipna = spec.skipna is not False
        if not skipna:
            operands = [replace(value, node=elementwise.gaps_as_nan(value.node)) for value in operands]
            weights = weights and replace(weights, node=elementwise.gaps_as_nan(weights.node))
        material = Material(
            name, selection.dimensions, selection.sizes, coords, operands, weights, mask, beside
        )
        return _Step(name, reduce(spec, material, self.arrays, skipna))

    def _beside(self, given: Any, place: str, field: str, own: _Names, joint: Joint) -> Value:
        if isinstance(given, CosLat):
            latitude = own.find(given.coslat)
            if not isinstance(latitude, Value):
                raise invalid(own.unknown(given.coslat), COSLAT)
            return cosine_weights(given.coslat, latitude)
        if not isinstance(given, GroupSpec):
            if isinstance(given, str):
                with _unless_a_file(given):
                    return evaluate(Syntax(given, place + field), own, self.arrays)
            return self._array(given, place + field, joint, None)
        check_key(given, field)
        if given.labels is not None:
            return self._array(given.labels, f"{place}{field}.labels", joint, given.axis)
        assert given.by is not None
        named = own.find(given.by)
        if isinstance(named, Value):
            return named
        return evaluate(Syntax(given.by, place + field), own, self.arrays)

    def _array(self, source: SourceField, field: str, joint: Joint, axis: Any) -> Value:
        """One without names lies along the given axes, or else along the last ones."""
        array = self._catalog.array(source_spec(source), field, as_labels=field.endswith(".labels"))
        dims = None
        if not array.is_named:
            axes = Dimensions(joint.dims).in_selection(as_list(axis), field)
            last = joint.dims[len(joint.dims) - len(array.shape) :]
            dims = tuple(joint.dims[each] for each in axes) or last
            if len(dims) != len(array.shape):
                raise invalid(
                    f"An array of shape {array.shape} does not fit {joint.dims}. Give it 'dims'.", field
                )
        return Dataset(None, of_array(array), self.job, self.arrays, self.source).value_of(array, None, dims)

    def _dataset(self, name: str | None, source: SourceField, field: str, leader: Dataset | None) -> Dataset:
        spec = source_spec(source)
        if isinstance(spec, StoredSource) and spec.variables is not None:
            raise invalid(
                "With 'of' or 'steps', expressions name the variables. Leave 'variables' out.",
                f"{field}.variables",
            )
        return Dataset(name, self._catalog.contents(spec, field), self.job, self.arrays, leader)

    def _check_selection(self) -> None:
        datasets = [each for each in (self.source, *self.inputs.values()) if each]
        for kind, keys in (("isel", self.job.isel), ("sel", self.job.sel)):
            for key in keys or ():
                if any(key in each.labelled_keys for each in datasets) and kind == "sel":
                    continue
                if not any(key in each.sizes for each in datasets):
                    known = dict.fromkeys(dim for each in datasets for dim in each.sizes)
                    raise invalid(f"Unknown dimension {brief(key)}. {suggest(key, known)}", f"{kind}.{key}")

    def _check_names(self) -> None:
        named = {f"inputs.{name}": name for name in self.inputs}
        named |= {f"steps.{name}": name for name in self.job.steps or ()}
        for field, name in named.items():
            hides_input = field.startswith("steps.") and name in self.inputs
            found = self.source and self.source.members.find(name)
            if hides_input or (found and (found.name or name == "source")):
                what = "an input" if hides_input else "a variable of the source"
                raise invalid(f"The name {brief(name)} would hide {what}. Choose another.", field)


def _without_an_op(operands: list[Value], mask: Value | None) -> Value:
    if len(operands) > 1:
        raise invalid("A list in 'of' is the operands of an op. Add the 'op'.", "op")
    (value,) = operands
    if mask is None:
        return value
    node = elementwise.masked(value.node, mask.node)
    is_labels = value.is_labels and mask.is_labels
    return replace(value, node=node, is_labels=is_labels, strays=strays_of([value, mask]))


@contextmanager
def _unless_a_file(text: str) -> Iterator[None]:
    """Text that fails as an expression may have been meant as a path."""
    try:
        yield
    except TreefoldError as error:
        if not FILE_NAME.fullmatch(text):
            raise
        hint = f"With 'of' or 'steps' text is an expression, and a file is written {{'uri': {brief(text)}}}."
        raise TreefoldError(error.code, f"{error.detail} {hint}", error.field) from None


@contextmanager
def _placed(place: str, field: str) -> Iterator[None]:
    """An error names its step."""
    try:
        yield
    except ExprTypeError as error:
        raise invalid(f"{place}{field}: {error}.", place + field) from None
    except TreefoldError as error:
        own = "of" if error.field == "source" and field == "op" else error.field or field
        if place and own.startswith("steps."):
            raise
        detail = f"In the step {brief(place[6:-1])}: {error.detail}" if place else error.detail
        raise TreefoldError(error.code, detail, place + own) from None


def bind_analysis(job: JobRequest, catalog: Catalog, arrays: Arrays) -> list[Made]:
    if job.steps is None:
        name = job.ops[0].name if job.ops else "value"
        step = _Analysis(job, catalog, arrays).bind(name, job, "")
        return list(step.outputs(arrays).values()) or [as_it_stands(name, step.whole(), None)]
    specs = job.steps
    uses = {name: steps_used(name, step, specs) for name, step in job.steps.items()}
    analysis = _Analysis(job, catalog, arrays)
    for name in in_order(uses):
        analysis.steps[name] = analysis.bind(name, specs[name], f"steps.{name}.")
    used = {other for others in uses.values() for other in others}
    outputs = job.outputs or [name for name in specs if name not in used]
    pairs = outputs.items() if isinstance(outputs, dict) else dict.fromkeys((None, name) for name in outputs)
    return [made for name, wanted in pairs for made in _outputs(name, wanted, analysis.steps, arrays)]


def _outputs(name: str | None, wanted: str, steps: Mapping[str, _Step], arrays: Arrays) -> Iterator[Made]:
    own, _, part = (wanted, "", "") if wanted in steps else wanted.rpartition(".")
    if own not in steps or (part and part not in steps[own].made):
        known = [
            *steps,
            *(f"{step.name}.{op}" for step in steps.values() for op in step.made if len(step.made) > 1),
        ]
        raise invalid(f"There is no step {brief(wanted)}. {suggest(wanted, known)}", "outputs")
    made = steps[own].outputs(arrays)
    if not made:
        raise invalid(f"The step {brief(own)} gives text, and results hold numbers or dates.", "outputs")
    for op in [part] if part else made:
        suffix = f"_{op}" if (part and name is None) or (not part and len(made) > 1) else ""
        yield replace(made[op], product=replace(made[op].product, name=f"{name or own}{suffix}"))
