"""Mistakes in lazy code. Each is also the built-in error that xarray raises in its place."""

from collections.abc import Iterable

from treefold_engine.errors import TreefoldError, brief, suggest


class _Refusal(TreefoldError):
    def __init__(self, detail: str) -> None:
        super().__init__("invalid_request", detail)


class Mistake(_Refusal, ValueError):
    pass


class NotFound(_Refusal, KeyError):
    pass


class OutOfRange(_Refusal, IndexError):
    pass


class Lacking(_Refusal, AttributeError):
    pass


class Unsupported(_Refusal, TypeError):
    pass


def check_dims(names: Iterable[str], dims: Iterable[str]) -> None:
    known = list(dims)
    for name in names:
        if name not in known:
            raise Mistake(f"There is no dimension {brief(name)}. {suggest(str(name), known)}")


def not_computed(use: str) -> Unsupported:
    return Unsupported(f"{use} needs values, and a lazy array has none yet. Call .compute() first.")
