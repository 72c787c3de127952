"""A graph's reductions, as steps to lower."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import I32, I64, Array, has_nan, parse_dtype
from treefold_engine.errors import invalid
from treefold_engine.graphs.axes import (
    Axis,
    Positional,
    along,
    broadcast_shape,
    claimed,
    is_whole,
    shared_axes,
    sizes_of,
    storage_order,
    unused,
)
from treefold_engine.graphs.functions import converted
from treefold_engine.job.graph import ReduceNode, check_shape
from treefold_engine.job.model import StepSpec
from treefold_engine.job.specs import OpSpec, WindowSpec
from treefold_engine.labels.classes import too_many_groups
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.lowering import lower
from treefold_engine.logical.maps import spread
from treefold_engine.logical.nodes import Node, applied, joint_sizes
from treefold_engine.logical.products import Product
from treefold_engine.logical.reductions import Key
from treefold_engine.logical.sparse import Pairing
from treefold_engine.logical.step_input import Grouped, StepInput, check_step
from treefold_engine.ops.registry import op_of
from treefold_engine.outputs import Bins, Quantiles

Paired: TypeAlias = tuple[Grouped, Mapping[str, Pairing]]

_IN_ANY_ORDER = (
    *("sum", "prod", "mean", "var", "std", "min", "max", "count", "all", "any", "median", "quantile"),
    *("cov", "corr", "slope", "intercept", "skew", "kurtosis", "norm", "logsumexp", "mode", "histogram"),
)
"""The other ops count positions in C order over the reduced axes, so those keep the graph's order."""


def reduced(
    spec: ReduceNode,
    arrays: Sequence[Positional],
    settled: Callable[[Node], Node],
    most_groups: int,
    pair: Callable[[StepSpec, Elements, Sequence[Axis]], Paired] | None = None,
) -> Positional:
    """`arrays` are all the graph's so far. `pair` gives the groups of a sparse one."""
    used = [arrays[number] for number in spec.used]
    shape = broadcast_shape([array.shape for array in used])
    _check(spec, shape, [arrays[key.node] for key in spec.groups], most_groups)
    stays = spec.scan or spec.windows is not None
    are_single = stays or spec.groups or pair or spec.time_steps is not None
    axes = shared_axes(used, shape, spec.axes if are_single else ())
    nodes = {number: along(arrays[number], axes) for number in spec.used}
    over = sizes_of(axes[axis] for axis in spec.axes)
    elements = _elements(spec, nodes, sizes_of(axes), over)
    groups = _groups(spec, nodes, elements, over, settled)
    step = _step(spec, elements, [dim for dim in over if dim in elements.dims])
    check_step(step, elements)
    op = op_of(spec.op, "op")
    if op and op.labels and len(spec.args) < 2:
        raise invalid(f"A graph has no labels, so {op.name!r} takes them as a second argument.")
    if spec.time_steps is not None and not (
        op and op.follows_time and is_whole(nodes[spec.time_steps].dtype)
    ):
        raise invalid("'time_steps' are whole numbers, for an op that follows time.")
    second = {} if spec.time_steps is None else {"op": nodes[spec.time_steps]}
    given = StepInput(spec.op.name, elements, groups, second)
    if pair:
        grouped, pairings = pair(step, elements, axes)
        given = replace(given, groups=(grouped,), pairings=pairings)
    product, *others = lower(step, given)
    if others:
        raise invalid(f"The op {spec.op.name!r} has {len(others) + 1} outputs here, and a node has one.")
    dtype = parse_dtype(spec.dtype)
    is_wide = product.node.dtype == I64 and is_whole(dtype)
    made = Positional(
        product.node if is_wide else converted(product.node, dtype),
        _result_axes(spec, product, axes, given.groups),
        dtype,
    )
    check_shape(made.shape)
    return made


def _check(spec: ReduceNode, shape: tuple[int, ...], keys: Sequence[Positional], most_groups: int) -> None:
    check_shape(shape)
    if len(set(spec.axes)) < len(spec.axes) or max(spec.axes, default=-1) >= len(shape):
        raise invalid(f"The axes {spec.axes} are not distinct ones of the shape {shape}.")
    if spec.windows is not None and (len(spec.windows) != len(spec.axes) or spec.groups or spec.scan):
        raise invalid("There is a window for each of the axes, and neither groups nor a scan beside them.")
    if (spec.scan and len(spec.axes) != 1) or (spec.groups and not spec.axes):
        raise invalid("A scan goes along one axis, and groups along one or more.")
    for key, array in zip(spec.groups, keys, strict=True):
        if not is_whole(array.dtype):
            raise invalid(f"Groups are numbered by whole numbers, not {array.dtype}.")
        if key.count > most_groups:
            raise too_many_groups(f"{key.count:,}", most_groups)


