"""How parts of a job are spelled in flags."""

import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from treefold_engine.errors import TreefoldError, brief, invalid

# The colons of a time of day do not end a range's part.
_RANGE_PART = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d(?::\d\d(?![\d-])){0,2}(?:\.\d+)?|[^:]*")
_FILE = re.compile(
    r"://|\.(nc4?|cdf|h(df)?5|he5|zarr|zip|np[yz]|tiff?|json|csv|parq(uet)?)/?(:[^:]*)?$", re.I
)
_OPERATION = re.compile(r"[<>=()&|~`+%]| [-*/] |\w\*+\w|\b(and|or|not) | (in|if) |\.days_in_month$")


def items(flags: Iterable[str] | None) -> list[str]:
    """The values of a flag that may repeat or hold commas."""
    return [item.strip() for flag in flags or () for item in flag.split(",") if item.strip()]


def one_or_more(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values or None


def by_key(flags: Iterable[str] | None) -> dict[str | None, list[str]]:
    """The values of a flag written `[KEY=]VALUES`. Those without a key are under None."""
    values: dict[str | None, list[str]] = {}
    for flag in flags or ():
        key, _, text = flag.rpartition("=")
        values.setdefault(key.strip() or None, []).extend(items([text]))
    return values


def edges(texts: list[str]) -> list[float]:
    return [number(edge, "--bins") for edge in texts]


def missing_values(flags: list[str]) -> list[float]:
    return [number(text, "--missing") for text in items(flags) if text.lower() != "none"]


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


def file_labels(flags: list[str]) -> str | list[Any]:
    """A date's pattern, or a label for each file."""
    return flags[0] if "%" in flags[0] else [_number_or_text(item) for item in items(flags)]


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


def positions(flags: Iterable[str] | None) -> dict[str, Any] | None:
    entries = by_dimension(flags, "--isel", "time=0:10").items()
    return {
        name: _selection(text, "--isel", lambda end: whole(end, "--isel")) for name, text in entries
    } or None


def labels(flags: Iterable[str] | None, variables: dict[str, Any]) -> dict[str, Any] | None:
    """Only the file's `variables` can tell whether 2000 is a number or a year."""
    chosen = {}
    for name, text in by_dimension(flags, "--sel", "time=2000:2009").items():
        coordinate = next((v for key, v in variables.items() if key.rpartition("/")[2] == name), None)
        chosen[name] = _selection(
            text, "--sel", str if coordinate and _is_text(coordinate) else _number_or_text
        )
    return chosen or None


def _is_text(coordinate: dict[str, Any]) -> bool:
    return coordinate["dtype"].startswith(("str", "datetime")) or " since " in str(
        coordinate["attrs"].get("units")
    )


def _selection(text: str, flag: str, read: Callable[[str], Any]) -> Any:
    """`VALUE` or `START:STOP[:STEP]`."""
    parts = _range_parts(text)
    if len(parts) > 3:
        raise invalid(f"{flag} takes one value or START:STOP:STEP, not {brief(text)}.")
    if len(parts) == 1:
        return read(text)
    start, stop, step = [*parts, ""][:3]
    return slice(
        read(start) if start else None, read(stop) if stop else None, whole(step, flag) if step else None
    )


def _range_parts(text: str) -> list[str]:
    parts, position = [], 0
    while position <= len(text) and (match := _RANGE_PART.match(text, position)):
        end = text.find(":", match.end())
        end = len(text) if end < 0 else end
        parts.append(text[position:end].strip())
        position = end + 1
    return parts


def _number_or_text(text: str) -> float | str:
    try:
        return number(text, "--sel")
    except TreefoldError:
        return text


def is_expression(text: str) -> bool:
    """As against a SOURCE, which may be a path on another machine."""
    return bool(_OPERATION.search(text)) and not (_FILE.search(text) or os.path.exists(text))


def source(text: str, first_file: str) -> dict[str, Any]:
    """`FILE`, `FILE:VARIABLE`, or the bare name of a variable in the first file."""
    if os.path.exists(text):
        return {"uri": text}
    uri, colon, variable = text.rpartition(":")
    if colon and not variable.startswith("//") and "}" not in variable:
        return {"uri": uri or first_file, "variable": variable}
    return {"uri": text} if re.search(r"[./]", text) else {"uri": first_file, "variable": text}
