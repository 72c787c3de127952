"""From a step's fields to its reductions. Plain jobs and the steps of analyses both come this way."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treefold_engine.dtypes import F64, DType, has_nan
from treefold_engine.errors import invalid, too_large
from treefold_engine.expr.functions import FALSE, where
from treefold_engine.inputs import ArrayInfo, Dimensions
from treefold_engine.job.model import OF_AN_OP, OpSpec, Reducing, as_list, by_field
from treefold_engine.logical import elementwise
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.maps import Scalar, mapped, scalar
from treefold_engine.logical.nodes import Dims, Node, iota, joint_sizes
from treefold_engine.logical.reductions import Key, Ranks, Reduce, Reduction, Result, Scan, Window
from treefold_engine.logical.takes import position_key, take
from treefold_engine.ops.histograms import bin_of, edges_of
from treefold_engine.ops.registry import Op, check_op, op_of
from treefold_engine.outputs import Bins, Collapsed, Groups, Kept, Origin, Quantiles
from treefold_engine.reducers.tracing import Program
from treefold_engine.windows import AxisWindow, resolve_window, tap_weights, unit_window, unwrapped


class Grouped(NamedTuple):
    name: str
    """Of the dimension that it makes."""
    key: Key
    dims: Dims
    """Those that its labels lie along."""


@dataclass(frozen=True)
class Subject:
    """What a step reduces, selected and lined up."""

    step: str
    dimensions: Dimensions
    """The elements' dimensions as the job names and numbers them."""
    elements: Elements
    groups: tuple[Grouped, ...] = ()
    labels: Callable[[str | None, OpSpec, str], Node] | None = None
    """A dimension's labels, or else the last operand, as the op at a field takes them."""


@dataclass(frozen=True)
class Product:
    """An array with what a result says of it."""

    name: str
    node: Node
    op: str
    origins: tuple[Origin, ...]
    unit_power: int | None
    field: str = "op"
    fill: int | bool | None = None
    """What a whole number holds where it has no value, if it is not to be marked as missing."""
    names: Dims | None = None
    """What the result calls its dimensions, if not as they are."""

    @property
    def dims(self) -> Dims:
        return self.names or tuple(map(shown, self.node.dims))


class _Axis(NamedTuple):
    dim: str
    cells: int | None
    origin: Origin


def shown(dim: str) -> str:
    """Axes that have one name are told apart by a suffix."""
    return dim.partition("\0")[0]


def distinct(names: Sequence[str]) -> Dims:
    return tuple(f"{name}\0{axis}" if names.count(name) > 1 else name for axis, name in enumerate(names))


def plain_skipna(spec: Reducing, operands: Sequence[ArrayInfo]) -> bool:
    """Without expressions, the sources' formats decide unless the job does."""
    if spec.skipna is None:
        return any(info.skipna for info in operands)
    for info in operands:
        if not spec.skipna and info.declares_missing and not has_nan(info.dtype):
            raise invalid(
                f"The source declares missing values, and {info.dtype} has no NaN to stand for them. "
                "Leave 'skipna' on, or set 'decode': false on the source to reduce the stored values.",
                "skipna",
            )
    return spec.skipna


def lower(spec: Reducing, subject: Subject) -> list[Product]:
    """In the order of the ops."""
    ops = by_field("op", spec.ops)
    _check(spec, subject, ops)
    kinds: dict[object, dict[str, OpSpec]] = {}
    for field, op in ops.items():
        kinds.setdefault(_kind(op, field), {})[field] = op
    made = [product for alike in kinds.values() for product in _Lowering(spec, subject, alike).products()]
    if spec.min_count and not spec.marks_missing and not any(has_nan(p.node.dtype) for p in made):
        raise invalid(
            "No output can honour 'min_count', because none is a float that could be NaN. "
            "Leave it out and add the op 'count', or give a sum or product 'dtype': 'float64'.",
            "min_count",
        )
    places = {field: place for place, field in enumerate(ops)}
    made.sort(key=lambda product: places[product.field])
    return _with_own_axes_named(made, {p.name for p in made} if spec.ops_name_outputs else {subject.step})


