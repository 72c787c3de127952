"""Joining maps: any node as a scalar expression, and a new map from several."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.dtypes import BOOL, has_nan
from treefold_engine.expr.cost import operations
from treefold_engine.expr.functions import FALSE, any_of, isnan
from treefold_engine.expr.nodes import Expr, ExprTypeError, var
from treefold_engine.logical.nodes import Map, Node, joint_sizes

MAX_TERMS = 128
"""Each is an address in a kernel's parameters, of which a GPU allows few."""

MAX_OPERATIONS = 4000
"""In one expression with the bare steps that it uses, so that compiling it takes seconds at worst."""
MAX_CHAIN = 50
"""Of lookups and functions of labels within one another."""

Bounds: TypeAlias = tuple[int, int]


class Scalar(NamedTuple):
    """One element of a node."""

    value: Expr
    missing: Expr
    overflow: Expr = FALSE

    @property
    def gap(self) -> Expr:
        """Missing in any way."""
        return any_of(self.missing, isnan(self.value))


def scalar(node: Node) -> Scalar:
    return Scalar(node.value, node.missing, node.overflow) if isinstance(node, Map) else opaque(node)


def opaque(node: Node) -> Scalar:
    """The variables that stand for a term."""
    return Scalar(var(f"term{node.serial}", node.dtype), var(f"gap{node.serial}", BOOL))


def terms_of(node: Node) -> tuple[Node, ...]:
    return node.terms if isinstance(node, Map) else (node,)


def bounds_of(node: Node) -> Bounds:
    if isinstance(node, Map) and node.bounds:
        return node.bounds
    return (0, 1) if node.dtype == BOOL else (np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)


def mapped(
    args: Sequence[Node], element: Scalar, bounds: Bounds | None = None, sizes: dict[str, int] | None = None
) -> Map:
    """`element` is written in the arguments' scalars. Without `sizes` it has their dimensions."""
    terms = tuple(dict.fromkeys(term for arg in args for term in terms_of(arg)))
    if len(terms) > MAX_TERMS:
        raise ExprTypeError(f"it combines {len(terms)} arrays; the limit is {MAX_TERMS}")
    sizes = joint_sizes(args) if sizes is None else sizes
    may_lack = element.missing is not FALSE and any(arg.may_lack or has_nan(arg.dtype) for arg in args)
    shape = tuple(sizes.values())
    return Map(tuple(sizes), shape, element.value.dtype, terms, *element, bounds, may_lack=may_lack)


def spread(node: Node, sizes: dict[str, int]) -> Node:
    """The node along these dimensions, which hold its own."""
    if node.dims == tuple(sizes):
        return node
    return mapped([node], scalar(node), node.bounds if isinstance(node, Map) else None, sizes)


def check_size(node: Node) -> None:
    count = operations(scalar(node)) if isinstance(node, Map) else 0
    if count > MAX_OPERATIONS:
        raise ExprTypeError(
            f"with the steps that it uses it comes to {count:,} operations; the limit is {MAX_OPERATIONS:,}"
        )
    if node.depth > MAX_CHAIN:
        raise ExprTypeError(f"it has over {MAX_CHAIN} lookups or date parts within one another, the limit")
