"""Object code kept on disk, so that a new process need not compile what an earlier one has.

Whoever can write there can run code in a worker. So what others own or may write is not used.
"""

import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

VARIABLE = "TREEFOLD_KERNEL_CACHE"
MOST_FILES = 20_000
"""About 6 KB each. Past this, the older half goes."""
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached_object(recipe: str, compile_: Callable[[], bytes]) -> bytes:
    """`recipe` holds all that the code depends on. A cache that fails only costs the time to compile."""
    name = hashlib.sha256(recipe.encode()).hexdigest() + _SUFFIX
    with suppress(OSError), _folder() as folder:
        return _read(folder, name)
    code = compile_()
    with suppress(OSError), _folder() as folder:
        _write(folder, name, code)
        if name.startswith("00"):  # One write in 256 counts the files.
            _prune(folder)
    return code


@contextmanager
def _folder() -> Iterator[int]:
    """A descriptor, so that the folder which was checked is the one that is used."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    path = Path(os.path.expanduser(os.environ.get(VARIABLE) or f"{caches}/treefold/kernels"))
    if not path.is_absolute():  # As `off` is.
        raise FileNotFoundError(path)
    path.mkdir(0o700, parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_private(folder)
        yield folder
    finally:
        os.close(folder)


def _require_private(descriptor: int) -> None:
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(folder: int, name: str) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder), "rb") as file:
        _require_private(file.fileno())
        checksum, code = file.read(_CHECKSUM_BYTES), file.read()
    if checksum != _checksum(name, code):
        raise OSError("damaged")
    return code


def _write(folder: int, name: str, code: bytes) -> None:
    draft = secrets.token_hex(8) + _SUFFIX
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
        file.write(_checksum(name, code) + code)
    os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _prune(folder: int) -> None:
    with os.scandir(folder) as entries:
        kernels = [entry for entry in entries if entry.name.endswith(_SUFFIX)]
        if len(kernels) > MOST_FILES:
            for entry in sorted(kernels, key=lambda entry: entry.stat().st_mtime)[: -MOST_FILES // 2]:
                os.unlink(entry.name, dir_fd=folder)
