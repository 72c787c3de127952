"""Comparing paths by what they are. One has several spellings where a disk ignores case or is mounted twice.

Paths here are absolute, with their links resolved. A URL has only one spelling.
"""

import os
import posixpath
import unicodedata
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress


def identity_of(path: str) -> Hashable:
    """The path itself if nothing is there, or if its file system gives every file the number 0."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path


def upwards(path: str) -> Iterator[str]:
    """The path, and the folders above it."""
    yield path
    while (above := posixpath.dirname(path)) not in (path, ""):
        yield (path := above)


def holds(outer: str, inner: str, identity: Callable[[str], Hashable] = identity_of) -> bool:
    """Whether `inner` is `outer` or lies inside it."""
    if not (outer.startswith("/") and inner.startswith("/")):
        return _starts(inner, outer)
    # What does not exist yet is known by its name, below the nearest folder that does.
    base = next((place for place in upwards(outer) if identity(place) != place), outer)
    aliases = (place for place in upwards(inner) if identity(place) == identity(base))
    below = outer.removeprefix(base)
    return holds_by_name(outer, inner) or any(_starts(inner, alias + below) for alias in aliases)


def holds_by_name(outer: str, inner: str) -> bool:
    """Numbers alone would not do: a FUSE mount that ignores case gives each spelling its own."""
    if _starts(inner, outer):
        return True
    return _starts(caseless(inner), caseless(outer)) and _starts(_as_listed(inner), _as_listed(outer))


def caseless(name: str) -> str:
    """A Mac also ignores how an accent is encoded."""
    return unicodedata.normalize("NFD", name).casefold()


def _starts(inner: str, outer: str) -> bool:
    return f"{inner}/".startswith(f"{outer.rstrip('/')}/")


def _as_listed(path: str) -> str:
    """With each name that exists spelled as its folder lists it."""
    found = "/"
    for name in filter(None, path.split("/")):
        spellings = []
        with suppress(OSError):
            if os.path.lexists(posixpath.join(found, name)) and name not in (listed := os.listdir(found)):
                spellings = [each for each in listed if caseless(each) == caseless(name)]
        found = posixpath.join(found, spellings[0] if spellings else name)
    return found
