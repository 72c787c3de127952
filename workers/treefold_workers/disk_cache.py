"""What is kept on disk so that a new process need not work it out again: kernels, and surveys of files.

Whoever can write there can run code in a worker. So what others own or may write is not used.
"""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@dataclass
class DiskCache:
    """A cache that fails only costs time. A key holds all that its content depends on."""

    kind: str
    most_bytes: int
    """Past this, the oldest go until half is left."""
    bytes_between_counts: int
    """So much is written, on average, before the folder's size is looked at again."""

    @property
    def variable(self) -> str:
        return f"TREEFOLD_{self.kind.upper()}_CACHE"

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), self._folder() as folder:
            return _read(folder, self._name(key))
        return None

    def put(self, key: str, content: bytes) -> None:
        with suppress(OSError), self._folder() as folder:
            _write(folder, self._name(key), content)
            if secrets.randbelow(self.bytes_between_counts) < len(content):
                self._prune(folder)

    def _name(self, key: str) -> str:
        return f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()}.{self.kind}"

    @contextmanager
    def _folder(self) -> Iterator[int]:
        """A descriptor, so that the folder which was checked is the one that is used."""
        caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        path = Path(os.path.expanduser(os.environ.get(self.variable) or f"{caches}/treefold/{self.kind}s"))
        if not path.is_absolute():  # As `off` is.
            raise FileNotFoundError(path)
        path.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _require_private(folder)
            yield folder
        finally:
            os.close(folder)

    def _prune(self, folder: int) -> None:
        with os.scandir(folder) as entries:
            files = {entry.name: entry.stat() for entry in entries if entry.name.endswith(f".{self.kind}")}
        size = sum(status.st_size for status in files.values())
        if size <= self.most_bytes:
            return
        for name in sorted(files, key=lambda name: files[name].st_mtime):
            if size > self.most_bytes // 2:
                os.unlink(name, dir_fd=folder)
                size -= files[name].st_size


def _require_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _read(folder: int, name: str) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        _require_private(file.fileno())
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    if checksum != _checksum(name, content):
        raise OSError("damaged")
    return content


def _write(folder: int, name: str, content: bytes) -> None:
    draft = secrets.token_hex(8) + name
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.write(_checksum(name, content) + content)
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