def _kind(spec: OpSpec, field: str) -> object:
    """Ops of one kind share a reduction."""
    op = op_of(spec, field)
    if op is None:
        return bool(spec.ordered) and "ordered"
    if op.binned:
        return field
    if op.rank:
        return "ranks", op.tallied
    return (op.labels, spec.per) if op.labels else op.ordered and "ordered"


def _check(spec: Reducing, subject: Subject, ops: dict[str, OpSpec]) -> None:
    weights = subject.elements.weights
    is_weighted = weights is not None or bool(spec.window and spec.window.weights)
    for field, op in ops.items():
        check_op(op, tuple(node.dtype for node in subject.elements.operands), is_weighted, field)
    if weights is not None and weights.dtype.kind in "cmMU":
        raise invalid(f"Weights are real numbers, not {weights.dtype}.", "weights")
    for field in spec.given("axis", "groupby", "weights", "scan") if spec.window else ():
        raise invalid(f"A job has 'window' or {field!r}, not both. Make them two 'steps'.", field)
    for field in spec.given("axis", "keepdims") if spec.scan is not None else ():
        raise invalid(f"A scan keeps its input's shape, so it cannot honour {field!r}.", field)
    for (field, op), way in itertools.product(ops.items(), spec.given(*OF_AN_OP)):
        found = op_of(op, field)
        if found and way in found.refuses:
            raise invalid(f"The op {found.name!r} cannot honour {way!r}: {found.refuses[way]}.", field)


