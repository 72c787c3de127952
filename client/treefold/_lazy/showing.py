"""How lazy arrays and datasets look, in text and in a notebook."""

import re
from collections.abc import Mapping
from typing import Any

from treefold._html import sections_html
from treefold._lazy.value import Value
from treefold_engine.errors import human_bytes

MOST_ROWS = 40
WIDTH = 110

Rows = list[tuple[str, ...]]


def text(kind: str, frame: Value, variables: Mapping[str, Value] | None, attrs: Mapping[str, Any]) -> str:
    lines = [f"<{_title(kind, frame, variables)}>"]
    for heading, rows in _sections(frame, variables, attrs).items():
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append(f"{heading}:")
        lines += [_cut("  " + "  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]
    return "\n".join(lines)


def html(kind: str, frame: Value, variables: Mapping[str, Value] | None, attrs: Mapping[str, Any]) -> str:
    return sections_html(_title(kind, frame, variables), _sections(frame, variables, attrs))


def _title(kind: str, frame: Value, variables: Mapping[str, Value] | None) -> str:
    sizes = ", ".join(f"{dim}: {size}" for dim, size in frame.sizes.items())
    size = sum(
        each.size * each.dtype.itemsize for each in ([frame] if variables is None else variables.values())
    )
    name = f" {frame.name!r}" if frame.name else ""
    dtype = f" {frame.dtype}" if variables is None else ""
    return f"treefold.{kind}{name} ({sizes}){dtype}, {human_bytes(size)}"


def _sections(
    frame: Value, variables: Mapping[str, Value] | None, attrs: Mapping[str, Any]
) -> dict[str, Rows]:
    sections: dict[str, Rows] = {
        "Values": [(_preview(frame),)] if frame.known is not None else [],
        "Coordinates": [_row(name, each) for name, each in frame.coords.items()],
        "Data variables": [_row(name, each) for name, each in (variables or {}).items()],
        "Attributes": [(str(name), _cut(" ".join(str(each).split()))) for name, each in attrs.items()],
    }
    return {heading: _first_rows(rows) for heading, rows in sections.items() if rows}


def _first_rows(rows: Rows) -> Rows:
    more = (f"and {len(rows) - MOST_ROWS} more", *[""] * (len(rows[0]) - 1))
    return rows if len(rows) <= MOST_ROWS else [*rows[:MOST_ROWS], more]


def _row(name: str, value: Value) -> tuple[str, ...]:
    return name, f"({', '.join(value.dims)})", str(value.dtype), _preview(value)


def _preview(value: Value) -> str:
    if value.known is None:
        units = f"[{value.attrs['units']}]" if "units" in value.attrs else ""
        return f"{value.attrs.get('long_name', '')} {units}".strip()
    flat = value.known.flat
    shown = [*flat] if value.size <= 5 else [flat[0], flat[1], "...", flat[value.size - 1]]
    return " ".join(re.sub(r"(?<=\d)[T ]00:00:00(\.0+)?$|(?<=:\d\d)\.0+$", "", str(each)) for each in shown)


def _cut(line: str) -> str:
    return line if len(line) <= WIDTH else line[: WIDTH - 3] + "..."
