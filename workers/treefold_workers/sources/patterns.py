"""Globs with fields, such as `tas_{member}_*.nc`, in which a part of each file's name is a label."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeAlias

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.errors import brief, invalid
from treefold_engine.labels.variable import GivenVariable, Variable

VARIABLE = "variable"
"""The field that names a file's one variable. Any other labels a new dimension."""
DIRECTIVES = {"Y": r"\d{4}", "j": r"\d{3}", "b": "[A-Za-z]{3}", **dict.fromkeys("ymdHMS", r"\d\d")}
_WIDTHS = {"Y": 4, "j": 3, "b": 3}

Fields: TypeAlias = Mapping[str, str | datetime]

_TOKEN = re.compile(
    r"\{(?P<name>[A-Za-z_]\w*)(?::(?P<form>[^{}]+))?\}|(?<![^/])\*\*(?:/|$)|\*+|\?|\[!?\]?[^\]/]*\]"
)
_MOST_STARS = 16
"""Each multiplies the ways in which a name could match."""


class Pattern:
    """`glob` finds the files that may match, and `fields_of` decides."""

    def __init__(self, text: str, unescape: Callable[[str], str] = str) -> None:
        self._text, self._unescape = text, unescape
        self._groups: dict[tuple[str, str], str] = {}
        """By a field's name and, for a date, the letter of one of its directives."""
        self.glob, expression = self._translated(text)
        if self.glob.count("*") > _MOST_STARS:
            raise invalid(f"{brief(text, 300)} has over {_MOST_STARS} fields and stars. Use fewer.")
        self._expression = re.compile(expression, re.DOTALL)

    def fields_of(self, path: str) -> Fields | None:
        match = self._expression.fullmatch(path)
        if match is None:
            return None
        fields: dict[str, dict[str, str]] = {}
        for (name, letter), group in self._groups.items():
            fields.setdefault(name, {})[letter] = match[group]
        return {name: parts.get("") or _date(parts, path) for name, parts in fields.items()}

    def _translated(self, text: str) -> tuple[str, str]:
        """As a plain glob, and as a regular expression."""
        pieces, position = [], 0
        for token in _TOKEN.finditer(text):
            pieces.append(self._literal(text[position : token.start()]))
            name = token["name"]
            pieces.append(self._field(name, token["form"] or "") if name else (token[0], _wildcard(token)))
            position = token.end()
        globs, expressions = zip(*pieces, self._literal(text[position:]), strict=True)
        return "".join(globs), "".join(expressions)

    def _literal(self, text: str) -> tuple[str, str]:
        return text, re.escape(self._unescape(text))

    def _field(self, name: str, form: str) -> tuple[str, str]:
        if "%" not in form:
            glob, expression = self._translated(form) if form else ("?*", "[^/]+?")
            return glob, self._group(name, "", f"(?=[^/]){expression}")
        glob = expression = ""
        for number, piece in enumerate(re.split(r"%(.?)", form)):
            if number % 2 and (piece not in DIRECTIVES or name == VARIABLE):
                known = " ".join(f"%{letter}" for letter in DIRECTIVES)
                raise invalid(
                    f"{brief(form)} is no pattern for {brief(name)}. A dimension's dates take {known}."
                )
            if number % 2:
                own = "?" * _WIDTHS.get(piece, 2), self._group(name, piece, DIRECTIVES[piece])
            else:
                own = self._translated(piece)
            glob, expression = glob + own[0], expression + own[1]
        return glob, expression

    def _group(self, name: str, letter: str, expression: str) -> str:
        """What comes twice must be the same both times."""
        if (name, letter) in self._groups:
            return f"(?P={self._groups[name, letter]})"
        if any(other == name and "" in (letter, theirs) for other, theirs in self._groups):
            raise invalid(f"{brief(name)} is both a date and text in {brief(self._text, 300)}. Rename one.")
        group = self._groups[name, letter] = f"g{len(self._groups)}"
        return f"(?P<{group}>{expression})"


def first_field(text: str, start: int = 0) -> int | None:
    """Where it begins."""
    return next((token.start() for token in _TOKEN.finditer(text, start) if token["name"]), None)


def _wildcard(token: re.Match[str]) -> str:
    text = token[0]
    if text.startswith("["):
        negation, members = ("^", text[2:-1]) if text[1] == "!" else ("", text[1:-1])
        ranges = re.findall(r"(.)(?:-(.))?", members)
        listed = "".join(f"{re.escape(a)}-{re.escape(b or a)}" for a, b in ranges if a <= (b or a))
        return f"[{negation}{listed}]" if listed else re.escape(text)
    is_folders = text == "**/" or (text == "**" and token.string[: token.start()][-1:] in ("", "/"))
    if is_folders:
        return "(?:.*/)?" if text == "**/" else ".*"
    return "[^/]" if text == "?" else "[^/]*"


def _date(parts: Mapping[str, str], path: str) -> datetime:
    form, text = " ".join(f"%{letter}" for letter in parts), " ".join(parts.values())
    try:
        return datetime.strptime(text, form)
    except ValueError:
        raise invalid(f"{brief(text)} in {brief(path, 300)} is no date like {brief(form)}.") from None


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Puts `day2` before `day10`."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", name))], name


class NamedDimension(NamedTuple):
    """A dimension that a field makes."""

    name: str
    labels: Variable
    positions: list[int]
    """Of each file."""


def named_dimensions(files: Sequence[Fields]) -> list[NamedDimension]:
    kinds = [{name: type(value) for name, value in fields.items()} for fields in files]
    if any(each != kinds[0] for each in kinds):
        raise invalid("The entries of `uri` differ in their {fields}. Give each entry the same ones.")
    return [_dimension(name, [fields[name] for fields in files]) for name in files[0] if name != VARIABLE]


def _dimension(name: str, given: list[str | datetime]) -> NamedDimension:
    """Text becomes whole numbers only where nothing is lost, so `007` stays as it is."""
    values: Sequence[object] = given
    if isinstance(given[0], datetime):
        labels = np.unique(np.array(given, "M8[us]"))
    elif all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", str(text)) for text in given):
        values = [int(str(text)) for text in given]
        labels = np.unique(np.array(values))
    else:
        labels = np.array(sorted(set(map(str, given)), key=natural_key))
    position_of = {label: position for position, label in enumerate(labels.tolist())}
    variable = GivenVariable(f"{{{name}}} in the files' names", name, array_source(labels), [name], {})
    return NamedDimension(name, variable, [position_of[value] for value in values])
