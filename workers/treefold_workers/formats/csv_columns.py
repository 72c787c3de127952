"""What the text in a CSV file's column stands for: numbers, dates or itself."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.dtypes import F64, I64, Array
from treefold_engine.errors import TreefoldError, brief, too_large, unreadable
from treefold_engine.settings import GIB

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[-+\u2212]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
"""It may be a thousand times what it seems."""
_WHOLE = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_CODE = re.compile(r"0\d+|\d{19,}", re.ASCII)
"""An identifier, which would lose its zeros or its last digits as a number."""
_DATE = re.compile(
    r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?:[T ]+(\d\d?)(:\d\d(?::[\d.]+)?)Z?)?", re.ASCII
)
_SPACED = re.compile(r"[-+\u2212]?\d{1,3}(?:[ \xa0\u202f']\d{3})+(?:[.,]\d+)?", re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(
    rf"(?:(\d\d?)[-. ]+)?({'|'.join(_MONTHS)})[a-z]*[-. ]+(?:(\d\d?),? +)?(\d{{4}})( .*)?", re.IGNORECASE
)


def _in_digits(cell: str) -> str:
    """Without spaces between thousands, and with a date's month as a number."""
    if _SPACED.fullmatch(cell):
        return re.sub(r"[\s']", "", cell)
    if (date := _NAMED_MONTH.fullmatch(cell)) and (day := date[1] or date[3]):
        return f"{date[4]}-{_MONTHS.index(date[2].lower()) + 1}-{day}{date[5] or ''}"
    return cell


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def uses_decimal_commas(columns: Iterable[list[str]], separator: str) -> bool | None:
    """None if no number settles it. Spreadsheets separate by semicolons where commas are decimal."""
    marks = {mark for cells in columns for cell in cells for mark in ",." if mark in cell and _settles(cell)}
    return "," in marks if marks else None if separator != ";" else True


def _settles(text: str) -> bool:
    return is_number(text) and not _GROUPED.fullmatch(text)


@dataclass
class Column:
    title: str
    cells: list[str]
    lines: list[int]
    has_decimal_commas: bool | None
    """Whether its file has."""

    @cached_property
    def _present(self) -> dict[int, str]:
        return {row: _in_digits(cell) for row, cell in enumerate(self.cells) if cell.lower() not in _ABSENT}

    @cached_property
    def is_text(self) -> bool:
        cells = self._present.values()
        typed = sum(bool(is_number(cell) or _DATE.fullmatch(cell)) for cell in cells)
        return 2 * typed < len(cells) or any(map(_CODE.fullmatch, cells))

    def values(self, may_be_text: bool) -> Array:
        """A stray word among numbers is refused, unless they are labels."""
        if self.is_text:
            return self._as_text()
        are_dates = 2 * sum(map(bool, map(_DATE.fullmatch, self._present.values()))) > len(self._present)
        for row, cell in self._present.items():
            if not (_DATE if are_dates else _NUMBER).fullmatch(cell):
                if may_be_text:
                    return self._as_text()
                raise self._refusal(row, f"which is no {'date' if are_dates else 'number'}. Mend or empty it")
        return self._as_dates() if are_dates else self._as_numbers()

    def check_distinct(self) -> None:
        seen: dict[str, int] = {}
        for row, cell in enumerate(self.cells):
            if not cell or seen.setdefault(cell, row) != row:
                again = f"as in line {self.lines[seen[cell]]:,}, " if cell else ""
                raise self._refusal(row, f"{again}but an 'index' gives each row a label of its own")

    def _refusal(self, row: int, problem: str) -> TreefoldError:
        return unreadable(
            f"In line {self.lines[row]:,}, {self.title} is {brief(self.cells[row])}, {problem}."
        )

    def _as_text(self) -> Array:
        if 4 * max(map(len, self.cells)) * len(self.cells) > GIB:
            raise too_large(f"The text of {self.title} would take over 1 GiB. Leave its longest entries out.")
        return np.array(self.cells, str)

    def _as_numbers(self) -> Array:
        present = self._present
        if len(present) == len(self.cells) and all(map(_WHOLE.fullmatch, present.values())):
            return np.array(list(map(int, present.values())), I64)
        doubtful = "." if self.has_decimal_commas else ","
        marked = [row for row, cell in present.items() if doubtful in cell]
        if marked and not any(_settles(present[row]) for row in marked):
            raise self._refusal(
                marked[0], f"whose {doubtful!r} may be decimal or mark thousands. Add a decimal"
            )
        values = np.full(len(self.cells), np.nan, F64)
        values[list(present)] = [
            float(cell.replace(",", ".").replace("\u2212", "-")) for cell in present.values()
        ]
        return values

    def _as_dates(self) -> Array:
        found = {
            row: match.groups() for row, cell in self._present.items() if (match := _DATE.fullmatch(cell))
        }
        year_last = {row: parts for row, parts in found.items() if len(parts[0]) < 4}
        is_day_first = any(mark == "." or int(first) > 12 for first, mark, *_ in year_last.values())
        is_settled = is_day_first or any(int(parts[2]) > 12 for parts in year_last.values())
        dates = np.full(len(self.cells), "NaT", "M8[us]")
        for row, (year, _, month, day, hour, rest) in found.items():
            if row in year_last:
                if len(day) < 4 or not (is_settled or int(year) == int(month)):
                    raise self._refusal(row, "which can be read as two dates. Write it like 2001-01-31")
                year, month, day = (day, month, year) if is_day_first else (day, year, month)
            try:
                dates[row] = f"{year}-{month:0>2}-{day:0>2}T{hour or '':0>2}{rest or ''}"
            except ValueError:
                raise self._refusal(row, "which is no date. Write it like 2001-01-31") from None
        return dates
