"""Files that each hold one position of a dimension that they lack, such as a map for each time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import arrange
from treefold_engine.dimensions import placeholders
from treefold_engine.errors import brief, invalid
from treefold_engine.labels.variable import GivenVariable, Variable
from treefold_workers.sources.inline import parse_inline
from treefold_workers.sources.patterns import DIRECTIVES

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?")


class Layer(Variable):
    """A variable with a new first axis of length 1. Its label is given, or is the file's own scalar."""

    def __init__(self, inner: Variable, dim: str, label: Variable | None = None) -> None:
        self._inner, self._dim, self._label = inner, dim, label
        self.title, self.name, self.remote = inner.title, inner.name, inner.remote
        self.attrs, self.warnings = inner.attrs, inner.warnings
        self.shape = (1, *inner.shape)
        self.dims = (dim, *(inner.dims or placeholders(len(inner.shape))))

    @cached_property
    def source(self) -> Source:
        return arrange(self._inner.source, (None, *range(len(self._inner.shape))))

    def coordinate_names(self) -> list[str]:
        own = [self._dim] if self.find(self._dim) else []
        return list(dict.fromkeys([*own, *self._inner.coordinate_names()]))

    @property
    def history(self) -> str:
        return self._inner.history

    def sibling_names(self) -> list[str]:
        return self._inner.sibling_names()

    def find(self, name: str) -> Variable | None:
        found = self._label if name == self._dim and self._label else self._inner.find(name)
        is_bounds = name == self._inner.attrs.get("bounds") and self.name == self._dim
        is_label = name == self._dim and found is not None and not found.shape
        return Layer(found, self._dim) if found and (is_label or is_bounds) else found


def given_labels(labels: list[Any] | str, dim: str, files: Sequence[str]) -> list[Variable]:
    """A scalar for each file, from a list or from a date in its name."""
    if isinstance(labels, str):
        values = np.array([date_in(name, labels) for name in files], "M8[us]")
    elif len(labels) != len(files):
        raise invalid(f"There are {len(labels)} labels for {len(files)} files. Give one for each.")
    else:
        are_dates = all(isinstance(label, str) and _ISO_DATE.fullmatch(label) for label in labels)
        values = parse_inline(labels, "datetime64[us]" if are_dates else None, 1, allow_text=True)
    return [
        GivenVariable(f"{dim!r} of {name}", dim, array_source(value), [], {})
        for name, value in zip(files, values, strict=True)
    ]


def date_in(path: str, pattern: str) -> datetime:
    """The first in the file's name, or else in the nearest folder's."""
    directives = re.findall(r"%(.?)", pattern)
    if not directives or len(set(directives) & DIRECTIVES.keys()) < len(directives):
        known = " ".join(f"%{letter}" for letter in DIRECTIVES)
        raise invalid(
            f"{brief(pattern)} is no date's pattern. Use each of {known} at most once, or list labels."
        )
    expression = re.sub(r"%(.)", lambda directive: DIRECTIVES[directive[1]], re.escape(pattern))
    for part in reversed(path.split("/")):
        for match in re.finditer(rf"(?<!\d)(?=({expression}))", part):
            with suppress(ValueError):
                return datetime.strptime(match[1], pattern)
    raise invalid(f"The name of {path} holds no date like {brief(pattern)}. Correct `labels`, or list them.")
