"""A job without expressions: its ops on whole sources of one shape, which other arrays are fitted to."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import select
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog
from treefold_engine.binding.expressions import evaluate
from treefold_engine.binding.frame import Frame
from treefold_engine.binding.grouping import check_key
from treefold_engine.binding.selection import coordinate_axes, select_from
from treefold_engine.binding.steps import Made, Material, reduce
from treefold_engine.binding.values import Coord, Value, cut, projection_of, remaining
from treefold_engine.binding.weights import COSLAT, cosine_weights
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.expr.syntax import Syntax
from treefold_engine.inputs import Dimensions
from treefold_engine.job import JobRequest
from treefold_engine.job.model import as_list, by_field
from treefold_engine.job.sources import SourceField, source_spec
from treefold_engine.job.specs import CosLat, GroupSpec
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.logical.products import distinct
from treefold_engine.logical.step_input import plain_skipna
from treefold_engine.ops.registry import op_of

_IN_NO_PATH = ast.Compare | ast.Call | ast.BoolOp | ast.UnaryOp | ast.IfExp


def bind_plain(
    job: JobRequest, operands: Sequence[LabelledArray], step: str, catalog: Catalog, arrays: Arrays
) -> list[Made]:
    ops = filter(None, (op_of(spec, field) for field, spec in by_field("op", job.ops).items()))
    whole = operands[:1] if any(op.broadcasts for op in ops) else operands
    fitting = _Fitting(Frame(whole), job, catalog, arrays)
    values = [fitting.value(array, array.source, range(len(array.shape)), "source") for array in whole]
    values += [fitting.fitted(operands[at], f"source[{at}]") for at in range(len(whole), len(operands))]
    weights = None
    if isinstance(job.weights, CosLat):
        weights = cosine_weights(job.weights.coslat, fitting.named(job.weights.coslat, COSLAT))
    elif job.weights is not None:
        weights = fitting.given(job.weights, "weights")
    mask = None if job.where is None else fitting.given(job.where, "where")
    keys = {field: fitting.key(spec, field) for field, spec in job.keys.items()}
    coords = fitting.coords() | projection_of(operands[0])
    selection = fitting.selection
    material = Material(step, selection.dimensions, selection.sizes, coords, values, weights, mask, keys)
    skipna = plain_skipna(job, [array.source.info for array in operands])
    return reduce(job, material, arrays, skipna)


class _Fitting:
    """It is the scope of a key's expression too."""

    def __init__(self, frame: Frame, job: JobRequest, catalog: Catalog, arrays: Arrays) -> None:
        self._frame, self._catalog, self._arrays = frame, catalog, arrays
        self._dims = distinct(frame.dims)
        self.selection = select_from(frame, job)

    def value(self, array: LabelledArray, source: Source, axes: Sequence[int | None], field: str) -> Value:
        """`source` has the frame's axes, and `axes` are those that the array has."""
        shape = self._frame.shape
        own = [axis in axes and length == shape[axis] for axis, length in enumerate(source.info.shape)]
        source = select(
            source, tuple(range(length) if has else 0 for length, has in zip(shape, own, strict=True))
        )
        dims = tuple(dim for dim, has in zip(self._dims, own, strict=True) if has)
        wanted = self.selection.wanted
        node = self._arrays.read(cut(source, dims, wanted), remaining(dims, wanted), array.name or field)
        periods = self.fitted(array.periods, field, axes) if array.periods else None
        return Value(node, {}, array.attrs, array.name, origin=array, periods=periods)

    def fitted(self, array: LabelledArray, field: str, axes: Sequence[int | None] | None = None) -> Value:
        axes = self._frame.axes_of(array, field) if axes is None else axes
        return self.value(array, self._frame.align(array, field, axes), axes, field)

    def named(self, name: str, field: str) -> Value:
        return self.fitted(self._frame.variable(name, field), field)

    def given(self, source: SourceField, field: str) -> Value:
        try:
            array = self._catalog.array(source_spec(source), field)
        except TreefoldError as error:
            raise _with_a_hint(error, source, field, self._frame) from error
        return self.fitted(array, field)

    def key(self, spec: GroupSpec, field: str) -> Value:
        check_key(spec, field)
        if spec.labels is not None:
            array = self._catalog.array(source_spec(spec.labels), f"{field}.labels", as_labels=True)
            return self.fitted(array, field, axes_of_labels(array, spec, self._frame, field))
        assert spec.by is not None
        found = self._frame.find(spec.by)
        if found is not None:
            return self.fitted(found, field, axes_of_labels(found, spec, self._frame, field))
        try:
            syntax = Syntax(spec.by, field)
        except TreefoldError:
            name, dot, part = spec.by.rpartition(".")
            self._frame.variable(name if dot else spec.by, field)
            syntax = Syntax(f"`{name}`.{part}", field)
        return evaluate(syntax, self, self._arrays)

    def find(self, name: str) -> Value | None:
        found = self._frame.find(name)
        return self.fitted(found, "groupby") if found else None

    def unknown(self, name: str) -> str:
        return self._frame.unknown(name)

    def coords(self) -> dict[str, Coord]:
        coords = {}
        for name in self._frame.coordinate_names:
            try:
                array = self._frame.variable(name, "source")
            except TreefoldError as error:  # The numbers are still worth having.
                self._arrays.warnings.append(f"The result lacks the coordinate {brief(name)}. {error}")
                continue
            if (axes := coordinate_axes(self._frame, array)) is not None:
                dims = tuple(self._dims[axis] for axis in axes)
                coords[name] = Coord.of(name, dims, array).selected(self.selection.wanted)
        return coords


