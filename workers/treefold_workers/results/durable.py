"""Writing several files so that all of them survive a power cut, for less than the cost of each alone."""

import os
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from typing import TypeAlias

from treefold_engine.context import setting
from treefold_workers.storage import Location
from treefold_workers.storage.local import sync_path
from treefold_workers.storage.location import unwritable

FileContent: TypeAlias = tuple[Location, bytes | memoryview]

_AT_ONCE = 8
_unsynced: ContextVar[list[str] | None] = ContextVar("unsynced", default=None)
_syncers = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="treefold-sync")


def syncing_later() -> AbstractContextManager[list[str]]:
    """What is written meanwhile is listed, for the caller to `sync` together."""
    return setting(_unsynced, [])


def sync(group: Location, paths: Iterable[str]) -> None:
    """Side by side, so that one commit of the file system's journal serves them all."""
    try:
        list(_syncers.map(sync_path, set(paths)))
    except OSError as error:
        raise unwritable(group, f"{error.strerror or error}.") from error


def write_durably(group: Location, files: Iterable[FileContent]) -> None:
    """`files` lie in `group` or in the folders directly below it."""
    if group.remote:
        _upload(files)
        return
    # Even a group that exists may be another task's, which has not synced the folder above it yet.
    folders = [group, group.parent]
    while not folders[-1].is_dir():
        folders.append(folders[-1].parent)
    paths = []
    for file, content in files:
        file.write(content)
        paths.append(str(file))
    if paths:
        paths += [*map(os.path.dirname, paths), *map(str, folders)]
    if (unsynced := _unsynced.get()) is None:
        sync(group, paths)
    else:
        unsynced += paths


def _upload(files: Iterable[FileContent]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        pending: deque[Future[None]] = deque()
        for file, content in files:
            if len(pending) == _AT_ONCE:
                pending.popleft().result()
            pending.append(pool.submit(copy_context().run, file.write, content))
        for upload in pending:
            upload.result()
