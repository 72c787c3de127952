"""Where a result may be put: away from what its job reads, and over nothing but a Zarr store."""

import json
import os
import re
from collections.abc import Iterable
from functools import cache

from treefold_engine.errors import TreefoldError, brief, too_large
from treefold_engine.settings import MIB
from treefold_workers.results.owners import Caller
from treefold_workers.storage import Location
from treefold_workers.storage.location import forbidden
from treefold_workers.storage.paths import caseless, holds, identity_of

NODE_FILES = ("zarr.json", ".zgroup", ".zarray")
DEEPEST = 100
"""Folders above an output. Python makes and removes folders by recursion, which ends near 1,000."""

_MOST_METADATA = 64 * MIB
# What Zarr's writers, netCDF-C and file browsers keep beside the nodes.
_BOOKKEEPING = re.compile(
    r"zarr\.json|\.z(group|array|attrs|metadata)|\.ncz(arr|group|array|attr)|\.DS_Store|Thumbs\.db"
    r"|.*\.[0-9a-f]{16,}\.partial"
)
_CHUNK = re.compile(r"(c|\d+)(\.\d+)*")
_WORK_FOLDER = re.compile(r"/\.treefold-(turns|[0-9a-f]{32}-\d+)(/|$)")


def check_target(target: Location, overwrite: bool, caller: Caller | None = None) -> None:
    """Raise unless a result may be put at `target`. Without a `caller`, whose it is does not matter."""
    if (depth := str(target).count("/")) > DEEPEST:
        detail = f"{brief(str(target))} is {depth:,} folders deep, and the limit is {DEEPEST}. Shorten it."
        raise too_large(detail, "output")
    if _WORK_FOLDER.search(caseless(str(target))):
        raise forbidden(f"{target} is where jobs prepare their outputs. Choose another.", "output")
    if caller:
        caller.check_owns_upwards(target)
    if not target.exists():
        return
    if not target.is_dir() or (_node_kind(target) is None and target.list()):
        raise _conflict(
            f"{target} exists and is not a Zarr store, so it is never overwritten. Choose another output."
        )
    if not overwrite:
        raise _conflict(f"{target} exists. Choose another output, or set 'overwrite'.")
    if stranger := _stranger_in(target, caller):
        raise _conflict(
            f"{target} is not a Zarr store alone: overwriting it would delete {stranger}. "
            "Move that away, or choose another output."
        )


def check_apart(target: str, opened: Iterable[str]) -> None:
    """Raise `conflict` if `target` is, holds or lies inside one of the `opened` locations."""
    identity, place = cache(identity_of), _real(target)
    for url in sorted(opened):
        real = _real(url)
        is_around = holds(place, real, identity)
        if holds(real, place, identity):
            relation = "is" if is_around else f"lies inside {url},"
        elif is_around:
            relation = f"holds {url},"
        else:
            continue
        raise _conflict(f"{target} {relation} a source among the job's inputs. Write somewhere else.")


def _conflict(detail: str) -> TreefoldError:
    return TreefoldError("conflict", detail, "output")


def _real(url: str) -> str:
    return url.rstrip("/") if "://" in url else os.path.realpath(url)


def _node_kind(folder: Location) -> str | None:
    """Whether it is an array or a group, by the content of the folder's metadata."""
    for name in NODE_FILES:
        if (folder / name).stamp() is None:
            continue
        try:
            document = json.loads((folder / name).read(_MOST_METADATA))
        except (ValueError, RecursionError):
            return None
        if not isinstance(document, dict) or document.get("zarr_format") not in (2, 3):
            return None
        kind = document.get("node_type") if name == "zarr.json" else name.removeprefix(".z")
        return kind if kind in ("array", "group") else None
    return None


def _stranger_in(store: Location, caller: Caller | None) -> Location | None:
    """A file or link that is neither metadata nor a chunk. Another caller's result in it raises."""
    waiting = [(store, False)]
    while waiting:
        folder, in_array = waiting.pop()
        entries = folder.list()
        if any(entry.name in NODE_FILES for entry in entries):
            kind = _node_kind(folder)
            if kind is None:
                return folder
            in_array = kind == "array"
            if caller and not in_array:
                caller.check_owns(folder, store)
        for name, is_dir, _ in entries:
            child = folder.child(name)
            is_chunk = in_array and _CHUNK.fullmatch(name) is not None
            if not child.remote and os.path.islink(str(child)):
                return child
            if is_dir:
                waiting.append((child, is_chunk))
            elif not (is_chunk or _BOOKKEEPING.fullmatch(name)):
                return child
    return None
