"""What is saved of a state and of a finished tile."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treefold_engine.dtypes import Array
from treefold_engine.planning import Report, Task
from treefold_engine.planning.growing import GrowingPass
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.view import memory_order
from treefold_workers.compute.kernels import states
from treefold_workers.saving.naming import StateName
from treefold_workers.storage import Location, Stamp
from treefold_workers.storage.file_log import FileVersions
from treefold_workers.tasks.folding import flat_shape


class SavedState(NamedTuple):
    """A record's heading. Its body is the state."""

    covers: frozenset[bytes]
    """The places of its leaves."""
    report: Report
    versions: frozenset[FileVersions]


class SavedFile(NamedTuple):
    name: str
    """Within its tile's `location`."""
    stamp: Stamp | None
    checksum: int | None
    content: bytes | None
    """Of a tile with doubts, whose files will be patched."""


class SavedTile(NamedTuple):
    """A record's heading is a list of these."""

    place: bytes
    report: Report
    versions: frozenset[FileVersions]
    location: str
    files: tuple[SavedFile, ...]


class Loading(NamedTuple):
    """The detail of a task that loads a state."""

    file: str
    name: StateName | None
    """If the state is a kept one."""


def tile_stamp(file: Location) -> Stamp | None:
    """Without the ctime, which changes when a later attempt takes the file over by a hard link."""
    stamp = file.stamp()
    return stamp and stamp._replace(ctime=0)


def as_recalled(report: Report) -> Report:
    return replace(report, bytes_read=0)


def _rows(name: StateName, task: Task) -> Array:
    counts = [len(groups) for groups in task.tile[: len(name.groups)]]
    return np.asarray(np.ravel_multi_index(np.ix_(*name.groups), counts)).ravel()


def own_groups(value: Sequence[Sequence[Array]], name: StateName, task: Task) -> Any:
    """A kept state holds only the groups that it has elements of."""
    if not name.groups:
        return value
    rows = _rows(name, task)
    return [[_in_order_of(field, rows) for field in fields] for fields in value]


def _in_order_of(field: Array, rows: Array) -> Array:
    if len(rows) == len(field):
        return field
    taken = np.empty_like(field, shape=(len(rows), *field.shape[1:]))
    for number, row in enumerate(rows):
        taken[number] = field[row]
    return taken


def all_groups(value: Sequence[Sequence[Array]], name: StateName, task: Task, part: GrowingPass) -> Any:
    """The other way round, with the groups as they are numbered now."""
    if math.prod(map(len, name.groups)) == math.prod(map(len, task.tile[: len(name.groups)])):
        return value
    device, rows, whole = Cpu(), _rows(name, task), []
    for member, fields in zip(part.members, value, strict=True):
        shape = flat_shape(member, task.tile)
        order = [0, *(axis + 1 for axis in memory_order(fields[0].strides[1:]))]
        empty = device.download(states.new_state(device, member.reducer, shape, order), shape)
        for target, field in zip(empty, fields, strict=True):
            target[rows] = field
        whole.append(empty)
    return whole