def _with_a_hint(error: TreefoldError, source: SourceField, field: str, frame: Frame) -> TreefoldError:
    """The error with a hint, if the text names no file and reads as an expression."""
    if not isinstance(source, str):
        return error
    try:
        syntax = Syntax(source, field)
        names_variables = all(map(frame.find, syntax.names()))
    except TreefoldError:
        return error
    example = f"{{'of': 'tas', {field!r}: {source!r}}}"
    hint = f"Give the job 'of', as in {example}: only then is {field!r} an expression."
    if any(isinstance(each, _IN_NO_PATH) for each in ast.walk(syntax.root)):
        return invalid(f"{brief(source)} is no file, and reads as an expression. {hint}", field)
    return TreefoldError(error.code, f"{error.detail} {hint}", field) if names_variables else error


def axes_of_labels(array: LabelledArray, spec: GroupSpec, frame: Frame, key_field: str) -> list[int | None]:
    field = f"{key_field}.axis"
    if spec.axis is None:
        if len(array.shape) < len(frame.shape) and not frame.matches_by_name(array):
            raise invalid(
                f"Labels of shape {array.shape} have no dimension names to place them in the source {frame}. "
                "Give the 'axis' that they lie along.",
                field,
            )
        return frame.axes_of(array, key_field)
    axes = Dimensions(frame.dims).in_selection(as_list(spec.axis), field)
    dims = [frame.dims[axis] for axis in axes]
    if frame.is_named and array.is_named and set(array.dims or ()) & set(frame.dims):
        by_name = frame.axes_of(array, key_field) if set(array.dims or ()) >= set(dims) else []
        long = {axis for axis, length in zip(by_name, array.shape, strict=False) if length != 1}
        if not by_name or not long <= set(axes):
            raise invalid(f"The labels lie along {array.dims}, not {tuple(dims)}. Leave 'axis' out.", field)
        return by_name
    if array.shape != (expected := tuple(frame.shape[axis] for axis in axes)):
        raise invalid(
            f"The labels have shape {array.shape}, but the source has {expected} along {tuple(dims)}. "
            "Give a label for each position, before any selection.",
            f"{key_field}.labels",
        )
    return list(axes)
