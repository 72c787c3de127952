"""Binding one step: finding its operands, weights, mask and keys, and lining them up."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from treefold_engine.binding.expressions import evaluate
from treefold_engine.binding.grouping import check_key
from treefold_engine.binding.joint import Joint
from treefold_engine.binding.ordering import FILE_NAME
from treefold_engine.binding.scope import BoundStep, JobScope, StepScope
from treefold_engine.binding.selection import selection_of
from treefold_engine.binding.shapes import ShapesKey
from treefold_engine.binding.steps import Material, as_it_stands, reduce
from treefold_engine.binding.values import Value, remaining, strays_of
from treefold_engine.binding.weights import COSLAT, cosine_weights
from treefold_engine.dimensions import axis_of, is_number
from treefold_engine.errors import Place, TreefoldError, brief, invalid
from treefold_engine.expr.nodes import ExprTypeError
from treefold_engine.expr.syntax import Syntax
from treefold_engine.job.model import StepSpec, as_list
from treefold_engine.job.rewriting import Step
from treefold_engine.job.sources import SourceField, StoredSource
from treefold_engine.job.specs import CosLat, GroupSpec, WindowSpec
from treefold_engine.logical import elementwise
from treefold_engine.logical.nodes import Dims

_IN_NO_PATH = ast.Compare | ast.Call | ast.BoolOp | ast.UnaryOp | ast.IfExp


def bind_step(step: Step, scope: JobScope) -> BoundStep:
    return _Binding(step, scope).bound()


class _Binding:
    def __init__(self, step: Step, scope: JobScope) -> None:
        self._step, self._scope, self._joint = step, scope, Joint()
        self._shapes: ShapesKey | None = None

    def bound(self) -> BoundStep:
        step, joint, spec = self._step, self._joint, self._step.spec
        values = [self._operand(field) for field in step.operands]
        with self._blaming(list(step.operands)[-1].partition("[")[0]):
            operands = self._joined(values)
        own_dims, names = joint.dims, StepScope(self._scope, joint)
        beside = {}
        for field, given in {"weights": spec.weights, "where": spec.where, **spec.keys}.items():
            with self._blaming(field):
                if isinstance(given, GroupSpec) and given.shapes is not None:
                    self._take_shapes(given, field)
                elif given is not None:
                    beside[field] = self._fitted(self._beside(given, field, names), given)
                if step.is_optional and (lacked := self._lacked(own_dims) & set(joint.dims)):
                    raise invalid(f"It lacks the dimension {brief(min(lacked))} of {field!r}.")
        with self._blaming("op"):
            return self._reduced(operands, beside)

    def _operand(self, field: str) -> Value:
        given = self._step.operands[field]
        with self._blaming(field):
            if isinstance(given, str):
                return self._evaluated(given, field, StepScope(self._scope))
            return self._scope.array(given)

    def _joined(self, values: list[Value]) -> list[Value]:
        try:
            return self._joint.join(values)
        except TreefoldError as error:
            *others, last = self._step.operands
            raise TreefoldError(
                error.code, f"{', '.join(others)} and {last} do not line up. {error}"
            ) from None

    def _fitted(self, value: Value, given: Any) -> Value:
        try:
            return self._joint.fit(value)
        except TreefoldError as error:
            if isinstance(given, GroupSpec) and given.labels is not None and value.is_unnamed:
                error.add_hint("Give the 'axis' of labels that do not lie along the last axes.")
            raise

    def _evaluated(self, text: str, field: str, names: StepScope) -> Value:
        return evaluate(Syntax(text, self._step.place.at(field)), names, self._scope.arrays)

    def _beside(self, given: Any, field: str, names: StepScope) -> Value:
        if isinstance(given, CosLat):
            latitude = names.find(given.coslat)
            if not isinstance(latitude, Value):
                raise invalid(names.unknown(given.coslat), COSLAT)
            return cosine_weights(given.coslat, latitude)
        if isinstance(given, GroupSpec):
            return self._key(given, field, names)
        if isinstance(given, str):
            with _unless_a_file(given):
                return self._evaluated(given, field, names)
        with _unless_an_expression(given, field, names):
            return self._scope.beside(given, self._step.place.at(field), as_labels=False).whole()

    def _key(self, key: GroupSpec, field: str, names: StepScope) -> Value:
        check_key(key, field)
        if key.labels is not None:
            dataset = self._scope.beside(key.labels, self._step.place.at(f"{field}.labels"), as_labels=True)
            array = dataset.contents.only
        else:
            assert key.by is not None
            found = names.find(key.by)
            name, dot, part = key.by.rpartition(".")
            if not isinstance(found, Value):
                is_a_part = (
                    dot and part.isidentifier() and "`" not in name and isinstance(names.find(name), Value)
                )
                return self._evaluated(
                    f"`{name}`.{part}" if is_a_part and not name.isidentifier() else key.by, field, names
                )
            if key.axis is None or self._scope.source is None or found.origin is None:
                return found
            dataset, array = self._scope.source, found.origin
        assert array is not None
        if key.axis is None:
            return dataset.whole()
        dims = self._joint.dims
        along = tuple(
            dims[axis_of(dims, each, f"{field}.axis")]
            if is_number(each) or each not in self._lacked(dims)
            else each
            for each in as_list(key.axis)
        )
        if array.is_named and set(array.dims or ()) & set(dims):
            long = {dim for dim, length in zip(array.dims or (), array.shape, strict=True) if length != 1}
            if not long <= set(along) <= set(array.dims or ()):
                raise invalid(
                    f"The labels lie along {array.dims}, not {along}. Leave 'axis' out.", f"{field}.axis"
                )
            return dataset.value_of(array, key.by)
        if len(set(along)) != len(array.shape):
            raise invalid(f"Labels of shape {array.shape} cannot lie along {along}.", f"{field}.labels")
        return dataset.value_of(array, key.by, along)

    def _take_shapes(self, key: GroupSpec, field: str) -> None:
        check_key(key, field)
        if self._shapes:
            raise invalid("A step groups by one set of 'shapes'. Intersect them into one file.", field)
        self._shapes = ShapesKey(field, key, self._scope.shapes(key, self._step.place.at(f"{field}.shapes")))

    def _lacked(self, dims: Dims) -> set[str]:
        """The source's dimensions that are not among these."""
        return set(self._scope.source.sizes if self._scope.source else ()) - set(dims)

    def _reduced(self, operands: list[Value], beside: dict[str, Value]) -> BoundStep:
        step, joint = self._step, self._joint
        wanted = selection_of(step.spec, joint)
        operands = [value.selected(wanted) for value in operands]
        beside = {field: value.selected(wanted) for field, value in beside.items()}
        coords = {key: coord.selected(wanted) for key, coord in joint.coords.items()}
        weights, mask = beside.pop("weights", None), beside.pop("where", None)
        if step.spec.op is None:
            value = _without_an_op(operands, mask)
            value = replace(value, coords=coords, attrs={**value.attrs, **(step.spec.attrs or {})})
            made = [] if value.node.dtype.kind == "U" else [as_it_stands(step.name, value, step.spec.attrs)]
            is_coordinate = value.name and value.is_labels
            return BoundStep(step.name, made, value if is_coordinate else replace(value, name=step.name))
        lengths = {dim: len(taken) for dim, taken in wanted.items() if not isinstance(taken, int)}
        sizes = {dim: lengths.get(dim, joint.sizes[dim]) for dim in remaining(joint.dims, wanted)}
        spec = (
            step.spec
            if step.variable is None
            else _without(self._lacked(tuple(sizes)), tuple(sizes), step.spec)
        )
        material = Material(step, sizes, coords, operands, weights, mask, beside, self._shapes)
        return BoundStep(step.name, reduce(spec, material, self._scope.arrays))

    @contextmanager
    def _blaming(self, field: str) -> Iterator[None]:
        """An error names its step, and this field unless it names another."""
        try:
            yield
        except ExprTypeError as error:
            raise self._step.place.at(field).error(str(error)) from None
        except TreefoldError as error:
            if error.place:
                raise
            is_of = error.field == "source" and self._step.spec.of is not None
            raise self._step.place.at("of" if is_of else error.field or field).error(
                error.detail, error.code
            ) from None


