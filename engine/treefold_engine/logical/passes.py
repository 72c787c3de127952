"""Cutting a logical plan into passes: which reductions are stored, and which walk the data together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from treefold_engine.expr.nodes import walk
from treefold_engine.logical.nodes import Node, Read, Take
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result, Scan

Root: TypeAlias = Reduction | Node
"""What a pass computes: a reduction, or an output that is a plain expression."""

MOST_NESTED = 6
"""Reductions within one another in a pass. Each widens the blocks of all those below it."""
MOST_TOGETHER = 32
"""Reductions in a pass. Their states share a task's memory."""


@dataclass(frozen=True)
class Cut:
    waves: list[list[list[Root]]]
    """The roots of each pass. A pass needs only those of earlier waves."""
    results: dict[Reduction, list[Result]]
    """What is used of each reduction."""
    scratch: list[Result]
    """Results that a later pass reads."""


def cut(outputs: Sequence[Node], fits_a_block: Callable[[Reduction], bool], sorts_apart: bool) -> Cut:
    """`sorts_apart`: folds run on another device than sorting does."""
    nodes = walk(outputs, lambda node: node.inputs)
    results: dict[Reduction, list[Result]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, Result):
            results[node.reduction].append(node)
    expressions = list(dict.fromkeys(node for node in outputs if not isinstance(node, Result)))
    pinned = [*outputs, *(node.base for node in nodes if isinstance(node, Take))]
    nested = _nested(list(results), expressions, pinned, fits_a_block)
    roots: list[Root] = [*(each for each in results if each not in nested), *expressions]
    reads = {root: list(_stored_below(root, nested)) for root in roots}
    wave: dict[Root, int] = {}
    for root in roots:
        earlier = (wave[node.reduction] for node in reads[root] if isinstance(node, Result))
        wave[root] = 1 + max(earlier, default=-1)
    alike: list[dict[Hashable, list[Root]]] = [defaultdict(list) for _ in range(1 + max(wave.values()))]
    for root in roots:
        is_apart = sorts_apart and isinstance(root, Reduction) and isinstance(root.method, Ranks)
        alike[wave[root]][_walk_of(root), is_apart].append(root)
    waves = [[group for each in kinds.values() for group in _sharing(each, reads)] for kinds in alike]
    scratch = dict.fromkeys(node for root in roots for node in reads[root] if isinstance(node, Result))
    return Cut(waves, dict(results), list(scratch))


def _walk_of(root: Root) -> Hashable:
    """Equal for roots that meet the same elements in the same order."""
    if isinstance(root, Node):
        return root.dims, root.shape
    frame = root.elements.dims, root.elements.shape
    if isinstance(root, Reduce):
        return frame, root.axes, root.keys
    return frame, root.cells, root.axis if isinstance(root, Scan) else None


def _sizes(root: Root) -> set[tuple[str, int]]:
    frame = root if isinstance(root, Node) else root.elements
    return set(zip(frame.dims, frame.shape, strict=True))


def _operands(root: Root) -> Iterable[Node]:
    return [root] if isinstance(root, Node) else root.inputs


def _nested(
    reductions: list[Reduction],
    expressions: list[Node],
    pinned: Sequence[Node],
    fits_a_block: Callable[[Reduction], bool],
) -> set[Reduction]:
    """The reductions that are computed block by block in the one pass that uses them, and never stored."""
    stored = {node.reduction for node in pinned if isinstance(node, Result)}
    users: dict[Reduction, dict[Root, int]] = defaultdict(dict)
    """The roots that each serves, and how deep below them it lies."""
    nested = set()
    users_first: list[Root] = [*expressions, *reversed(reductions)]
    for root in users_first:
        serves: dict[Root, int] = {root: 0}
        may_nest = isinstance(root, Reduction) and root not in stored and _may_nest(root, users[root])
        if isinstance(root, Reduction) and may_nest and fits_a_block(root):
            nested.add(root)
            serves = users[root]
        for used in _used_by(root):
            for user, depth in serves.items():
                users[used][user] = max(depth + 1, users[used].get(user, 0))
    return nested


def _used_by(root: Root) -> list[Reduction]:
    """The reductions whose results it uses directly."""
    nodes = walk(_operands(root), lambda node: () if isinstance(node, Result) else node.inputs)
    return [node.reduction for node in nodes if isinstance(node, Result)]


def _may_nest(reduction: Reduction, users: dict[Root, int]) -> bool:
    if reduction.keys or isinstance(reduction, Scan) or not reduction.is_free_of_chunking:
        return False
    if len({_walk_of(user) for user in users}) > 1 or max(users.values()) > MOST_NESTED:
        return False
    # Along a dimension that it lacks, a user would have it computed again and again.
    own = {dim for dim, _ in _sizes(reduction)}
    user = next(iter(users))
    theirs = {dim for dim, _ in _sizes(user)}
    return theirs <= own if isinstance(user, Reduction) else theirs == own


def _stored_below(root: Root, nested: set[Reduction]) -> Iterator[Node]:
    def is_stored(node: Node) -> bool:
        return isinstance(node, Read) or (isinstance(node, Result) and node.reduction not in nested)

    return filter(is_stored, walk(_operands(root), lambda node: () if is_stored(node) else node.inputs))


def _sharing(roots: list[Root], reads: dict[Root, list[Node]]) -> list[list[Root]]:
    """Only roots that share a large array gain by being together."""
    groups: list[tuple[list[Root], set[Node]]] = []
    for root in roots:
        largest = max((node.size for node in reads[root]), default=0)
        members = [root]
        arrays = {node for node in reads[root] if 4 * node.size >= largest}
        for group in [group for group in groups if group[1] & arrays]:
            if len(group[0]) + len(members) <= MOST_TOGETHER:
                groups.remove(group)
                members = group[0] + members
                arrays = group[1] | arrays
        groups.append((members, arrays))
    return [members for members, _ in groups]
