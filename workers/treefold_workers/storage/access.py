"""Which locations a job may read and write."""

import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.settings import Limits
from treefold_workers.storage.local import LocalPath
from treefold_workers.storage.location import Location, forbidden
from treefold_workers.storage.paths import holds
from treefold_workers.storage.sandbox import Sandbox
from treefold_workers.storage.urls import check_no_secret, is_url, parse_url
from treefold_workers.storage.web import HttpKey

_ALIASES = {"gcs": "gs", "abfs": "az"}
"""How fsspec also spells them."""


def locate(url: str | os.PathLike[str]) -> Location:
    """A trusted location, such as the service's own storage."""
    text = _plain(os.fspath(url))
    return parse_url(text) if is_url(text) else LocalPath(os.path.abspath(text))


@dataclass(frozen=True)
class Access:
    roots: tuple[str, ...]
    """Absolute paths or URLs. Relative paths start at the first."""
    writable_roots: tuple[str, ...] = ()
    """These can be read too. Relative outputs start at the first."""
    anywhere: bool = False
    """Read and write whatever the user can."""
    uploads: Mapping[str, str] = field(default_factory=dict)
    """Where the caller's uploads are, by id."""
    results: Mapping[str, str] = field(default_factory=dict)
    """Where the results of the caller's jobs are, by id."""
    limits: Limits = field(default_factory=Limits)
    hidden: tuple[str, ...] = ()
    """Locations that stay closed even under a root, such as the service's state."""
    snapshots: Mapping[str, str] = field(default_factory=dict)
    """Those that the job read before a restart."""

    def readable(self, uri: str, field: str) -> Location:
        roots = (*self.roots, *self.writable_roots)
        location = self._admit(uri, roots, field)
        if location is None:
            if roots:
                remedy = f"Use a location under {', '.join(roots)}."
            else:
                remedy = "Start the service with --root."
            raise forbidden(f"{brief(uri, 300)} is outside the roots. {remedy}", field)
        return location

    def referred(self, uri: str, referrer: Location) -> Location:
        """A file that another file names."""
        scheme, separator, rest = uri.partition("://")
        try:
            return self.readable(_ALIASES.get(scheme, scheme) + separator + rest, "source")
        except TreefoldError as error:
            raise TreefoldError(error.code, f"{referrer} refers to another file. {error.detail}") from None

    def writable(self, uri: str, field: str) -> Location:
        roots = self.roots if self.anywhere else self.writable_roots
        location = self._admit(uri, roots, field)
        if location is None:
            if roots:
                remedy = f"Use a location under {', '.join(roots)}."
            else:
                remedy = "Start the service with --writable-root, or leave `output` out."
            raise forbidden(f"{brief(uri, 300)} is outside the writable roots. {remedy}", field)
        if not location.writable:
            raise forbidden(f"{location} is on a web server, which can only be read. Use a bucket.", field)
        # Overwriting a folder would delete whatever else is kept there.
        kept = (*self.roots, *self.writable_roots, *self.hidden)
        if any(holds(str(location), _resolved(folder)) for folder in kept):
            raise forbidden(f"{brief(uri, 300)} is or holds a root. Name a location inside it.", field)
        return location

    def _admit(self, uri: str, roots: tuple[str, ...], field: str) -> Location | None:
        url = self._absolute(uri, roots, field)
        if is_url(url):
            key = parse_url(url, field)
            if isinstance(key, HttpKey):  # Most web servers make an ETag of the size and the time alone.
                key = replace(key, cache_scope=secrets.randbits(64))
            if self.anywhere:
                return key
            sandbox = Sandbox(_prefixes(roots), _prefixes(self.hidden))
            return replace(key, sandbox=sandbox) if sandbox.admits(str(key)) else None
        if not os.path.isabs(url):
            return None
        path = os.path.realpath(url)
        if self.anywhere:
            return LocalPath(path)
        sandbox = Sandbox(_real_folders(roots), _real_folders(self.hidden))
        return LocalPath(path, sandbox) if sandbox.admits(path) else None

    def _absolute(self, uri: str, roots: tuple[str, ...], field: str) -> str:
        check_no_secret(uri, field)
        if "\0" in uri or not _can_encode(uri):
            raise invalid(f"{brief(uri)} holds a character that no path can.", field)
        uri = _plain(uri)
        if is_url(uri):
            return uri
        if self.anywhere:
            uri = os.path.expanduser(uri)
        if os.path.isabs(uri) or not roots:
            return uri
        return f"{roots[0].rstrip('/')}/{'' if uri == '.' else uri.removeprefix('./')}"


def _plain(url: str) -> str:
    return url.removeprefix("file://") if url.startswith("file:///") else url


def _can_encode(uri: str) -> bool:
    try:
        uri.encode()
    except UnicodeError:
        return False
    return True


def _resolved(root: str) -> str:
    return str(parse_url(root)) if is_url(root) else os.path.realpath(root)


@lru_cache(maxsize=64)
def _prefixes(roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_resolved(root) for root in roots if is_url(root))


def _real_folders(roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(os.path.realpath(root) for root in roots if not is_url(root))
