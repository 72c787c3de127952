"""The lists of messages that NOAA (`.idx`) and ECMWF (`.index`) publish beside their files."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from treefold_engine.errors import TreefoldError
from treefold_engine.settings import MIB
from treefold_workers.formats.grib.headers import seconds_of
from treefold_workers.storage import Location

_MOST_BYTES = 64 * MIB
_NOAA_LABELS = {
    "level": re.compile(r"([1-9]\d*) (?:mb|hybrid level)"),
    "step": re.compile(r"(\d+) hour fcst"),
    "number": re.compile(r"ENS=\+(\d+)"),
}
_ECMWF_LABELS = {"level": "levelist", "step": "step", "number": "number"}


class Entry(NamedTuple):
    """One message."""

    start: int
    kind: str | None
    """Messages of one kind differ only in `labels`. None for one that has several fields."""
    labels: dict[str, Any]
    """Those that the index gives as plain numbers."""


def read_index(location: Location) -> list[Entry]:
    """Nothing if there is none that can be used, since the file itself says the same."""
    stem = location.name.rpartition(".")[0]
    names = [base + end for end in (".idx", ".index") for base in (location.name, stem) if base]
    for name in names:
        with suppress(TreefoldError, ValueError, LookupError, TypeError, AttributeError):
            if (file := location.parent.child(name).fetch(_MOST_BYTES)) is not None:
                with file:
                    lines = [line for line in file.read(0, file.size).decode().splitlines() if line.strip()]
                return list(_of_ecmwf(lines) if lines[0].startswith("{") else _of_noaa(lines))
    return []


def _of_noaa(lines: list[str]) -> Iterator[Entry]:
    """As in `7:52410:d=2024010100:TMP:500 mb:6 hour fcst:ENS=+1`."""
    rows = (line.split(":") for line in lines)
    for expected, (start, group) in enumerate(groupby(rows, lambda row: int(row[1])), 1):
        (number, _, date, *words), *others = group
        if int(number.partition(".")[0]) != expected:
            raise ValueError("it leaves messages out")
        labels: dict[str, Any] = {"time": _seconds(date.removeprefix("d="))}
        for axis, pattern in _NOAA_LABELS.items():
            for at, word in enumerate(words):
                if found := pattern.fullmatch(word):
                    labels[axis], words[at] = int(found[1]), word.replace(found[1], "#")
        yield Entry(start, None if others else ":".join(words), labels)


def _of_ecmwf(lines: list[str]) -> Iterator[Entry]:
    """A JSON object on each line, with MARS's keys."""
    rows = sorted(map(json.loads, lines), key=lambda row: int(row["_offset"]))
    if any(int(a["_offset"]) + int(a["_length"]) != int(b["_offset"]) for a, b in pairwise(rows)):
        raise ValueError("it leaves messages out")
    for row in rows:
        start, _ = int(row.pop("_offset")), row.pop("_length")
        labels: dict[str, Any] = {"time": _seconds(f"{row.pop('date')}{int(row.pop('time')):04}")}
        for axis, key in _ECMWF_LABELS.items():
            if str(row.get(key)).isdecimal() and (axis != "level" or row.get("levtype") in ("pl", "ml")):
                labels[axis], row[key] = int(row[key]), "#"
        yield Entry(start, json.dumps(row, sort_keys=True), labels)


def _seconds(digits: str) -> int:
    return seconds_of(datetime.fromisoformat(f"{digits[:8]}T{digits[8:12]}"))
