"""Opening files with h5py so that they cannot lead it to any other file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.formats.container import parsing
from treefold_workers.open_files import most_kept
from treefold_workers.storage import Location, Stamp
from treefold_workers.storage.location import forbidden
from treefold_workers.storage.seekable import Seekable

_MOST_LINKS = 16
_MOST_KEPT_OPEN = 16

_kept: ContextVar[tuple[ExitStack, dict[Hdf5File, Any]] | None] = ContextVar("open files", default=None)


@contextmanager
def keeping_open() -> Iterator[None]:
    """Meanwhile the first few files are opened once, however many of their arrays are asked for."""
    with ExitStack() as stack:
        token = _kept.set((stack, {}))
        stack.callback(_kept.reset, token)
        yield


@dataclass(frozen=True)
class Hdf5File:
    location: Location
    stamp: Stamp

    @contextmanager
    def open(self, **options: Any) -> Iterator[Any]:
        with parsing(self.location, "HDF5"), ExitStack() as own:
            stack, roots = _kept.get() or (own, {})
            if options or (self not in roots and len(roots) >= min(_MOST_KEPT_OPEN, most_kept())):
                stack, roots = own, {}
            if self not in roots:
                roots[self] = self._opened(stack, options)
            yield roots[self]

    def _opened(self, stack: ExitStack, options: dict[str, Any]) -> Any:
        """h5py reads through our own file, so it takes no file lock and works on S3."""
        import h5py

        seekable = Seekable(stack.enter_context(self.location.open(self.stamp)), self.location.remote)
        if self.location.remote:
            seekable.read(1)  # Fetches the first page before h5py takes the lock that all threads share.
        return stack.enter_context(h5py.File(seekable, "r", **options))

    def check_unchanged(self) -> None:
        self.location.open(self.stamp).close()

    def dataset(self, root: Any, path: str) -> Any | None:
        """Links are followed one by one here, since HDF5 would follow an external one unasked."""
        import h5py

        node = root
        parts = path.split("/")
        followed = 0
        while parts:
            part = parts.pop(0)
            if part in ("", "."):
                continue
            link = node.get(part, getlink=True) if isinstance(node, h5py.Group) else None
            if link is None:
                return None
            if isinstance(link, h5py.HardLink):
                node = node[part]
            elif not isinstance(link, h5py.SoftLink):
                raise self._elsewhere(path, "an external link")
            elif (followed := followed + 1) > _MOST_LINKS:
                raise unreadable(f"The links to {path!r} in {self.location} go round in a circle.")
            else:
                node, parts = root, posixpath.join(node.name, link.path).split("/") + parts
        if not isinstance(node, h5py.Dataset):
            return None
        if node.is_virtual:
            raise self._elsewhere(path, "a virtual dataset")
        if node.external:
            raise self._elsewhere(path, "kept in external storage")
        return node

    def _elsewhere(self, path: str, what: str) -> TreefoldError:
        return forbidden(
            f"{path!r} in {self.location} is {what}, which could lead outside the roots. "
            "Name the file that holds the data."
        )
