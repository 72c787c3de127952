"""Patterns that name many files."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from treefold_engine.errors import TreefoldError, brief, too_large, unreadable
from treefold_workers.sources.patterns import Fields, Pattern, first_field, natural_key
from treefold_workers.storage import Access, Location
from treefold_workers.storage.location import Denied, forbidden
from treefold_workers.storage.opened import note_opened

_WILDCARD = re.compile(r"[*?\[]")
_DEEPEST = 32


class Match(NamedTuple):
    location: Location
    fields: Fields


def expand(uri: str, access: Access, field: str) -> list[Match]:
    """What a path or pattern names. `**` stands for any folders; hidden names must be asked for."""
    parts = uri.rstrip("/").split("/")
    # A root's own name is never a pattern.
    plain = max((root.count("/") + 1 for root in access.roots if uri.startswith(root + "/")), default=0)
    first = next((n for n, part in enumerate(parts) if n >= plain and _WILDCARD.search(part)), None)
    if (start := first_field(uri, len("/".join(parts[:plain])))) is not None:
        first = min(uri.count("/", 0, start), len(parts) if first is None else first)
    literal = access.readable(uri, field)
    if first is None or _is_there(literal):
        note_opened(literal)
        return [Match(literal, {})]
    base = access.readable("/".join([*parts[:first], ""]) if first else ".", field)
    glob = "/".join(part for part in parts[first:] if part not in ("", "."))
    pattern = None if start is None else Pattern(glob, base.unescape)
    parts = (pattern.glob if pattern else glob).split("/")
    if ".." in parts:
        raise forbidden(f"The pattern {brief(uri, 300)} has '..' after a wildcard. Leave it out.", field)
    search = _GlobSearch(uri, access.limits.max_files, pattern)
    search.match(base, parts, ())
    if not search.found:
        raise unreadable(f"No file matches {brief(uri, 300)}. Check the pattern.", field)
    note_opened(*(match.location for match in search.found.values()))
    return [search.found[url] for url in sorted(search.found, key=natural_key)]


def _is_there(literal: Location) -> bool:
    """A server may deny a name that it lacks. If it denies more, the search will fail."""
    try:
        return literal.exists()
    except Denied:
        return False


class _GlobSearch:
    def __init__(self, uri: str, most: int, pattern: Pattern | None) -> None:
        self._uri, self._most, self._pattern = uri, most, pattern
        self._folders = 0
        self.found: dict[str, Match] = {}

    def match(self, location: Location, parts: list[str], names: tuple[str, ...]) -> None:
        """`names` led from the start of the search to `location`."""
        if not parts:
            fields = self._pattern.fields_of("/".join(names)) if self._pattern else {}
            if fields is not None:
                self.found[str(location)] = Match(location, fields)
            if len(self.found) > self._most:
                raise self._too_many("matches", "files")
            return
        part, *rest = parts
        if not _WILDCARD.search(part):
            child = location / location.unescape(part)
            if rest or child.exists():
                self.match(child, rest, (*names, location.unescape(part)))
            return
        self._folders += 1
        if self._folders > self._most or len(names) > _DEEPEST:
            raise self._too_many("searches", f"folders, or {_DEEPEST} deep")
        if part == "**":
            self.match(location, rest or ["*"], names)
        pattern = location.unescape(part)
        for name, is_dir, _ in location.list():
            if name.startswith(".") and not part.startswith("."):
                continue
            child = location.child(name)
            if part == "**":
                if is_dir and not name.endswith(".zarr"):
                    self.match(child, parts, (*names, name))
            # A link that leaves the roots is listed as a file. Passing over it would drop data unseen.
            elif fnmatchcase(name, pattern) and (is_dir or not rest or (not child.remote and child.is_dir())):
                self.match(child, rest, (*names, name))

    def _too_many(self, verb: str, what: str) -> TreefoldError:
        return too_large(f"{brief(self._uri, 300)} {verb} over {self._most:,} {what}. Narrow the pattern.")
