"""A sparse reduction within an expression, where it has no step of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from treefold_engine.binding.values import Coord, Value
from treefold_engine.errors import brief, invalid
from treefold_engine.job.model import Reducing
from treefold_engine.logical.elements import Elements
from treefold_engine.logical.elementwise import gaps_as_nan
from treefold_engine.logical.lowering import lower
from treefold_engine.logical.nodes import Node
from treefold_engine.logical.reductions import Result
from treefold_engine.logical.sparse import Pairing
from treefold_engine.logical.step_input import Grouped, StepInput


def reduced(
    name: str, node: Node, op: str, groups: Sequence[Grouped], pairing: Pairing, skipna: bool
) -> Result:
    """`name` is what plans call it."""
    for group in groups:
        if group.name in node.dims and group.name not in pairing.dims:
            raise invalid(f"two dimensions would be named {brief(group.name)}. Rename one")
    operand = node if skipna else gaps_as_nan(node)
    elements = Elements(node.dims, node.shape, (operand,), skipna=skipna)
    given = StepInput(name, elements, tuple(groups), pairings={"op": pairing})
    (product,) = lower(Reducing(op=op), given)
    assert isinstance(product.node, Result)
    return product.node


def moved(value: Value, node: Node, left: Sequence[str], coords: Mapping[str, Coord]) -> Value:
    """The value at other places. It loses the coordinates that lay along the dimensions that it has left."""
    kept = {name: each for name, each in value.coords.items() if set(left).isdisjoint(each.dims)}
    return replace(Value(node, kept | dict(coords), value.attrs, value.name), strays=value.strays)
