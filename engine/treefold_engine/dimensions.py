"""Dimensions: what unnamed ones are called, those that a job makes, and finding one by name or number."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal, TypeAlias

from treefold_engine.errors import brief, invalid, suggest

Kind: TypeAlias = Literal["repeated", "quantile", "bin", "neighbour", "unplaced", "point"]

_PLACEHOLDER = re.compile(r"dim_\d+")


class MadeDim(str):
    """A dimension that equals no name of a user's. As text, it is what messages and results call it."""

    kind: Kind
    key: Hashable
    """Tells it from the others of its kind."""

    def __new__(cls, kind: Kind, key: Hashable, name: str = "") -> MadeDim:
        made = super().__new__(cls, name or kind)
        made.kind, made.key = kind, key
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return MadeDim, (self.kind, self.key, str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MadeDim) and self.__reduce__() == other.__reduce__()

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """The two axes of a square matrix may have one name."""
    return tuple(
        MadeDim("repeated", axis, name) if names.count(name) > 1 else name for axis, name in enumerate(names)
    )


def is_repeated(dim: str) -> bool:
    return isinstance(dim, MadeDim) and dim.kind == "repeated"


def with_placeholders(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(str(name or f"dim_{axis}") for axis, name in enumerate(names))


def placeholders(rank: int) -> tuple[str, ...]:
    return with_placeholders([None] * rank)


def has_names(dims: tuple[str, ...] | None) -> bool:
    """Whether anyone chose a name for any of them."""
    return not all(map(_PLACEHOLDER.fullmatch, dims or ()))


def is_number(dim: int | str) -> bool:
    """JSON's keys are text, so "1" is a number too."""
    return isinstance(dim, int) or (dim.removeprefix("-").isdecimal() and len(dim) < 10)


def axis_of(dims: Sequence[str], dim: int | str, field: str) -> int:
    names, rank = list(map(str, dims)), len(dims)
    if isinstance(dim, str) and dim in names:
        if names.count(dim) > 1:
            raise invalid(f"Several axes are named {brief(dim)}. Give the axis's number.", field)
        return names.index(dim)
    if not is_number(dim):
        raise invalid(f"Unknown dimension {brief(dim)}. {suggest(str(dim), names)}", field)
    if not -rank <= int(dim) < rank:
        remedy = f"Use {-rank} to {rank - 1}." if rank else "A scalar has no axes."
        raise invalid(f"Axis {dim} is out of range for a source of rank {rank}. {remedy}", field)
    return int(dim) % rank


def axes_of(dims: Sequence[str], given: Iterable[int | str], field: str) -> tuple[int, ...]:
    """In the order given."""
    axes: list[int] = []
    for dim in given:
        axis = axis_of(dims, dim, field)
        if axis in axes:
            raise invalid(
                f"Axis {brief(dim)} repeats axis {axis} of a source of rank {len(dims)}. "
                "Name each axis once.",
                field,
            )
        axes.append(axis)
    return tuple(axes)
