"""Several operands as one value, matched by dimension and label as xarray matches them."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from treefold._lazy.errors import Mistake, Unsupported
from treefold._lazy.nodes import Call, Node, literal
from treefold._lazy.positions import take
from treefold._lazy.value import Value, is_same

Operand: TypeAlias = Value | bool | int | float | complex | str
"""Python's numbers are weak, as in NumPy."""

MOST_KNOWN = 2**22
"""What labels alone decide is worked out here too, up to this many elements."""


def aligned(values: Sequence[Value]) -> list[Value]:
    """Cut to the labels that they share."""
    values = list(values)
    for dim in dict.fromkeys(dim for value in values for dim in value.dims):
        labelled = [value for value in values if value.labels(dim) is not None]
        if not all(is_same(labelled[0].coords[dim], other.coords[dim]) for other in labelled[1:]):
            values = _intersected(values, dim, [value.index(dim) for value in labelled])
        lengths = sorted({value.sizes[dim] for value in values if dim in value.sizes})
        if len(lengths) > 1:
            raise Mistake(
                f"The operands have lengths {lengths} along {dim!r}, and no labels to match them by."
            )
    return values


def _intersected(values: list[Value], dim: str, indexes: list[Any]) -> list[Value]:
    if not all(index.is_unique for index in indexes):
        raise Mistake(
            f"The operands' labels of {dim!r} differ, and some occur twice. Select the same of each."
        )
    shared = reduce(lambda a, b: a.intersection(b), indexes)
    if not len(shared):
        starts = " and ".join(str(index[0]) if len(index) else "nothing" for index in indexes)
        raise Mistake(f"The operands share no label of {dim!r}: they start at {starts}. Use assign_coords.")
    return [
        value if value.labels(dim) is None else take(value, dim, value.index(dim).get_indexer(shared))
        for value in values
    ]


def frame_of(values: Sequence[Value]) -> Value:
    """The dimensions and coordinates of aligned values together. Coordinates that disagree are dropped."""
    sizes = {dim: size for value in values for dim, size in value.sizes.items()}
    coords: dict[str, Value] = {}
    for name in dict.fromkeys(name for value in values for name in value.coords):
        first, *others = (value.coords[name] for value in values if name in value.coords)
        if name in sizes:
            indexes = [each for each in (first, *others) if each.dims == (name,)]
            coords |= {name: indexes[0]} if indexes else {}
        elif all(is_same(first, other) for other in others):
            coords[name] = first
    return Value(None, sizes, np.dtype(bool), coords=coords)


def nodes_of(operands: Sequence[Operand]) -> list[Node]:
    spelled = [each for each in operands if isinstance(each, Value) and each.node is not None]
    labelled = {dim for value in spelled for dim in value.dims if value.labels(dim) is not None}
    return [each.spelled(labelled) if isinstance(each, Value) else Call(literal(each)) for each in operands]


def combine(template: str | None, function: Callable[..., Any], *operands: Operand) -> Value:
    """`template` says to the service what `function` says to NumPy. Without one, all must be known."""
    values = aligned([each for each in operands if isinstance(each, Value)])
    in_turn = iter(values)
    operands = tuple(next(in_turn) if isinstance(each, Value) else each for each in operands)
    frame = frame_of(values)
    is_known = frame.size <= MOST_KNOWN and all(value.known is not None for value in values)
    arrays = [spread(each, frame) if is_known else sample(each) for each in operands]
    name = getattr(function, "__name__", "<lambda>").replace("<lambda>", "This")
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*arrays))
    except (TypeError, ValueError, OverflowError) as error:
        raise Unsupported(f"{name} cannot take {_described(operands)}: {error}") from None
    node = None
    if not is_known or (template is not None and any(value.node for value in values)):
        if template is None:
            raise Unsupported(
                f"{name} takes {_described(operands)} only as coordinates. Call .compute() first."
            )
        node = Call(template, tuple(nodes_of(operands)))
    known = np.broadcast_to(result, frame.shape) if is_known else None
    names = {value.name for value in values if value.name != UNNAMED}
    return Value(
        node, frame.sizes, result.dtype, known, frame.coords, names.pop() if len(names) == 1 else None
    )


UNNAMED = ""
"""The name of a NumPy operand, which has no say in the result's."""


def sample(operand: Operand) -> Any:
    """One element that is like the operand's."""
    if not isinstance(operand, Value):
        return operand
    if operand.dtype.kind == "O" and operand.known is not None:
        return operand.known.ravel()[:1]
    return np.ones(1, operand.dtype)


def spread(operand: Operand, frame: Value) -> Any:
    """Known values with an axis for each of the frame's dimensions."""
    if not isinstance(operand, Value):
        return operand
    assert operand.known is not None
    ordered = operand.known.transpose([operand.dims.index(dim) for dim in frame.dims if dim in operand.sizes])
    return ordered.reshape([operand.sizes.get(dim, 1) for dim in frame.dims])


def _described(operands: Sequence[Operand]) -> str:
    return " and ".join(str(each.dtype) if isinstance(each, Value) else repr(each) for each in operands)