def _elements(
    spec: ReduceNode, nodes: Mapping[int, Node], sizes: Mapping[str, int], over: Mapping[str, int]
) -> Elements:
    operands = [nodes[number] for number in spec.args]
    weights = None if spec.weights is None else nodes[spec.weights]
    values = [*operands, *filter(None, [weights])]
    in_values, in_any = joint_sizes(values), joint_sizes(nodes.values())
    # A reduced dimension that only a key has brings each element to several groups, and is not walked.
    repeats = set() if spec.scan else over.keys() & in_any.keys() - in_values.keys()
    if spec.time_steps is not None or repeats == over.keys():
        repeats = set()
    frame = {dim: n for dim, n in sizes.items() if (dim in in_any or dim in over) and dim not in repeats}
    if len(over) < 2 or (spec.op.name in _IN_ANY_ORDER and op_of(spec.op, "op")):
        frame = storage_order(values, frame)
    # Whole numbers have no NaN to spread, and NumPy would not have met those that the file marks.
    skipna = spec.skipna or not any(has_nan(node.dtype) for node in values)
    if not frame.keys() <= operands[0].sizes.keys():
        operands[0] = spread(operands[0], frame)
    return Elements(tuple(frame), tuple(frame.values()), tuple(operands), weights, None, skipna)


def _groups(
    spec: ReduceNode,
    nodes: Mapping[int, Node],
    elements: Elements,
    over: Mapping[str, int],
    settled: Callable[[Node], Node],
) -> tuple[Grouped, ...]:
    """One key's groups take the name of the dimension that they replace, as resampling does."""
    groups = []
    walked = [dim for dim in elements.dims if dim in over]
    taken = {*elements.dims, *over}
    for key in spec.groups:
        codes = nodes[key.node]
        dims = tuple(dim for dim in walked if dim in codes.dims) or (walked[0],)
        codes = spread(codes, codes.sizes | {dim: over[dim] for dim in dims})
        taken.add(name := dims[0] if len(spec.groups) == 1 else unused(taken))
        groups.append(
            Grouped(name, Key(settled(applied(codes, _Among(key.count), I32, -1)), key.count), dims)
        )
    return tuple(groups)


@dataclass(frozen=True)
class _Among:
    count: int

    def __call__(self, codes: Array) -> Array:
        return np.where((codes >= 0) & (codes < self.count), codes.astype(I64), -1)


def _step(spec: ReduceNode, elements: Elements, over: list[str]) -> StepSpec:
    op = op_of(spec.op, "op")
    is_total = op is not None and op.identity is not None
    fields: dict[str, Any] = {"op": spec.op, "min_count": spec.min_count or (0 if is_total else None)}
    axes = [elements.dims.index(dim) for dim in over]
    if spec.windows is None:
        return StepSpec.model_construct(**fields, **({"scan": axes[0]} if spec.scan else {"axis": axes}))
    windows = dict(zip(over, spec.windows, strict=True))
    window = WindowSpec(
        size={dim: each.size for dim, each in windows.items()},
        stride={dim: each.stride for dim, each in windows.items()},
        padding={dim: "wrap" if each.wrap else [each.before, each.after] for dim, each in windows.items()},
        weights={dim: each.weights for dim, each in windows.items() if each.weights} or None,
    )
    return StepSpec.model_construct(**fields, window=window)


def _result_axes(
    spec: ReduceNode, product: Product, axes: Sequence[Axis], groups: Sequence[Grouped]
) -> tuple[Axis, ...]:
    node = product.node
    if not node.size:
        raise invalid("The windows are longer than the array.")

    def own(origin: type) -> list[Axis]:
        sides = zip(node.dims, node.shape, product.origins, strict=True)
        return [{dim: length} for dim, length, each in sides if isinstance(each, origin)]

    made = [] if spec.scan else [{group.name: group.key.groups} for group in groups]
    taken = {*node.dims, *sizes_of(axes)}
    new = sizes_of([*own(Quantiles), *made, *own(Bins)])
    kept: list[Axis] = []
    for number, axis in enumerate(axes):
        if number not in spec.axes:
            # A dimension that it is only broadcast along may have the name of one that the op made.
            kept.append(claimed(axis, taken) if axis.keys() & new.keys() else axis)
        elif spec.scan or spec.windows is not None:
            kept.append({dim: node.sizes[dim] for dim in axis})
    return (*own(Quantiles), *made, *kept, *own(Bins))


def stored(node: Node) -> Node:
    """The same values as a reduction's result, which ends an expression that has grown long."""
    elements = Elements(node.dims, node.shape, (node,), skipna=not has_nan(node.dtype))
    spec = StepSpec.model_construct(op=OpSpec(name="first"), axis=[])
    return lower(spec, StepInput("values", elements))[0].node
