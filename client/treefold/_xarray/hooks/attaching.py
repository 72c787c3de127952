"""Putting a hook in the place of one of xarray's functions."""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from treefold._array.nodes import Unsupported

F = TypeVar("F", bound=Callable[..., Any])

UNATTACHED: list[str] = []


def hook(target: str, when: Callable[..., bool]) -> Callable[[F], F]:
    """The hook gets the original and then its arguments. If it raises `Unsupported`, the original runs.

    `when` gets the same positional arguments, and says whether they are lazy.
    """

    def attach(replacement: F) -> F:
        place, _, name = target.rpartition(".")
        try:
            owner = pkgutil.resolve_name(place)
            original = getattr(owner, name)
        except (ImportError, AttributeError):
            original = None
        if original is None or _named(replacement)[1:] != _named(original)[: len(_named(replacement)) - 1]:
            UNATTACHED.append(target)
            return replacement

        @functools.wraps(original)
        def hooked(*arguments: Any, **options: Any) -> Any:
            if arguments and when(*arguments):
                try:
                    return replacement(original, *arguments, **options)
                except Unsupported:
                    pass
            return original(*arguments, **options)

        setattr(owner, name, hooked)
        return replacement

    return attach


def _named(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
