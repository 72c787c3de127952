"""Telling a total of nothing, which is 0, from a total of missing elements, which is missing."""

from dataclasses import replace

from treefold_engine.dtypes import BOOL, I8
from treefold_engine.expr.functions import FALSE, TRUE, any_of, where
from treefold_engine.expr.nodes import cast, const
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.maps import Scalar, mapped, scalar
from treefold_engine.logical.nodes import Node
from treefold_engine.reducers.tracing import Emptiness, Status


def emptiness_of(elements: Elements, may_be_empty: bool, by_period: bool) -> Emptiness:
    """The cheapest way that is right. An output with no element at all is missing only if it is a period."""
    if not all(elements.shape):
        return "identity"
    skips = not elements.keeps_all
    if elements.mask is not None or (skips and may_be_empty and not by_period):
        return "status or count" if by_period else "status"
    return "count" if skips or by_period else "identity"


def with_status(elements: Elements, identity: int) -> Elements:
    """Nothing is left out. What would be is the identity, and a last operand says why."""
    first, *others = elements.operands
    values = [first, *filter(None, [elements.weights])]
    nodes = [*values, *filter(None, [elements.mask])]
    is_missing = any_of(*(scalar(node).gap for node in values)) if elements.skipna else FALSE
    mask = Scalar(TRUE, FALSE) if elements.mask is None else scalar(elements.mask)
    is_wanted = cast(mask.value, BOOL) & ~mask.gap
    is_valid = is_wanted & ~is_missing

    def cleared(node: Node, blank: int) -> Node:
        value, missing, overflow = scalar(node)
        value = where(is_valid, value, const(blank, value.dtype))
        overflow = FALSE if overflow is FALSE else is_valid & overflow
        return mapped(nodes, Scalar(value, FALSE if elements.skipna else is_valid & missing, overflow))

    unknown, unwanted, missing, valid = (const(int(each), I8) for each in list(Status)[1:])
    status = where(
        is_wanted, where(is_missing, missing, valid), where(is_missing | mask.gap, unknown, unwanted)
    )
    return replace(
        elements,
        operands=(cleared(first, identity), *others, mapped(nodes, Scalar(status, FALSE, mask.overflow))),
        weights=elements.weights and cleared(elements.weights, 0),
        mask=None,
    )
