"""Python functions over lazy arrays: those that we know, those that can be traced, and the rest."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from treefold._array.array import LazyArray, in_numpy
from treefold._array.fallback import Untraceable, tracing

F = TypeVar("F", bound=Callable[..., Any])

_KNOWN: dict[tuple[str, str], Callable[..., Any]] = {}


def stands_for(package: str, *names: str) -> Callable[[F], F]:
    """Register what records a library's function that cannot be traced. Core dimensions are the last axes.

    If it raises, as it does when the function has gained an argument, the function itself is run.
    """

    def register(recorder: F) -> F:
        _KNOWN.update({(package, name): recorder for name in names})
        return recorder

    return register


def _unwrapped(function: Any) -> Any:
    return _unwrapped(function.func) if isinstance(function, functools.partial) else function


def _recorder_of(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, functools.partial):
        inner = _recorder_of(function.func)
        return inner and functools.partial(inner, *function.args, **function.keywords)
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    recorder = _KNOWN.get((package, getattr(function, "__name__", "")))
    return (
        functools.partial(recorder, function.__self__)
        if recorder and hasattr(function, "__self__")
        else recorder
    )


def call_traced(
    function: Callable[..., Any], arguments: Sequence[Any], vectorized: Callable[..., Any] | None = None
) -> Any:
    """`vectorized` is what to run in NumPy, where `function` takes the core dimensions alone."""
    if recorder := _recorder_of(function) or (None if vectorized else function):
        try:
            with tracing():
                return recorder(*(each.copy() if isinstance(each, LazyArray) else each for each in arguments))
        except (Untraceable, Exception):  # If the fault is the function's own, NumPy will raise it again.
            pass
    name = getattr(_unwrapped(function), "__name__", "a function")
    return in_numpy(vectorized or function, arguments, {}, f"The function {name}")
