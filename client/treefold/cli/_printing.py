"""Text for a terminal. Names come from files, so their control characters are spelled out, never obeyed."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def say(*lines: str) -> None:
    _write(lines, sys.stdout)


def complain(*lines: str) -> None:
    _write(lines, sys.stderr)


def _write(lines: Iterable[str], stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
