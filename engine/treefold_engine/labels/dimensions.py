"""What axes without names are called."""

import re
from collections.abc import Iterable

_PLACEHOLDER = re.compile(r"dim_\d+")


def with_placeholders(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(str(name or f"dim_{axis}") for axis, name in enumerate(names))


def placeholders(rank: int) -> tuple[str, ...]:
    return with_placeholders([None] * rank)


def has_names(dims: tuple[str, ...] | None) -> bool:
    """Whether anyone chose a name for any of them."""
    return not all(map(_PLACEHOLDER.fullmatch, dims or ()))
