"""A table in a CSV file, as spreadsheets save it. Each column is an array along the rows."""

from __future__ import annotations

import csv
import io
import json
from collections import Counter
from functools import partial
from itertools import islice
from typing import Self

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.errors import brief, human_bytes, invalid, suggest, too_large, unreadable
from treefold_engine.settings import MIB
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.csv_columns import Column, is_number, uses_decimal_commas
from treefold_workers.formats.layouts.layout import InMemory

MOST_BYTES = 64 * MIB
_SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = ";\t|,"
"""Commas come last, since they may be decimal."""
_SAMPLED_ROWS = 200
_TOTALS = ("total", "totals", "grand total", "sum")
_SHORT = {"latitude": "lat", "longitude": "lon", "long": "lon", "lng": "lon"}

Row = tuple[int, list[str]]
"""Its line, and its fields."""


class Csv(Container):
    """Text has no mark of its own, so this is the one format that is known by its name."""

    title = format = "CSV"

    def __init__(self, candidate: Candidate, content: bytes) -> None:
        super().__init__(candidate)
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise unreadable(
                f"{self.location} is not UTF-8 in line {line:,}. Save it as CSV UTF-8."
            ) from None
        separator = max(_SEPARATORS, key=partial(_regularity, text))
        header, rows = self._table(_rows(text, separator), separator)
        lines = [line for line, _ in rows]
        cells = {
            name: [each[at] if at < len(each) else "" for _, each in rows] for at, name in header.items()
        }
        commas = uses_decimal_commas(cells.values(), separator)
        self._columns = {name: Column(self.title_of(name), own, lines, commas) for name, own in cells.items()}
        self._dim, self._index = "row", ""

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        location, stamp = candidate.location, candidate.stamp
        if stamp is None or not stamp.size or not location.name.lower().endswith(_SUFFIXES):
            return None
        if stamp.size > MOST_BYTES:
            raise too_large(
                f"{location} takes {human_bytes(stamp.size)}; a CSV file may take {human_bytes(MOST_BYTES)}. "
                "Save it as NetCDF or Zarr."
            )
        with location.open(stamp) as file:
            return cls(candidate, bytes(file.read(0, stamp.size)))

    def _table(self, rows: list[Row], separator: str) -> tuple[dict[int, str], list[Row]]:
        """The columns' names by their places, and the rows below. Notes and totals are left out."""
        width = _usual_width(rows)
        least = min(width, max(2, width - 1))
        start = next((k for k, (_, fields) in enumerate(rows) if sum(map(bool, fields)) >= least), 0)
        if start and _are_values(rows[start][1]):  # Its header is too short.
            start -= 1
        if len(rows) < start + 2:
            raise unreadable(f"{self.location} has no rows below a header of names.")
        (line, names), *rows = rows[start:]
        while len(rows) > 1 and _is_a_footer(rows[-1][1], len(names)):
            rows.pop()
        header = {at: name for at, name in enumerate(names) if name}
        if _are_values(names):
            raise unreadable(f"Line {line:,} of {self.location} has numbers. Add a header of names above it.")
        if len(set(header.values())) < len(header):
            ((name, _),) = Counter(header.values()).most_common(1)
            raise unreadable(f"{self.location} has two columns named {brief(name)}. Rename one.")
        for line, fields in rows:
            if len(fields) > len(names):
                hint = " If its commas are decimal, separate the fields by semicolons." * (separator == ",")
                raise unreadable(
                    f"Line {line:,} of {self.location} has {len(fields)} fields, "
                    f"and its header {len(names)}.{hint}"
                )
        return header, [row for row in rows if row[1] != names]

    def index_by(self, name: str) -> None:
        index = self._found(name)
        if index is None:
            raise invalid(f"{self.location} has no column {brief(name)}. {suggest(name, self._columns)}")
        self._columns[index].check_distinct()
        self._columns = {name if own == index else own: each for own, each in self._columns.items()}
        self._dim = self._index = name

    def _found(self, name: str) -> str | None:
        """In any letter case, and `lat` for `Latitude`."""
        alike = [own for own in self._columns if _plain(own) == _plain(name)]
        return name if name in self._columns else alike[0] if len(alike) == 1 else None

    def _list_names(self) -> list[str]:
        return list(self._columns)

    def _read_array(self, name: str) -> StoredArray | None:
        if (own := self._found(name)) is None:
            return None
        values: Array = self._columns[own].values(may_be_text=own == self._index)
        attrs = {}
        if not self._index and values.dtype.kind != "U":  # Names then label the results.
            texts = (name for name, each in self._columns.items() if each.is_text and len(name.split()) == 1)
            attrs["coordinates"] = " ".join(texts)
        layout = partial(InMemory, np.asarray(values))
        return StoredArray(self.title_of(own), values.shape, values.dtype, layout, (self._dim,), attrs)


def _is_a_footer(fields: list[str], width: int) -> bool:
    is_a_note = len(fields) == 1 and width > 2 and not is_number(fields[0])
    return is_a_note or fields[0].lower().rstrip(":") in _TOTALS


def _are_values(fields: list[str]) -> bool:
    """Numbers name columns only if they count up, as years and months do."""
    numbers = list(filter(is_number, fields))
    in_order = sorted(set(numbers), key=lambda text: (len(text), text))
    return not all(map(str.isdigit, numbers)) or numbers != in_order


def _plain(name: str) -> str:
    return _SHORT.get(name.casefold(), name.casefold())


def _rows(text: str, separator: str, most: int | None = None) -> list[Row]:
    """Without blank rows, comments above the table, and empty fields at a row's end."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    for fields in islice(reader, most):
        fields = [each.strip() for each in fields]
        while fields and not fields[-1]:
            fields.pop()
        is_note = fields and fields[0].startswith(("# ", "sep=")) and (not rows or len(fields) == 1)
        if fields and not is_note:
            rows.append((reader.line_num, fields))
    return rows


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(fields) for _, fields in rows[:_SAMPLED_ROWS])
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _regularity(text: str, separator: str) -> int:
    """How many of the first rows the separator splits."""
    try:
        return sum(len(fields) > 1 for _, fields in _rows(text, separator, _SAMPLED_ROWS))
    except csv.Error:
        return 0
