"""Paths on this machine."""

from __future__ import annotations

import builtins
import errno
import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.storage.file_log import note_written
from treefold_workers.storage.files import Bytes, Stamp, changed
from treefold_workers.storage.local_file import LocalFile, cannot_read, stamp_of
from treefold_workers.storage.location import Entry, Location, flat, forbidden, unwritable
from treefold_workers.storage.sandbox import Sandbox

# Without O_NONBLOCK, opening a FIFO waits for a writer.
_READING = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY
_NOT_THERE = (FileNotFoundError, NotADirectoryError)
_HAS_PROC = os.path.isdir("/proc/self/fd")


@dataclass(frozen=True, slots=True)
class LocalPath(Location):
    path: str
    sandbox: Sandbox | None = None
    """Checked at every use, since links can appear at any time. None for trusted paths."""

    remote = False

    def __str__(self) -> str:
        return self.path

    def child(self, name: str) -> LocalPath:
        return LocalPath(f"{self.path.rstrip('/')}/{name}", self.sandbox)

    @property
    def parent(self) -> LocalPath:
        return LocalPath(os.path.dirname(self.path), self.sandbox)

    def _real(self) -> str:
        if self.sandbox is None:
            return self.path
        real = os.path.realpath(self.path)
        self._admit(real)
        return real

    def _admit(self, real: str) -> None:
        if self.sandbox is not None and not self.sandbox.admits(real):
            raise forbidden(f"{self.path} leads outside the roots. Keep links' targets under a root.")

    def _status(self) -> os.stat_result | None:
        try:
            return os.stat(self._real())
        except _NOT_THERE:
            return None
        except OSError as error:
            raise cannot_read(self.path, error) from error

    def stamp(self) -> Stamp | None:
        status = self._status()
        return None if status is None or stat.S_ISDIR(status.st_mode) else stamp_of(status)

    def is_dir(self) -> bool:
        status = self._status()
        return status is not None and stat.S_ISDIR(status.st_mode)

    def list(self) -> builtins.list[Entry]:
        """Links that lead outside the roots, or nowhere, are listed as empty files."""
        try:
            with os.scandir(self._real()) as entries:
                return sorted(map(self._entry, entries))
        except _NOT_THERE:
            return []
        except OSError as error:
            raise cannot_read(self.path, error) from error

    def _entry(self, entry: os.DirEntry[str]) -> Entry:
        with suppress(OSError, TreefoldError):
            if entry.is_symlink() or (self.sandbox and self.sandbox.may_hide(entry.name)):
                self.child(entry.name)._real()
            if entry.is_dir():
                return Entry(entry.name, True, 0)
            return Entry(entry.name, False, entry.stat().st_size)
        return Entry(entry.name, False, 0)

    def open(self, stamp: Stamp | None = None) -> LocalFile:
        file = self.fetch()
        if file is None:
            raise self.missing() if stamp is None else changed(self)
        if stamp is not None and file.stamp != stamp:
            file.close()
            raise changed(self)
        return file

    def fetch(self, most: int | None = None) -> LocalFile | None:
        try:
            descriptor = self._open_descriptor()
            if descriptor is None:
                return None
            try:
                if self.sandbox is not None and _HAS_PROC:
                    # Asking what was opened is quicker than resolving the path, and cannot be raced.
                    self._admit(os.readlink(f"/proc/self/fd/{descriptor}"))
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    raise unreadable(f"{self.path} is a folder, pipe or device where a file should be.")
                self.check_size(status.st_size, most)
            except BaseException:
                os.close(descriptor)
                raise
        except OSError as error:
            raise cannot_read(self.path, error) from error
        return LocalFile(self.path, descriptor, stamp_of(status))

    def _open_descriptor(self) -> int | None:
        if _HAS_PROC:
            try:
                return os.open(self.path, _READING | os.O_NOFOLLOW)
            except OSError:
                pass  # The roots are checked first, so that no error tells what exists outside them.
        try:
            return os.open(self._real(), _READING)
        except _NOT_THERE:
            if os.path.islink(self.path):
                raise unreadable(f"{self.path} is a link to a file that does not exist.") from None
            return None

    def write_stream(self, pieces: Iterable[Bytes], durable: bool = False) -> int:
        folder = self.parent._real()
        draft = os.path.join(folder, f".{secrets.token_hex(8)}.partial")
        try:
            with self._writing():
                _make_folder(folder, durable)
                with builtins.open(draft, "xb") as file:
                    size = sum(file.write(flat(piece)) for piece in pieces)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                os.replace(draft, os.path.join(folder, self.name))
                if durable:
                    sync_path(folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
        note_written(self)
        return size

    def delete_tree(self) -> None:
        path = os.path.join(self.parent._real(), self.name)
        with self._writing():
            while os.path.lexists(path):
                with suppress(FileNotFoundError):  # Another process is deleting it too.
                    if stat.S_ISDIR(os.lstat(path).st_mode):
                        shutil.rmtree(path)
                    else:
                        os.unlink(path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise unwritable(self, "the disk is full. Free some space, then try again.") from error
            raise unwritable(self, f"{error.strerror or error}.") from error


def sync_path(path: str) -> None:
    """Make a file's content, or a folder's list of names, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        # macOS leaves it in the drive's own cache. Emptying that is slow, and serves the folder's files too.
        if hasattr(fcntl, "F_FULLFSYNC") and os.path.isdir(path):
            with suppress(OSError):  # Network disks lack it.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def _make_folder(folder: str, durable: bool) -> None:
    if os.path.isdir(folder):
        return
    above = os.path.dirname(folder)
    _make_folder(above, durable)
    with suppress(FileExistsError):
        os.mkdir(folder)
    if durable:
        sync_path(above)
