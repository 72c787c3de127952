"""What a step reduces, and whether its fields and ops can apply to that."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from treefold_engine.dtypes import has_nan
from treefold_engine.errors import invalid
from treefold_engine.inputs import ArrayInfo, Dimensions
from treefold_engine.job.model import OF_AN_OP, OpSpec, Reducing
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.nodes import Dims, Node
from treefold_engine.logical.reductions import Key
from treefold_engine.ops.registry import check_op, op_of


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
    dimensions: Dimensions
    """The elements' dimensions as the job names and numbers them."""
    elements: Elements
    groups: tuple[Grouped, ...] = ()
    labels: Callable[[str | None, OpSpec, str], Node] | None = None
    """A dimension's labels, or else the last operand, as the op at a field takes them."""
    time_steps: Callable[[str], Node | None] = lambda dim: None
    """Along dates, numbers that rise by one exactly where the next element is the next time step."""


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


def check_step(spec: Reducing, subject: StepInput, ops: dict[str, OpSpec]) -> None:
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
