"""From a step's fields to its reductions."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treefold_engine.dimensions import MadeDim
from treefold_engine.dtypes import F64, DType, has_nan
from treefold_engine.errors import invalid, too_large
from treefold_engine.expr.functions import FALSE, where
from treefold_engine.job.model import Reducing, by_field
from treefold_engine.job.specs import OpSpec
from treefold_engine.logical import elementwise
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.maps import Scalar, mapped, scalar
from treefold_engine.logical.nodes import iota, joint_sizes
from treefold_engine.logical.products import Product, with_own_axes_named
from treefold_engine.logical.reductions import Key, Ranks, Reduce, Reduction, Result, Scan, Window
from treefold_engine.logical.sparse import Sparse
from treefold_engine.logical.step_input import StepInput
from treefold_engine.logical.takes import position_key, take
from treefold_engine.logical.totals import emptiness_of, with_status
from treefold_engine.ops.histograms import bin_of, edges_of
from treefold_engine.ops.registry import Op, op_of
from treefold_engine.outputs import Bins, Collapsed, Groups, Kept, Origin, Quantiles
from treefold_engine.reducers.tracing import Emptiness, Program
from treefold_engine.windows import AxisWindow, tap_weights, unit_window, unwrapped


class _Axis(NamedTuple):
    dim: str
    cells: int | None
    origin: Origin


def lower(spec: Reducing, given: StepInput) -> list[Product]:
    """What a step that has passed `check_step` makes, in the order of its ops."""
    ops = by_field("op", spec.ops)
    emptiness = _emptiness(spec, given)
    kinds: dict[object, dict[str, OpSpec]] = {}
    for field, op in ops.items():
        kinds.setdefault((_kind(op, field, emptiness), given.pairings.get(field)), {})[field] = op
    made = [each for alike in kinds.values() for each in _Lowering(spec, given, alike, emptiness).products()]
    places = {field: place for place, field in enumerate(ops)}
    made.sort(key=lambda product: places[product.field])
    return with_own_axes_named(made, {p.name for p in made} if given.is_named_by_ops else {given.step})


def _may_be_empty(spec: Reducing, given: StepInput) -> bool:
    """Whether an output may have no element at all."""
    return bool(given.groups) or any(window.may_be_empty for window in given.windows(spec))


def _emptiness(spec: Reducing, given: StepInput) -> Emptiness:
    if spec.min_count is not None:
        return "identity"
    # A shape off the grid is like a period without data.
    by_period = bool(given.pairings) or (spec.scan is None and any(group.is_period for group in given.groups))
    return emptiness_of(given.elements, _may_be_empty(spec, given), by_period)


def _kind(spec: OpSpec, field: str, emptiness: Emptiness) -> object:
    """Ops of one kind share a reduction."""
    op = op_of(spec, field)
    if op is None:
        return "ordered" if spec.ordered else "plain"
    if op.binned:
        return field
    if op.rank:
        return "ranks", op.tallied
    if op.labels:
        return op.labels, spec.per
    if op.follows_time or (op.identity is not None and "status" in emptiness):
        return op.name
    return "ordered" if op.ordered else "plain"


class _Lowering:
    """Makes one reduction, for the ops that share it."""

    def __init__(
        self, spec: Reducing, given: StepInput, ops: dict[str, OpSpec], emptiness: Emptiness
    ) -> None:
        self._spec = spec
        self._given = given
        self._ops = ops
        self._field, self._first = next(iter(ops.items()))
        self._op: Op | None = op_of(self._first, self._field)
        has_total = any(op and op.identity is not None for op in map(op_of, ops.values(), ops))
        self._emptiness: Emptiness = emptiness if has_total else "identity"
        self._dims = given.elements.dims
        self._pairing = given.pairings.get(self._field)
        self._keys = tuple(group.key for group in given.groups)

    def products(self) -> Iterator[Product]:
        if self._spec.window:
            reduction, axes = self._window()
        elif self._spec.scan is not None:
            reduction, axes = self._scan()
        else:
            reduction, axes = self._reduce()

        def result(name: str, dtype: DType, may_lack: bool, q: tuple[float, ...] | None = None) -> Result:
            own = [] if q is None else [(MadeDim("quantile", q), len(q), None)]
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
            yield Product(each.name, node, each.op, origins, each.unit_power, each.field)

    def _reduce(self) -> tuple[Reduction, list[_Axis]]:
        given = self._given
        axes = given.axes(self._spec)
        elements = self._elements()
        keys = self._keys
        bins = []
        if self._op and self._op.binned:
            key, axis_of_bins = self._bins(elements, len(keys))
            keys += (key,)
            bins.append(axis_of_bins)
        layout = []
        for axis, dim in enumerate(self._dims):
            starting = (k for k, g in enumerate(given.groups) if dim == min(g.dims, key=self._dims.index))
            layout += [_Axis(given.groups[number].name, number, Groups(number)) for number in starting]
            is_grouped = any(dim in group.dims for group in given.groups)
            if axis not in axes or (self._spec.keepdims and not is_grouped):
                layout.append(_Axis(dim, len(keys) + axis, Collapsed(axis) if axis in axes else Kept(axis)))
        names = [str(axis.dim) for axis in layout]
        for group in given.groups:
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
        fields = given.step, elements, method, keys, (*axes, *repeats), repeats
        if self._pairing is None:
            return Reduce(*fields), layout + bins
        paired = tuple(map(self._dims.index, self._pairing.dims))
        return Sparse(*fields, pairs=self._pairing.pairs, paired=paired), layout + bins

    def _bins(self, elements: Elements, cells: int) -> tuple[Key, _Axis]:
        edges = edges_of(self._first, self._field)
        x = scalar(elements.operands[0])
        overflow = FALSE if x.overflow is FALSE else x.overflow & ~x.missing
        bins = Scalar(where(x.missing, -1, bin_of(x.value, edges)), FALSE, overflow)
        key = Key(mapped(elements.operands[:1], bins), len(edges) - 1)
        return key, _Axis(MadeDim("bin", edges), cells, Bins(edges))

    def _check_beside(self, elements: Elements, axes: Sequence[int]) -> None:
        for other in elements.operands[1:] if self._op and self._op.broadcasts else ():
            for dim in (self._dims[axis] for axis in axes if self._dims[axis] in other.dims):
                raise invalid(
                    f"The second operand of {self._first.name!r} lies along the reduced {str(dim)!r}. "
                    "Give one value for all the members, and reduce over the members alone.",
                    "axis",
                )

    def _window(self) -> tuple[Reduction, list[_Axis]]:
        spec, given = self._spec.window, self._given
        assert spec is not None
        windows = given.windows(self._spec)
        layout = [_Axis(dim, axis, windows[axis].origin) for axis, dim in enumerate(self._dims)]
        taps = tap_weights(spec, self._dims, windows)
        elements = self._elements()
        is_measured = self._op and self._op.labels == "measured" and len(given.elements.operands) == 1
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
        return Window(given.step, elements, method, (), windows, taps), layout

    def _scan(self) -> tuple[Reduction, list[_Axis]]:
        (axis,) = self._given.axes(self._spec)
        elements = self._elements()
        if any(set(key.node.dims) - set(self._dims) for key in self._keys):
            raise invalid("A scan gives each element one value, so its groups have no 'window'.", "groupby")
        method = self._method(elements, elements.shape[axis])
        layout = [_Axis(dim, each, Kept(each)) for each, dim in enumerate(self._dims)]
        return Scan(self._given.step, elements, method, self._keys, axis), layout

    def _elements(self) -> Elements:
        """With the further operands that the op takes."""
        op, elements = self._op, self._given.elements
        if self._pairing:
            elements = replace(elements, weights=self._pairing.weights)
        if second := self._given.second_operands.get(self._field):
            elements = replace(elements, operands=(elements.operands[0], second))
        if op and op.identity is not None and "status" in self._emptiness:
            return with_status(elements, op.identity)
        return elements

    def _method(self, elements: Elements, count: int, has_taps: bool = False) -> Program | Ranks:
        dtypes = tuple(node.dtype for node in elements.operands)
        weights = elements.weights.dtype if elements.weights else F64 if has_taps else None
        if self._op and self._op.rank:
            ranks = []
            for field, spec in self._ops.items():
                op = op_of(spec, field)
                if op and op.rank:
                    ranks.append(op.rank(spec, dtypes, weights is not None, field))

            return Ranks(tuple(ranks), self._spec.min_count or 0, self._op.tallied)
        return Program(
            tuple(self._ops.values()),
            tuple(self._ops),
            dtypes,
            weights,
            elements.skipna,
            self._spec.min_count or 0,
            _count_bits(count),
            emptiness=self._emptiness,
            has_elements=bool(count) and elements.keeps_all and not _may_be_empty(self._spec, self._given),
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


def _count_bits(elements: int) -> int:
    """The bits that a count needs, rounded up to one of a few widths so that jobs share kernels."""
    for bits in (31, 40, 52):
        if elements < 2**bits:
            return bits
    raise too_large(f"One output would reduce {elements:,} elements; the limit is 2**52. Select less.")
