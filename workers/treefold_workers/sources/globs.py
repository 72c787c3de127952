"""Patterns that name many files."""

import re
from fnmatch import fnmatchcase

from treefold_engine.errors import TreefoldError, brief, too_large, unreadable
from treefold_workers.storage import Access, Location
from treefold_workers.storage.location import Denied, forbidden
from treefold_workers.storage.opened import note_opened

_WILDCARD = re.compile(r"[*?\[]")
_DEEPEST = 32


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Puts `day2` before `day10`."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"(\d+)", name))], name


def expand(uri: str, access: Access, field: str) -> list[Location]:
    """What a path or pattern names. `**` stands for any folders; hidden names must be asked for."""
    parts = uri.rstrip("/").split("/")
    # A root's own name is never a pattern.
    plain = max((root.count("/") + 1 for root in access.roots if uri.startswith(root + "/")), default=0)
    first = next((n for n, part in enumerate(parts) if n >= plain and _WILDCARD.search(part)), None)
    literal = access.readable(uri, field)
    if first is None or _is_there(literal):
        note_opened(literal)
        return [literal]
    if ".." in parts[first:]:
        raise forbidden(f"The pattern {brief(uri, 300)} has '..' after a wildcard. Leave it out.", field)
    base = access.readable("/".join([*parts[:first], ""]) if first else ".", field)
    search = _GlobSearch(uri, access.limits.max_files)
    search.match(base, [part for part in parts[first:] if part not in ("", ".")], 0)
    if not search.found:
        raise unreadable(f"No file matches {brief(uri, 300)}. Check the pattern.", field)
    note_opened(*search.found.values())
    return [search.found[url] for url in sorted(search.found, key=natural_key)]


def _is_there(literal: Location) -> bool:
    """A server may deny a name that it lacks. If it denies more, the search will fail."""
    try:
        return literal.exists()
    except Denied:
        return False


class _GlobSearch:
    def __init__(self, pattern: str, most: int) -> None:
        self._pattern, self._most = pattern, most
        self._folders = 0
        self.found: dict[str, Location] = {}

    def match(self, location: Location, parts: list[str], depth: int) -> None:
        if not parts:
            self.found[str(location)] = location
            if len(self.found) > self._most:
                raise self._too_many("matches", "files")
            return
        part, *rest = parts
        if not _WILDCARD.search(part):
            child = location / location.unescape(part)
            if rest or child.exists():
                self.match(child, rest, depth)
            return
        self._folders += 1
        if self._folders > self._most or depth > _DEEPEST:
            raise self._too_many("searches", f"folders, or {_DEEPEST} deep")
        if part == "**":
            self.match(location, rest or ["*"], depth)
        pattern = location.unescape(part)
        for name, is_dir, _ in location.list():
            if name.startswith(".") and not part.startswith("."):
                continue
            child = location.child(name)
            if part == "**":
                if is_dir and not name.endswith(".zarr"):
                    self.match(child, parts, depth + 1)
            # A link that leaves the roots is listed as a file. Passing over it would drop data unseen.
            elif fnmatchcase(name, pattern) and (is_dir or not rest or (not child.remote and child.is_dir())):
                self.match(child, rest, depth + 1)

    def _too_many(self, verb: str, what: str) -> TreefoldError:
        return too_large(
            f"{brief(self._pattern, 300)} {verb} over {self._most:,} {what}. Narrow the pattern."
        )