class _Lowering:
    """Of ops that share a reduction."""

    def __init__(self, spec: Reducing, subject: Subject, ops: dict[str, OpSpec]) -> None:
        self._spec, self._subject, self._ops = spec, subject, ops
        self._field, self._first = next(iter(ops.items()))
        self._op: Op | None = op_of(self._first, self._field)
        self._dims = subject.elements.dims
        self._keys = tuple(group.key for group in subject.groups)

    def products(self) -> Iterator[Product]:
        spec = self._spec
        reduction, axes = (
            self._window() if spec.window else self._reduce() if spec.scan is None else self._scan()
        )

        def result(name: str, dtype: DType, may_lack: bool, q: tuple[float, ...] | None = None) -> Result:
            own = [] if q is None else [(f"\0quantile{q}", len(q), None)]
            sides = own + [(a.dim, reduction.cells[a.cells or 0], a.cells) for a in axes]
            dims, shape, cells = zip(*sides, strict=True) if sides else ((), (), ())
            return Result(dims, shape, dtype, reduction, name, cells, may_lack=may_lack)

        origins = tuple(axis.origin for axis in axes)
        if isinstance(reduction.method, Ranks):
            for field, op in zip(self._ops, reduction.method.ops, strict=True):
                node = result(op.name, op.dtype, not has_nan(op.dtype), op.axis)
                own = () if op.axis is None else (Quantiles(op.axis),)
                yield Product(op.name, node, op.op, (*own, *origins), 1, field)
            return
        for each in reduction.reducer.outputs:
            node = result(each.name, each.value.dtype, each.missing is not None)
            yield Product(each.name, node, each.op, origins, each.unit_power, each.field, each.fill)

    def _reduce(self) -> tuple[Reduction, list[_Axis]]:
        subject, axes = self._subject, self._reduced_axes()
        elements, keys = self._elements(axes), self._keys
        bins = []
        if self._op and self._op.binned:
            key, axis_of_bins = self._bins(elements, len(keys))
            keys += (key,)
            bins.append(axis_of_bins)
        layout = []
        for axis, dim in enumerate(self._dims):
            starting = (k for k, g in enumerate(subject.groups) if dim == min(g.dims, key=self._dims.index))
            layout += [_Axis(subject.groups[number].name, number, Groups(number)) for number in starting]
            is_grouped = any(dim in group.dims for group in subject.groups)
            if axis not in axes or (self._spec.keepdims and not is_grouped):
                layout.append(_Axis(dim, len(keys) + axis, Collapsed(axis) if axis in axes else Kept(axis)))
        names = [shown(axis.dim) for axis in layout]
        for group in subject.groups:
            if names.count(group.name) > 1:
                raise invalid(
                    f"The groups and another dimension are both named {group.name!r}. Rename them with 'as'.",
                    "groupby",
                )
        sizes = dict(zip(self._dims, elements.shape, strict=True)) | joint_sizes(key.node for key in keys)
        elements = replace(elements, dims=tuple(sizes), shape=tuple(sizes.values()))
        repeats = tuple(range(len(self._dims), len(sizes)))
        method = self._method(elements, math.prod(elements.shape[axis] for axis in (*axes, *repeats)))
        self._check_beside(elements, axes)
        return Reduce(subject.step, elements, method, keys, (*axes, *repeats), repeats), layout + bins

    def _bins(self, elements: Elements, cells: int) -> tuple[Key, _Axis]:
        edges = edges_of(self._first, self._field)
        x = scalar(elements.operands[0])
        overflow = FALSE if x.overflow is FALSE else x.overflow & ~x.missing
        bins = Scalar(where(x.missing, -1, bin_of(x.value, edges)), FALSE, overflow)
        key = Key(mapped(elements.operands[:1], bins), len(edges) - 1)
        return key, _Axis(f"\0bin{edges}", cells, Bins(edges))

    def _reduced_axes(self) -> tuple[int, ...]:
        groups, dims = self._subject.groups, self._dims
        if self._spec.axis is None:
            spanned = {dim for group in groups for dim in group.dims} if groups else set(dims)
            return tuple(axis for axis, dim in enumerate(dims) if dim in spanned)
        axes = self._subject.dimensions.in_selection(as_list(self._spec.axis), "axis")
        for group in groups:
            if not any(dims[axis] in group.dims for axis in axes):
                name = shown(group.dims[0])
                raise invalid(
                    f"The grouped dimension {name!r} must be among the reduced ones. Add it to 'axis'.",
                    "axis",
                )
        return tuple(sorted(axes))

    def _check_beside(self, elements: Elements, axes: Sequence[int]) -> None:
        for other in elements.operands[1:] if self._op and self._op.broadcasts else ():
            for dim in (self._dims[axis] for axis in axes if self._dims[axis] in other.dims):
                raise invalid(
                    f"The second operand of {self._first.name!r} lies along the reduced {shown(dim)!r}. "
                    "Give one value for all the members, and reduce over the members alone.",
                    "axis",
                )

    def _window(self) -> tuple[Reduction, list[_Axis]]:
        spec, subject = self._spec.window, self._subject
        assert spec is not None
        windows = resolve_window(spec, subject.dimensions, subject.elements.shape, self._spec.marks_missing)
        layout = [_Axis(dim, axis, windows[axis].origin) for axis, dim in enumerate(self._dims)]
        taps = tap_weights(spec, subject.dimensions, windows)
        elements = self._elements([axis for axis, window in enumerate(windows) if window.full_size > 1])
        is_measured = self._op and self._op.labels == "measured" and len(subject.elements.operands) == 1
        if is_measured and any(window.wraps for window in windows):
            raise invalid(
                f"The labels jump where a window wraps, so {self._first.name!r} has no line.", "window"
            )
        elements, windows = _unwrapped(elements, windows)
        if self._op and self._op.binned:
            key, bins = self._bins(elements, len(layout))
            elements = _in_each_group(elements, key, bins.dim)
            windows += (unit_window(len(layout), key.groups),)
            taps = None if taps is None else taps[..., None]
            layout.append(bins)
        method = self._method(elements, math.prod(window.size for window in windows), taps is not None)
        method = replace(method, windowed=True) if isinstance(method, Program) else method
        return Window(subject.step, elements, method, (), windows, taps), layout

    def _scan(self) -> tuple[Reduction, list[_Axis]]:
        (axis,) = self._subject.dimensions.in_selection(as_list(self._spec.scan), "scan")
        elements = self._elements([axis])
        if any(set(key.node.dims) - set(self._dims) for key in self._keys):
            raise invalid("A scan gives each element one value, so its groups have no 'window'.", "groupby")
        method = self._method(elements, elements.shape[axis])
        layout = [_Axis(dim, each, Kept(each)) for each, dim in enumerate(self._dims)]
        return Scan(self._subject.step, elements, method, self._keys, axis), layout

    def _elements(self, axes: Sequence[int]) -> Elements:
        """With the reduced dimension's labels as a further operand, for ops that take them."""
        op, elements, labels = self._op, self._subject.elements, self._subject.labels
        if op is None or not op.labels:
            return elements
        is_given = len(elements.operands) > 1
        if labels is None or (not is_given and len(axes) != 1):
            raise invalid(
                f"The op {op.name!r} goes along one dimension, not {len(axes)}. Name one in 'axis'.",
                "axis",
            )
        along = labels(None if is_given else self._dims[axes[0]], self._first, self._field)
        return replace(elements, operands=(elements.operands[0], along))

    def _method(self, elements: Elements, count: int, has_taps: bool = False) -> Program | Ranks:
        dtypes = tuple(node.dtype for node in elements.operands)
        weights = elements.weights.dtype if elements.weights else F64 if has_taps else None
        if self._op and self._op.rank:
            found = ((op_of(op, field), op, field) for field, op in self._ops.items())
            ops = (
                it.rank(op, dtypes, weights is not None, field) for it, op, field in found if it and it.rank
            )
            return Ranks(tuple(ops), self._spec.min_count, self._op.tallied)
        return Program(
            tuple(self._ops.values()),
            tuple(self._ops),
            dtypes,
            weights,
            elements.skipna,
            self._spec.min_count,
            _count_bits(count),
            marks_missing=self._spec.marks_missing,
        )


