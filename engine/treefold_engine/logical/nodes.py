"""The arrays of a logical plan. They broadcast by the names of their dimensions."""

from __future__ import annotations

import hashlib
import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from treefold_engine.dtypes import I64, Array, DType
from treefold_engine.expr.nodes import Expr
from treefold_engine.inputs import ArrayInfo, Decoding

Dims: TypeAlias = tuple[str, ...]
Shape: TypeAlias = tuple[int, ...]
N = TypeVar("N", bound="Node")

MOST_IN_TABLE = 2**21
"""Elements. A larger array is not sent to tasks: they compute the blocks that they need."""

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Node:
    dims: Dims
    shape: Shape
    dtype: DType
    may_lack: bool = field(default=False, kw_only=True)
    """Whether an element may be missing without being NaN."""
    serial: int = field(default_factory=lambda: next(_serials), kw_only=True)
    """Names it in expressions."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def depth(self) -> int:
        """The longest chain down to a stored array or a reduction."""
        return 1 + max((each.depth for each in self.inputs), default=0)


@dataclass(frozen=True, eq=False)
class Read(Node):
    """The job's source of this number."""

    number: int
    info: ArrayInfo
    name: str

    @classmethod
    def of(cls, number: int, info: ArrayInfo, dims: Dims, name: str) -> Read:
        return cls(dims, info.shape, info.dtype, number, info, name, may_lack=info.declares_missing)


@dataclass(frozen=True, eq=False)
class Table(Node):
    """Values that were worked out from labels, and travel with the plan."""

    values: Array
    decoding: Decoding


@dataclass(frozen=True, eq=False)
class Iota(Node):
    """The positions along one dimension."""


class Along(NamedTuple):
    """Position `i` of `dim` takes `positions[i]`. It is missing unless `i` is `inside`."""

    dim: str
    positions: range
    inside: range

    @classmethod
    def of(cls, dim: str, positions: range) -> Along:
        return cls(dim, positions, range(len(positions)))

    @property
    def has_gaps(self) -> bool:
        return len(self.inside) < len(self.positions)


Index: TypeAlias = Along | Node
"""What is taken from one axis. A node is a key: it holds positions, and a negative one takes nothing."""


@dataclass(frozen=True, eq=False)
class Take(Node):
    """A slice, a shift or a lookup."""

    base: Node
    index: tuple[Index, ...]

    @cached_property
    def keys(self) -> tuple[Node, ...]:
        return tuple(each for each in self.index if isinstance(each, Node))

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.base, *self.keys)


@dataclass(frozen=True, eq=False)
class Map(Node):
    """A scalar expression of its terms, none of which is a map. It is substituted into what uses it."""

    terms: tuple[Node, ...]
    value: Expr
    missing: Expr
    """Where it is missing, beside where it is NaN."""
    overflow: Expr
    bounds: tuple[int, int] | None
    """Of whole numbers, if they are known to be tighter than the dtype's."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return self.terms


@dataclass(frozen=True, eq=False)
class Apply(Node):
    """A function of labels that kernels cannot express, such as a date's month or a label's group."""

    operand: Node
    function: Callable[[Array], Array]
    """It is given the elements that are not missing."""
    fill: float | None
    """What stands for a missing element; None if that stays missing."""

    @property
    def inputs(self) -> tuple[Node, ...]:
        return (self.operand,)


_known: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = threading.Lock()


def shared(key: Hashable, made: N) -> N:
    """The one node for a key, so that equal parts of a job are read and computed once."""
    with _lock:
        return _known.setdefault(key, made)  # type: ignore[no-any-return]


def table(dims: Dims, values: Array, decoding: Decoding | None = None) -> Table:
    values = np.array(values, order="C")
    decoding = decoding or Decoding(values.dtype)
    made = Table(dims, values.shape, decoding.dtype, values, decoding, may_lack=bool(decoding.missing))
    digest = hashlib.sha256(values.tobytes()).digest()
    return shared((dims, values.shape, values.dtype, decoding, digest), made)


def iota(dim: str, length: int) -> Iota:
    return shared((dim, length), Iota((dim,), (length,), I64))


def applied(
    operand: Node, function: Callable[[Array], Array], dtype: DType, fill: float | None = None
) -> Apply:
    made = Apply(operand.dims, operand.shape, dtype, operand, function, fill, may_lack=fill is None)
    return shared((operand.serial, function, fill), made)


def joint_sizes(nodes: Iterable[Node]) -> dict[str, int]:
    """The dimensions in the order that they first appear."""
    return {dim: length for node in nodes for dim, length in node.sizes.items()}


def aligned(values: Array, dims: Dims, frame: Dims) -> Array:
    """With an axis for each of the frame's dimensions, of length 1 where the values lack it."""
    if dims == frame:
        return values
    moved = values.transpose([dims.index(dim) for dim in frame if dim in dims])
    return np.expand_dims(moved, [axis for axis, dim in enumerate(frame) if dim not in dims])
