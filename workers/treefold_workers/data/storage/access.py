"""Which locations a job may read and write."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from treefold_engine.errors import brief, invalid
from treefold_engine.settings import Limits
from treefold_workers.data.storage.local import LocalPath
from treefold_workers.data.storage.location import Fence, Location, forbidden
from treefold_workers.data.storage.s3 import SCHEME, S3Key

_ANY_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


def locate(url: str | os.PathLike[str]) -> Location:
    """A trusted location, such as the service's own storage."""
    text = os.fspath(url)
    return S3Key.parse(text) if text.startswith(SCHEME) else LocalPath(os.path.abspath(_plain(text)))


@dataclass(frozen=True)
class Access:
    roots: tuple[str, ...]
    """Absolute paths or s3:// prefixes. Relative paths start at the first."""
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

    def readable(self, uri: str, field: str) -> Location:
        roots = (*self.roots, *self.writable_roots)
        location = self._admit(uri, roots, field)
        if location is None:
            remedy = (
                f"Use a location under {', '.join(roots)}." if roots else "Start the service with --root."
            )
            raise forbidden(f"{brief(uri, 300)} is outside the roots. {remedy}", field)
        return location

    def writable(self, uri: str, field: str) -> Location:
        roots = self.roots if self.anywhere else self.writable_roots
        location = self._admit(uri, roots, field)
        if location is None:
            remedy = (
                f"Use a location under {', '.join(roots)}."
                if roots
                else "Start the service with --writable-root, or leave `output` out."
            )
            raise forbidden(f"{brief(uri, 300)} is outside the writable roots. {remedy}", field)
        # Overwriting a folder would delete whatever else is kept there.
        kept = (*self.roots, *self.writable_roots, *self.hidden)
        if any(f"{_resolved(folder)}/".startswith(f"{str(location).rstrip('/')}/") for folder in kept):
            raise forbidden(f"{brief(uri, 300)} is or holds a root. Name a location inside it.", field)
        return location

    def _admit(self, uri: str, roots: tuple[str, ...], field: str) -> Location | None:
        url = self._absolute(uri, roots, field)
        if url.startswith(SCHEME):
            key = S3Key.parse(url, field)
            if self.anywhere:
                return key
            fence = Fence(_s3_prefixes(roots), _s3_prefixes(self.hidden))
            return S3Key(key.bucket, key.key, fence) if fence.admits(str(key)) else None
        if not os.path.isabs(url):
            return None
        path = os.path.realpath(url)
        if self.anywhere:
            return LocalPath(path)
        fence = Fence(_real_folders(roots), _real_folders(self.hidden))
        return LocalPath(path, fence) if fence.admits(path) else None

    def _absolute(self, uri: str, roots: tuple[str, ...], field: str) -> str:
        if "\0" in uri or not _can_encode(uri):
            raise invalid(f"{brief(uri)} holds a character that no path can.", field)
        uri = _plain(uri)
        if uri.startswith(SCHEME):
            return uri
        if _ANY_SCHEME.match(uri):
            raise forbidden(f"{brief(uri)} cannot be under a root. Use a path or an s3:// URL.", field)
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
    return root.rstrip("/") if root.startswith(SCHEME) else os.path.realpath(root)


def _s3_prefixes(roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(root.rstrip("/") for root in roots if root.startswith(SCHEME))


def _real_folders(roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(os.path.realpath(root) for root in roots if not root.startswith(SCHEME))
