"""Moving a finished result to its job's `output`, so that no one sees a part of it there.

A job writes to `.treefold-<job>/new` beside the output. Publishing tags that result with the job's id, which
is how a repeat, after a kill at any point, knows whether the one at the output is already the new one.
"""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from treefold_engine.errors import TreefoldError
from treefold_engine.metadata.attributes import with_job
from treefold_workers.results.layout import METADATA, key_for, read_group_document
from treefold_workers.results.locks import lock_file_of, locked
from treefold_workers.results.owners import CALLER, JOB, Caller, owner_of, publisher_of
from treefold_workers.results.targets import NODE_FILES, check_target
from treefold_workers.storage import Location, locate
from treefold_workers.storage.local import sync_path
from treefold_workers.storage.location import unwritable

_PREFIX = ".treefold-"
_CLAIM = "claim"
"""On S3: holds the output's URL, from when its old content may be deleted."""
_COPIES_AT_ONCE = 16


def staging_for(target: Location, job_id: str) -> str:
    return str(target.parent / f"{_PREFIX}{key_for(job_id)}" / "new")


def is_staging(location: str) -> bool:
    """Whether it came from `staging_for`."""
    return locate(location).parent.name.startswith(_PREFIX)


def publish(staging: str, target: Location, overwrite: bool, caller: Caller | None = None) -> None:
    new = locate(staging)
    work = new.parent
    with locked(target, work) if target.remote else nullcontext(lambda: None) as check_lock:
        if not _is_published(work, target):
            # Asked before the check, so that a result which arrives after it is not replaced unchecked.
            replaces = overwrite and not target.remote and target.exists()
            if (work / _CLAIM).exists():
                _check_claim(new, target)
            else:
                check_target(target, overwrite, caller)
                _finish_off(new, caller)
            if target.remote:
                (work / _CLAIM).write(str(target).encode())
                _copy_over(new, target, check_lock)
            else:
                _swap(new, target, replaces, caller)
        (work / _CLAIM).delete_tree()  # Or a repeat would put this result over the next holder's.
    _clear(work)


def _check_claim(new: Location, target: Location) -> None:
    """While a killed service was away, another caller may have taken the place that it had emptied."""
    try:
        if owner := owner_of(new):
            owner.check_owns(target, target)
    except TreefoldError as error:
        if error.code == "forbidden":
            (new.parent / _CLAIM).delete_tree()
        raise


def _finish_off(new: Location, caller: Caller | None) -> None:
    document = read_group_document(new)
    job_id = new.parent.name.removeprefix(_PREFIX)
    writer = {JOB: job_id} | ({CALLER: caller.name} if caller else {})
    document["attributes"] = with_job(document["attributes"], job_id) | writer
    for name in filter(_is_draft, _files(new)):
        (new / name).delete_tree()
    (new / METADATA).write(json.dumps(document).encode(), durable=True)


def discard(staging: str) -> None:
    """Remove what a job staged. If it was stopped while publishing, the output is first made whole."""
    new = locate(staging)
    work = new.parent
    if not is_staging(staging):
        raise ValueError(f"{staging} did not come from staging_for")
    if (work / _CLAIM).exists():
        publish(staging, locate((work / _CLAIM).read().decode()), overwrite=True)
        return
    if work.remote:
        lock_file_of(work).delete_tree()
    for entry in (work / "old").list():
        if not (work.parent / entry.name).exists():
            _rename(work / "old" / entry.name, work.parent / entry.name)
    _clear(work)


def _is_published(work: Location, target: Location) -> bool:
    return publisher_of(target) == work.name.removeprefix(_PREFIX)


def _clear(work: Location) -> None:
    """Whatever could be taken for something to publish or restore goes first, atomically."""
    if not work.remote and (work / "old").exists():
        (work / "gone").delete_tree()
        _rename(work / "old", work / "gone")
    work.delete_tree()


def _swap(new: Location, target: Location, replaces: bool, caller: Caller | None) -> None:
    if replaces:
        aside = new.parent / "old" / target.name
        aside.delete_tree()
        _rename(target, aside)
    try:
        _rename(new, target)
    except TreefoldError:
        check_target(target, overwrite=False, caller=caller)  # Another job got there first.
        raise


def _rename(source: Location, target: Location) -> None:
    try:
        os.makedirs(str(target.parent), exist_ok=True)
        os.rename(str(source), str(target))
        sync_path(str(target.parent))
    except OSError as error:
        raise unwritable(target, f"{error.strerror or error}.") from error


def _copy_over(new: Location, target: Location, check_lock: Callable[[], None]) -> None:
    """S3 has no rename. Nothing opens a store without metadata, so that is deleted first and copied last."""

    def copy(name: str) -> None:
        check_lock()
        (new / name).copy_to(target / name)

    for name in sorted(filter(_is_metadata, _files(target)), key=lambda name: name.count("/")):
        (target / name).delete_tree()
    check_lock()
    target.delete_tree()
    names = list(_files(new))
    chunks = [name for name in names if not _is_metadata(name)]
    arrays = [name for name in names if _is_metadata(name) and name != METADATA]
    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        for batch in (chunks, arrays, [METADATA]):
            list(pool.map(copy, batch))


def _is_draft(name: str) -> bool:
    """A killed writer leaves a hidden file. No key of a result is hidden."""
    return name.rpartition("/")[2].startswith(".")


def _is_metadata(name: str) -> bool:
    return name.rpartition("/")[2] in (*NODE_FILES, ".zmetadata")


def _files(folder: Location) -> Iterator[str]:
    for entry in folder.list():
        if entry.is_dir:
            yield from (f"{entry.name}/{name}" for name in _files(folder / entry.name))
        else:
            yield entry.name
