"""How parts of a job are spelled in flags."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

from treefold_engine.errors import brief, invalid

# The colons of a time of day do not end a range's part.
_RANGE_PART = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d(?::\d\d(?![\d-])){0,2}(?:\.\d+)?|[^:]*")


def items(flags: Iterable[str] | None) -> list[str]:
    """The values of a flag that may repeat or hold commas."""
    return [item.strip() for flag in flags or () for item in flag.split(",") if item.strip()]


def whole(text: str, flag: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise invalid(f"{flag} needs a whole number, not {brief(text)}.") from None


def number(text: str, flag: str) -> float:
    try:
        return int(text) if re.fullmatch(r"[-+]?\d+", text) else float(text)
    except ValueError:
        raise invalid(f"{flag} needs a number, not {brief(text)}.") from None


def dimension(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def by_dimension(flags: Iterable[str] | None, flag: str, example: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    for item in items(flags):
        name, separator, value = (part.strip() for part in item.partition("=" if "=" in item else ":"))
        if not (name and separator and value):
            raise invalid(f"{flag} takes DIMENSION=VALUE, as in {flag} {example}, not {brief(item)}.")
        if name in entries:
            raise invalid(f"{flag} names {name!r} twice.")
        entries[name] = value
    return entries


def sizes(flags: Iterable[str] | None, flag: str) -> dict[str, int]:
    return {name: whole(size, flag) for name, size in by_dimension(flags, flag, "time=5").items()}


def selection(flags: Iterable[str] | None, flag: str) -> dict[str, Any] | None:
    """`DIM=VALUE` or `DIM=START:STOP[:STEP]`, by label for --sel and by position for --isel."""
    by_label = flag == "--sel"
    chosen: dict[str, Any] = {}
    for name, text in by_dimension(flags, flag, "time=2000:2009" if by_label else "time=0:10").items():
        parts = _range_parts(text)
        if len(parts) > 3:
            raise invalid(f"{flag} takes one value or START:STOP:STEP, not {brief(text)}.")
        values = [
            None if not part else _label(part) if by_label and position < 2 else whole(part, flag)
            for position, part in enumerate(parts)
        ]
        chosen[name] = values[0] if len(parts) == 1 else slice(*values)
    return chosen or None


def _range_parts(text: str) -> list[str]:
    parts, position = [], 0
    while position <= len(text) and (match := _RANGE_PART.match(text, position)):
        end = text.find(":", match.end())
        end = len(text) if end < 0 else end
        parts.append(text[position:end].strip())
        position = end + 1
    return parts


def _label(text: str) -> float | str:
    """A number, unless it is quoted or has a leading zero, as the year 0850 does."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if re.fullmatch(r"[-+]?(?!0\d)(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) and math.isfinite(float(text)):
        return number(text, "--sel")
    return text


def source(text: str, first_file: str) -> dict[str, Any]:
    """`FILE`, `FILE:VARIABLE`, or the bare name of a variable in the first file."""
    if os.path.exists(text):
        return {"uri": text}
    uri, colon, variable = text.rpartition(":")
    if colon and not variable.startswith("//"):
        return {"uri": uri or first_file, "variable": variable}
    return {"uri": text} if re.search(r"[./]", text) else {"uri": first_file, "variable": text}
