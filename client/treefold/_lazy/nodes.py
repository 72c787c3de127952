"""The parts of a job, before they have names."""

import keyword
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from treefold._lazy.errors import Mistake
from treefold_engine.errors import brief

_CONSTANTS = ("inf", "nan", "lowest", "highest")


@dataclass(frozen=True, eq=False)
class Member:
    """A variable or coordinate of a stored dataset."""

    dataset: Mapping[str, Any]
    name: str
    siblings: frozenset[str]
    """The dataset's names, which no step may hide."""


@dataclass(frozen=True, eq=False)
class Input:
    """One array: a DataArray to send, or a source."""

    source: Any


@dataclass(frozen=True, eq=False)
class Call:
    """An expression. `template` has a `{}` for each argument, and an operator wears parentheses."""

    template: str
    arguments: tuple["Node", ...] = ()


@dataclass(frozen=True, eq=False)
class Step:
    """A job's step, with nodes where its expressions go."""

    title: str
    fields: Mapping[str, Any]


Node: TypeAlias = Member | Input | Call | Step


def quoted(name: str) -> str:
    if name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in _CONSTANTS:
        return name
    if "`" in name:
        raise Mistake(f"No expression can name {brief(name)}, which holds a backtick.")
    return f"`{name}`"


def literal(value: Any) -> str:
    """A Python number or text, as a template."""
    if isinstance(value, complex):
        return f"({literal(value.real)} + {literal(value.imag)} * 1j)"
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    text = _unformatted(repr(value))
    return f"({text})" if text.startswith("-") else text


def method(node: Node, name: str, dim: str, argument: str | Node) -> Call:
    """`node.name(dim=argument)`. A text argument is a template."""
    start = f"{{}}.{name}({_unformatted(quoted(dim))}="
    if isinstance(argument, str):
        return Call(f"{start}{argument})", (node,))
    return Call(f"{start}{{}})", (node, argument))


def _unformatted(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