def _without(lacked: set[str], own_dims: Dims, spec: StepSpec) -> StepSpec:
    """The fields for a variable that lacks these dimensions."""
    sizes = spec.window.size if spec.window and isinstance(spec.window.size, dict) else {}
    for field, dims in {"axis": as_list(spec.axis), "scan": as_list(spec.scan), "window.size": sizes}.items():
        for dim in (dim for dim in dims if not is_number(dim)):
            axis_of(
                [*own_dims, *sorted(lacked)], dim, field
            )  # A misspelt one must not pass for a lacked one.
        if dims and lacked.issuperset(dims):
            raise invalid(f"It has none of the dimensions in {field!r}: {', '.join(dims)}.", field)

    def own(entries: Any) -> Any:
        return (
            {dim: each for dim, each in entries.items() if dim not in lacked}
            if isinstance(entries, dict)
            else entries
        )

    axis = None if spec.axis is None else [dim for dim in as_list(spec.axis) if dim not in lacked]
    window = spec.window and WindowSpec.model_construct(**{name: own(each) for name, each in spec.window})
    return spec.model_copy(update={"axis": axis, "window": window})


def _without_an_op(operands: list[Value], mask: Value | None) -> Value:
    if len(operands) > 1:
        raise invalid("A list in 'of' is the operands of an op. Add the 'op'.", "op")
    (value,) = operands
    if mask is None:
        return value
    node = elementwise.masked(value.node, mask.node)
    is_labels = value.is_labels and mask.is_labels
    return replace(value, node=node, is_labels=is_labels, strays=strays_of([value, mask]), periods=None)


@contextmanager
def _unless_a_file(text: str) -> Iterator[None]:
    """Text that fails as an expression may have been meant as a path."""
    try:
        yield
    except TreefoldError as error:
        if FILE_NAME.fullmatch(text):
            error.add_hint(
                f"With 'of' or 'steps' text is an expression, and a file is written {{'uri': {brief(text)}}}."
            )
        raise


@contextmanager
def _unless_an_expression(source: SourceField, field: str, names: StepScope) -> Iterator[None]:
    """And the reverse."""
    try:
        yield
    except TreefoldError as error:
        if isinstance(source, StoredSource) and isinstance(source.uri, str) and source.variable is None:
            with suppress(TreefoldError):
                syntax = Syntax(source.uri, Place())
                is_no_path = any(isinstance(each, _IN_NO_PATH) for each in ast.walk(syntax.root))
                if is_no_path or all(map(names.find, syntax.names())):
                    hint = f"An expression is written {{'of': {brief(source.uri)}}} in {field!r}."
                    error.add_hint(hint, "invalid_request" if is_no_path else None)
        raise
