"""The nodes of a graph as it is recorded. Each knows its shape and dtype, which are NumPy's."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from treefold_engine.dtypes import Array, DType, is_supported, native
from treefold_engine.job.graph import MAX_AXES

if TYPE_CHECKING:
    from treefold._client import Client

Shape: TypeAlias = tuple[int, ...]


class Unsupported(Exception):
    """The service cannot do this, so NumPy is to."""


@dataclass(frozen=True, eq=False)
class Origin:
    """What was opened, and which labels it had."""

    source: Mapping[str, Any]
    labels: Mapping[str, str]
    """The digests of one variable's coordinates."""
    beside: Mapping[Any, Any] = field(default_factory=dict)
    """The variables of its dataset, among which are its grid's bounds and projection."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    kind: str
    fields: Mapping[str, Any]
    """As the graph's JSON has them, but with no references."""
    args: tuple[Node, ...]
    shape: Shape
    dtype: DType
    client: Client | None
    digest: bytes
    """Equal for nodes that are made alike, which are then computed once."""
    origin: Origin | None = field(default=None, kw_only=True)
    values: Array | None = field(default=None, kw_only=True)
    """Of a constant."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


def _digest(*parts: Any) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=20).digest()


def made(kind: str, args: Sequence[Node], shape: Iterable[int], dtype: DType, /, **fields: Any) -> Node:
    shape = tuple(map(int, shape))
    clients = {arg.client.url: arg.client for arg in args if arg.client}
    client = next(iter(clients.values()), None)
    if 0 in shape and is_supported(dtype):
        return constant(np.empty(shape, dtype), client)
    are_plain = is_supported(dtype) and all(is_supported(arg.dtype) and arg.size for arg in args)
    if len(clients) > 1 or len(shape) > MAX_AXES or not are_plain:
        raise Unsupported
    digest = _digest(kind, fields, shape, [arg.digest for arg in args])
    return Node(kind, fields, tuple(args), shape, dtype, client, digest)


def read(client: Client, origin: Origin, name: str | None, shape: Iterable[int], dtype: DType) -> Node:
    fields = {"name": name, "shape": list(shape)}
    digest = _digest(client.url, origin.source, origin.labels, fields)
    return Node("read", fields, (), tuple(shape), dtype, client, digest, origin=origin)


def constant(values: Any, client: Client | None = None) -> Node:
    """A copy of the values, since their owner may change them before the job is sent."""
    values = np.asarray(values)
    values = np.array(values, native(values.dtype), order="C")
    if values.dtype.hasobject:
        raise Unsupported
    content = hashlib.sha256(values.reshape(-1).view(np.uint8)).digest()
    digest = _digest(values.dtype, values.shape, content)
    return Node("constant", {}, (), values.shape, values.dtype, client, digest, values=values)


def without_repeats(values: Array) -> Array:
    """With length 1 along the axes that it is only broadcast along."""
    return values[(*(slice(None) if stride else slice(1) for stride in values.strides), ...)]


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Each distinct node once, after those that it is made from."""
    found: dict[bytes, Node] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            found.setdefault(node.digest, node)
        elif node.digest not in found:
            pending += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(found.values())