def _unwrapped(elements: Elements, windows: Sequence[AxisWindow]) -> tuple[Elements, tuple[AxisWindow, ...]]:
    """A window that wraps is a plain one over elements that are repeated at both ends."""
    plain, wanted = [], {}
    for dim, window in zip(elements.dims, windows, strict=True):
        plain.append(unwrapped(window))
        if window.wraps:
            wanted[dim] = position_key((dim,), (np.arange(plain[-1].length) - window.low) % window.length)
    operands = tuple(take(node, wanted) for node in elements.operands)
    mask = take(elements.mask, wanted) if elements.mask else None
    shape = tuple(window.length for window in plain)
    return replace(elements, shape=shape, operands=operands, mask=mask), tuple(plain)


def _in_each_group(elements: Elements, key: Key, dim: str) -> Elements:
    """The elements again for each group along a last dimension, masked unless they are in it."""
    is_member = elementwise.call(operator.eq, key.node, iota(dim, key.groups))
    mask = is_member if elements.mask is None else elementwise.masked(is_member, elements.mask)
    return replace(elements, dims=(*elements.dims, dim), shape=(*elements.shape, key.groups), mask=mask)


def _with_own_axes_named(products: list[Product], outputs: set[str]) -> list[Product]:
    """Each list of q, or of edges, has a dimension: `quantile` or `bin`, unless that name is taken."""
    taken = outputs | {dim for product in products for dim in product.node.dims}
    names: dict[str, str] = {}
    for dim in dict.fromkeys(dim for product in products for dim in product.node.dims if not shown(dim)):
        first, stem = (("bin",), "bin") if dim.startswith("\0bin") else (("quantile", "q"), "q")
        choices = itertools.chain(first, (f"{stem}{number}" for number in itertools.count(2)))
        names[dim] = next(name for name in choices if name not in taken)
        taken.add(names[dim])
    renamed = (replace(p.node, dims=tuple(names.get(dim, dim) for dim in p.node.dims)) for p in products)
    return [replace(product, node=node) for product, node in zip(products, renamed, strict=True)]


def _count_bits(elements: int) -> int:
    """Few distinct values, so that jobs share kernels."""
    for bits in (31, 40, 52):
        if elements < 2**bits:
            return bits
    raise too_large(f"One output would reduce {elements:,} elements; the limit is 2**52. Select less.")
