"""What a reduction takes in, and the same as expressions for a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from treefold_engine.dtypes import BOOL, DType, has_nan
from treefold_engine.expr.functions import FALSE
from treefold_engine.expr.nodes import Expr, substitute, var
from treefold_engine.logical.maps import Scalar, opaque, scalar, terms_of
from treefold_engine.logical.nodes import Dims, Map, Node, Shape


class Formula(NamedTuple):
    """Elements in terms of `term(0)`, `term(1)` and so on. Jobs that have the same one share kernels."""

    operands: tuple[Scalar, ...]
    weights: Scalar | None
    mask: Scalar | None
    skipna: bool


def term(number: int, dtype: DType) -> Scalar:
    return Scalar(var(f"t{number}", dtype), var(f"t{number}.gap", BOOL))


@dataclass(frozen=True, eq=False)
class Elements:
    """Operands, weights and a mask, which broadcast to one frame."""

    dims: Dims
    shape: Shape
    operands: tuple[Node, ...]
    weights: Node | None = None
    mask: Node | None = None
    skipna: bool = False

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(node for node in (*self.operands, self.weights, self.mask) if node is not None)

    @property
    def keeps_all(self) -> bool:
        """Whether no element can be left out."""
        may_skip = self.skipna and any(node.may_lack or has_nan(node.dtype) for node in self.nodes)
        return self.mask is None and not may_skip

    @cached_property
    def terms(self) -> tuple[Node, ...]:
        """Largest first, since kernels follow the first one's order in memory."""
        every = (each for node in self.nodes for each in ((node,) if is_checked(node) else terms_of(node)))
        return tuple(sorted(dict.fromkeys(every), key=lambda each: -each.size))

    @cached_property
    def formula(self) -> Formula:
        def element(node: Node) -> Scalar:
            return numbered(opaque(node) if is_checked(node) else scalar(node), self.terms)

        weights, mask = (None if node is None else element(node) for node in (self.weights, self.mask))
        return Formula(tuple(map(element, self.operands)), weights, mask, self.skipna)


def is_checked(node: Node) -> bool:
    """A map that may overflow is worked out beforehand, so that reducers need not watch for that."""
    return isinstance(node, Map) and node.overflow is not FALSE


def numbered(element: Scalar, terms: tuple[Node, ...]) -> Scalar:
    renamed: dict[Expr, Expr] = {}
    for number, each in enumerate(terms):
        renamed |= zip(opaque(each)[:2], term(number, each.dtype)[:2], strict=True)
    return Scalar(*substitute(element, renamed))
