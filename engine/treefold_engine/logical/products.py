"""The arrays that a step makes, and the names that a result gives their dimensions."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from treefold_engine.dimensions import MadeDim
from treefold_engine.logical.nodes import Dims, Node
from treefold_engine.outputs import Origin


@dataclass(frozen=True)
class Product:
    """An array with what a result says of it."""

    name: str
    node: Node
    op: str
    origins: tuple[Origin, ...]
    unit_power: int | None
    field: str = "op"
    names: Dims | None = None
    """What the result calls its dimensions, if not as they are."""

    @property
    def dims(self) -> Dims:
        return self.names or tuple(map(str, self.node.dims))


def with_own_axes_named(products: list[Product], outputs: set[str]) -> list[Product]:
    """Each list of q, or of edges, has a dimension: `quantile` or `bin`, unless that name is taken."""
    dims = dict.fromkeys(dim for product in products for dim in product.node.dims)
    own = [dim for dim in dims if isinstance(dim, MadeDim) and dim.kind in ("quantile", "bin")]
    taken = outputs | {str(dim) for dim in dims if dim not in own}
    names: dict[str, str] = {}
    for dim in own:
        first = ("bin",) if dim.kind == "bin" else ("quantile", "q")
        stem = first[-1]
        choices = itertools.chain(first, (f"{stem}{number}" for number in itertools.count(2)))
        names[dim] = next(name for name in choices if name not in taken)
        taken.add(names[dim])
    renamed = (replace(p.node, dims=tuple(names.get(dim, dim) for dim in p.node.dims)) for p in products)
    return [replace(product, node=node) for product, node in zip(products, renamed, strict=True)]
