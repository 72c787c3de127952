"""A reducer's state: its fields, how traced functions see them, and how they hand them back."""

import dataclasses
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from treefold._tracing.traced import Traced, traced
from treefold_engine.errors import TreefoldError, brief, invalid, suggest

RESERVED = re.compile(r"a|b|n|x\d*|index|lowest|highest|inf|nan")


def by_name(value: Any) -> dict[Any, Any] | None:
    """The members of a dict, named tuple, dataclass, namespace or state; None for anything else."""
    if isinstance(value, State):
        return None if value._stands_for else dict(value._values)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if isinstance(value, SimpleNamespace) else None


def by_position(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def check_name(name: Any, role: str) -> str:
    if not (isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)):
        raise invalid(f"{brief(name)} cannot name {role}. Use letters, digits and underscores.")
    return name


def unreserved(name: str, taken: Sequence[str]) -> str:
    spelling = name
    while RESERVED.fullmatch(spelling) or (spelling != name and spelling in taken):
        spelling += "_"
    return spelling


class Fields:
    """`spelling` maps each field to its name in the text: `n` is natural for a count, but reserved there."""

    def __init__(self, names: Sequence[str], are_named: bool = True) -> None:
        if not names:
            raise invalid("a state needs at least one field.")
        self.are_named = are_named
        self.spelling = {check_name(name, "a field"): unreserved(name, names) for name in names}

    def state(self, prefix: str, stands_for: str | None = None) -> "State":
        return State({name: Traced(prefix + text) for name, text in self.spelling.items()}, stands_for)

    def assign(self, returned: Any) -> dict[str, Traced]:
        """A value for each field, from whatever a function returned."""
        if (named := by_name(returned)) is not None:
            if set(named) != set(self.spelling):
                raise invalid(f"the state's fields are {list(self.spelling)}, but it returned {list(named)}.")
            return {spelling: traced(named[name]) for name, spelling in self.spelling.items()}
        values = by_position(returned)
        if returned is None or len(values) != len(self.spelling):
            got = "nothing" if returned is None else f"{len(values)} value(s)"
            raise invalid(f"the state's fields are {list(self.spelling)}, but it returned {got}.")
        return dict(zip(self.spelling.values(), map(traced, values), strict=True))


class State(Traced):
    """Read as `a.field`, `a["field"]`, `a[0]` or by unpacking. It may stand for a field too."""

    def __init__(self, values: dict[str, Traced], stands_for: str | None = None) -> None:
        self._values = values
        self._stands_for = next(iter(values)) if len(values) == 1 else stands_for
        if self._stands_for:
            super().__init__(values[self._stands_for]._template)

    def __getattribute__(self, name: str) -> Any:
        values = super().__getattribute__("_values")
        return values[name] if name in values else super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name in ("_template", "_arguments"):
            raise invalid(f"the state has several fields. Pick one of {list(self._values)}.")
        if name.startswith("_"):
            raise AttributeError(name)
        raise NoSuchField(
            "invalid_request", f"the state has no field {name!r}. {suggest(name, self._values)}"
        )

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple(self)[key]

    def __iter__(self) -> Iterator[Traced]:
        return iter(self._values.values())

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"<state {', '.join(self._values)}>"


class NoSuchField(TreefoldError, AttributeError):
    """An AttributeError too, so that `hasattr` works on a state."""
