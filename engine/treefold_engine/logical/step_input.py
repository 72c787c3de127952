"""What a step reduces, and whether its fields and ops can apply to that."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from treefold_engine.dimensions import axes_of, axis_of
from treefold_engine.errors import invalid
from treefold_engine.job.model import OF_AN_OP, Reducing, as_list, by_field
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.nodes import Dims, Node
from treefold_engine.logical.reductions import Key
from treefold_engine.logical.sparse import Pairing
from treefold_engine.ops.registry import check_op, op_of
from treefold_engine.windows import AxisWindow, resolve_window


class Grouped(NamedTuple):
    name: str
    """Of the dimension that it makes."""
    key: Key
    dims: Dims
    """Those that its labels lie along."""
    is_period: bool = False


@dataclass(frozen=True)
class StepInput:
    """What a step reduces, selected and lined up."""

    step: str
    elements: Elements
    groups: tuple[Grouped, ...] = ()
    second_operands: Mapping[str, Node] = dataclasses.field(default_factory=dict)
    """For the ops that take labels or time steps, by their fields."""
    is_named_by_ops: bool = False
    """Its outputs have the names of their ops, and not the step's."""
    pairings: Mapping[str, Pairing] = dataclasses.field(default_factory=dict)
    """If it is sparse, how each op takes in the cells, by its field."""

    def windows(self, spec: Reducing) -> tuple[AxisWindow, ...]:
        return resolve_window(spec.window, self.elements.dims, self.elements.shape) if spec.window else ()

    def axes(self, spec: Reducing) -> tuple[int, ...]:
        """Those that the ops go along, ascending."""
        dims = self.elements.dims
        if spec.window:
            return tuple(axis for axis, window in enumerate(self.windows(spec)) if window.full_size > 1)
        if spec.scan is not None:
            return (axis_of(dims, spec.scan, "scan"),)
        if spec.axis is None:
            spanned = {dim for group in self.groups for dim in group.dims} if self.groups else set(dims)
            return tuple(axis for axis, dim in enumerate(dims) if dim in spanned)
        axes = axes_of(dims, as_list(spec.axis), "axis")
        for group in self.groups:
            if not any(dims[axis] in group.dims for axis in axes):
                raise invalid(
                    f"The grouped dimension {group.dims[0]!r} must be among the reduced ones. "
                    "Add it to 'axis'.",
                    "axis",
                )
        paired = {dim for pairing in self.pairings.values() for dim in pairing.dims}
        if kept := sorted(paired - {dims[axis] for axis in axes}):
            raise invalid(f"Shapes lie along {kept[0]!r} too, so it is reduced. Add it to 'axis'.", "axis")
        return tuple(sorted(axes))


def check_step(spec: Reducing, elements: Elements) -> None:
    ops, weights = by_field("op", spec.ops), elements.weights
    is_weighted = weights is not None or bool(spec.window and spec.window.weights)
    for field, op in ops.items():
        check_op(op, tuple(node.dtype for node in elements.operands), is_weighted, field)
    if weights is not None and weights.dtype.kind in "cmMU":
        raise invalid(f"Weights are real numbers, not {weights.dtype}.", "weights")
    for field in spec.given("axis", "groupby", "weights", "scan") if spec.window else ():
        raise invalid(f"A job has 'window' or {field!r}, not both. Make them two 'steps'.", field)
    for field in spec.given("axis", "keepdims") if spec.scan is not None else ():
        raise invalid(f"A scan keeps its input's shape, so it cannot honour {field!r}.", field)
    for (field, op), way in itertools.product(ops.items(), spec.given(*OF_AN_OP)):
        found = op_of(op, field)
        if found and way in found.refuses and (way != "min_count" or spec.min_count):
            raise invalid(f"The op {found.name!r} cannot honour {way!r}: {found.refuses[way]}.", field)
