"""The one exception that Treefold raises, and the words that go into it."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Place(NamedTuple):
    """A part of a job."""

    step: str | None = None
    field: str = ""
    """Within the step, if there is one. A step that is a bare expression has none."""
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ".".join(filter(None, ["steps" * (self.step is not None), self.step, self.field]))

    def at(self, field: str) -> "Place":
        return Place(self.step, field)

    def error(self, problem: str, code: str = "invalid_request") -> "TreefoldError":
        if self.column is not None:
            where = f"{self}, {f'line {self.line}, ' if self.line else ''}column {self.column}: "
        else:
            where = "" if self.step is None else f"In the step {brief(self.step)}: "
        error = TreefoldError(code, where + problem + "." * (not problem.endswith((".", "?"))), str(self))
        error.place = self
        return error


class TreefoldError(Exception):
    """A problem with a stable `code`, a `detail` for people, and the job's `field` at fault, if one is."""

    def __init__(self, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(code, detail, field)
        self.code = code
        self.detail = detail
        self.field = field
        self.place: Place | None = None
        """Set once `detail` and `field` say where in the job it lies."""

    def add_hint(self, hint: str, code: str | None = None) -> None:
        self.code, self.detail = code or self.code, f"{self.detail} {hint}"
        self.args = self.code, self.detail, self.field

    def __str__(self) -> str:
        return self.detail


def invalid(detail: str, field: str | None = None) -> TreefoldError:
    return TreefoldError("invalid_request", detail, field)


def unreadable(detail: str, field: str | None = None) -> TreefoldError:
    return TreefoldError("unreadable_source", detail, field)


def too_large(detail: str, field: str | None = None) -> TreefoldError:
    return TreefoldError("too_large", detail, field)


def brief(value: Any, most: int = 80) -> str:
    """A caller's value, short enough to quote back."""
    text = repr(value)
    return text if len(text) <= most else text[: most - 3] + "..."


def suggest(name: str, known: Iterable[str], elsewhere: Mapping[str, str] | None = None) -> str:
    """The remedy for an unknown name. `elsewhere` maps other tools' names to ours."""
    names = list(known)
    if elsewhere and name.lower() in elsewhere:
        return f"Use {elsewhere[name.lower()]}."
    nearest = difflib.get_close_matches(name[:100], names, n=1)
    listing = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {listing or 'none'}."


def human_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB", "PiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} EiB"
