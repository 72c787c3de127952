"""Which work is the same work: within one job by its place, and across refreshes by what it is made from."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import treefold_engine
from treefold_engine.arrays.evaluation import picked
from treefold_engine.arrays.progress import tick
from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.logical.nodes import Table
from treefold_engine.logical.reductions import Key
from treefold_engine.logical.regions import project
from treefold_engine.logical.sparse import OfPair
from treefold_engine.planning import Task
from treefold_engine.planning.growing import GrowingPass
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.tuning import BRANCHES
from treefold_workers.saving.fingerprints import Fingerprint, fingerprint_of
from treefold_workers.saving.identity import Identities
from treefold_workers.saving.node_fingerprints import NodeFingerprints
from treefold_workers.saving.record_store import FORMAT
from treefold_workers.tasks.prepared import Prepared


def place_of(task: Task) -> bytes:
    """What tells a leaf or a tile from the others of its job."""
    return fingerprint_of(task.kind, task.part, task.tile, task.reads, task.detail).digest[:16]


class StateName(NamedTuple):
    """Of a state, by what it is made from. It does not say how its groups are numbered."""

    fingerprint: Fingerprint
    groups: tuple[Array, ...]
    """For each key, those of the tile's groups that it has elements of."""
    leaves: int

    @property
    def is_kept(self) -> bool:
        """A leaf's, or that of a full subtree, which no growth will change."""
        leaves = self.leaves
        while leaves % BRANCHES == 0:
            leaves //= BRANCHES
        return leaves == 1 and self.fingerprint.caveat is None

    def file(self, read_digest: int) -> str:
        return fingerprint_of(self.fingerprint, read_digest).digest.hex()


def merged(names: Sequence[StateName]) -> StateName:
    groups = tuple(reduce(np.union1d, each) for each in zip(*(name.groups for name in names), strict=True))
    places = [list(map(np.searchsorted, groups, name.groups)) for name in names]
    fingerprint = fingerprint_of([name.fingerprint for name in names], places)
    return StateName(fingerprint, groups, sum(name.leaves for name in names))


class StateNames:
    def __init__(self, prepared: Prepared, earlier: Mapping[str, str] | None = None) -> None:
        self._plan, self._token, self._settings = prepared.plan, prepared.token, prepared.settings
        self._nodes = NodeFingerprints(prepared.sources, Identities(earlier))
        self._present = cache(_groups_present)

    @cached_property
    def _circumstances(self) -> Fingerprint:
        return fingerprint_of(FORMAT, treefold_engine.__version__, self._settings, self._plan.device)

    @cached_property
    def _of_job(self) -> Fingerprint:
        plan = self._plan
        outputs = [(each.name, each.shape, each.dtype, each.chunks, each.compressed) for each in plan.outputs]
        values = list(map(self._nodes.of_whole, plan.output_nodes))
        fingerprint = fingerprint_of(self._circumstances, outputs, values, list(map(_cutting, plan.passes)))
        return fingerprint_of(fingerprint, self._token) if fingerprint.is_unverifiable else fingerprint

    def prefix(self, read_digest: int) -> str:
        """Of the progress that was saved from the job's sources as they are now."""
        return fingerprint_of(self._of_job, read_digest).digest[:16].hex()

    def of(self, task: Task, inputs: Sequence[StateName | None]) -> StateName | None:
        """None unless it gives a state of a refreshable job."""
        if task.kind not in ("fold", "refold", "merge"):
            return None
        part = self._plan.passes[task.part]
        if not isinstance(part, GrowingPass):
            return None
        if task.kind == "merge":
            return merged([name for name in inputs if name is not None])
        name = self._of_leaf(part, task)
        if task.kind == "fold":
            return name
        return StateName(fingerprint_of(name.fingerprint, name.groups, task.detail), (), 1)

    def of_all(self, tasks: Sequence[Task]) -> list[StateName | None]:
        found: list[StateName | None] = []
        for task in tasks:
            tick()
            found.append(self.of(task, [found[used] for used in task.inputs]))
        return found

    def _of_leaf(self, part: GrowingPass, task: Task) -> StateName:
        first, nodes = part.members[0], self._nodes
        dims, keys = first.elements.dims, len(first.keys)
        spans = part.spans(task.tile, task.reads)
        boxes = list(product(*spans))
        codes = [
            self._codes(key, groups, dims, boxes) for key, groups in zip(first.keys, task.tile, strict=False)
        ]
        members = [
            (nodes.of_method(member), [nodes.within(member.elements.terms, dims, box) for box in boxes])
            for member in part.members
        ]
        # Where the bits follow the blocks, they are to be those of a fresh run too.
        follows_blocks = not all(each.is_free_of_chunking for each in part.members)
        blocks = list(map(list, part.reading.cuts(spans))) if follows_blocks else None
        fingerprint = fingerprint_of(
            self._circumstances, task.tile[keys:], boxes, blocks, members, [each for each, _ in codes]
        )
        return StateName(fingerprint, tuple(groups for _, groups in codes), 1)

    def _codes(self, key: Key, groups: range, dims: tuple[str, ...], boxes: list[Box]) -> tuple[Any, Array]:
        """What tells which elements share a group, and the groups, counted from the tile's first."""
        node = key.node
        if not isinstance(node, Table) or isinstance(node, OfPair):
            return (groups, [self._nodes.within([node], dims, box) for box in boxes]), np.arange(len(groups))
        fingerprint, present = self._present(node, groups, tuple(project(dims, box, node) for box in boxes))
        return fingerprint, present - groups.start


def _groups_present(node: Table, groups: range, boxes: tuple[Box, ...]) -> tuple[Fingerprint, Array]:
    parts = [picked(node.values, box).ravel() for box in boxes]
    codes = np.concatenate(parts) if parts else np.zeros(0, int)
    is_ours = (codes >= groups.start) & (codes < groups.stop)
    present = np.unique(codes[is_ours]).astype(np.int64)
    return fingerprint_of(node.dims, np.where(is_ours, np.searchsorted(present, codes), -1)), present


def _cutting(part: Pass) -> Any:
    writes = [stored.place for stored in part.writes.values()]
    tiling = part.region, part.tile, part.series, part.piece
    return type(part).__name__, tiling, part.leaves, part.reading.block, writes
