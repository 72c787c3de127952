"""Writing several files so that all of them survive a power cut, for less than the cost of each alone."""

import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias

from treefold_workers.data.storage import Location
from treefold_workers.data.storage.local import sync_path
from treefold_workers.data.storage.location import unwritable
from treefold_workers.data.storage.witnessing import note_written

File: TypeAlias = tuple[Location, bytes | memoryview]

_UPLOADS_AT_ONCE = 8


def write_durably(group: Location, files: Iterable[File]) -> None:
    """`files` lie in `group` or in the folders directly below it."""
    if group.remote:
        _upload(files)
        return
    # Even a group that exists may be another task's, which has not synced the folder above it yet.
    folders = [group, group.parent]
    while not folders[-1].is_dir():
        folders.append(folders[-1].parent)
    paths = []
    try:
        for file, content in files:
            file.write(content)
            note_written(file)
            paths.append(str(file))
            _start_flushing(str(file))
        if not paths:
            return
        for path in dict.fromkeys([*paths, *map(os.path.dirname, paths), *map(str, folders)]):
            sync_path(path)
    except OSError as error:
        raise unwritable(group, f"{error.strerror or error}.") from error


def _start_flushing(path: str) -> None:
    """Linux then writes the files side by side, and one commit of its journal serves them all."""
    if hasattr(os, "posix_fadvise"):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)


def _upload(files: Iterable[File]) -> None:
    with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
        pending: deque[Future[None]] = deque()
        for file, content in files:
            if len(pending) == _UPLOADS_AT_ONCE:
                pending.popleft().result()
            note_written(file)
            pending.append(pool.submit(file.write, content))
        for upload in pending:
            upload.result()
