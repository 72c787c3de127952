"""How much a pass decodes. Every array is costed on its own grid, from a sample of the tasks and blocks."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from treefold_engine.chunking import Box, box_of
from treefold_engine.inputs import ArrayInfo
from treefold_engine.logical.nodes import Node, Take
from treefold_engine.logical.regions import Need
from treefold_engine.planning import tuning
from treefold_engine.planning.blocks import below
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.stored import (
    Runs,
    bytes_decoded,
    bytes_held,
    bytes_in,
    hull_of,
    runs_in_file,
    runs_of,
)

T = TypeVar("T")

SAMPLE = 24
_MOST_BLOCKS_LISTED = 30_000
_WORTH_HOLDING = 1.05
"""Holding chunks costs a copy of each."""
_DWARFS_A_BLOCK = 8 * tuning.BLOCK_BYTES["cpu"]
"""Holding a smaller chunk costs so little that its reader's own copy is not counted on."""


def sample(sides: Sequence[Sequence[T]], most: int = SAMPLE) -> tuple[list[tuple[T, ...]], float]:
    """Some ways to take an entry from each side, well spread, and how many each stands for."""
    count = math.prod(map(len, sides))
    if count <= most:
        return list(itertools.product(*sides)), 1
    # Each side is stratified, and walked with a stride of its own, so that they do not move together.
    strides = itertools.cycle(each for each in (1, 7, 11, 5, 13, 17) if math.gcd(each, most) == 1)
    picks = [
        [side[int((k * stride % most + k * 0.618 % 1) * len(side) / most)] for k in range(most)]
        for side, stride in zip(sides, strides, strict=False)
    ]
    return list(zip(*picks, strict=True)), count / most


def once(
    reading: Reading, spans: Runs, measure: Callable[[Runs, ArrayInfo], int] = bytes_decoded
) -> dict[Node, float]:
    """What a part of the frame decodes of each array, if no chunk is decoded twice."""
    boxes, weight = sample(spans)
    needs: dict[Node, list[Need]] = defaultdict(list)
    for box in boxes:
        for node, more in reading.needs(box).items():
            needs[node] += more
    found = {}
    for node, parts in needs.items():
        info = reading.stored[node].info
        together = measure(runs_of(parts, info), info)
        if parts[1:]:
            together = min(together, sum(measure(runs_of([part], info), info) for part in parts))
        whole = measure([[span] for span in box_of(info.shape)], info) if weight > 1 else together
        found[node] = min(together * weight, whole)
    return found


def effort(reading: Reading, spans: Runs) -> float:
    """What tiles are chosen by: the bytes decoded, and what the separate ranges of plain files cost."""
    total = sum(once(reading, spans).values())
    plain = {node for node, each in reading.stored.items() if not (each.info.chunk_bytes or each.is_staged)}
    for node, needs in reading.needs(hull_of(spans)).items() if plain and all(spans) else ():
        if node in plain:
            info = reading.stored[node].info
            total += tuning.BYTES_PER_RANGE * (runs_in_file(runs_of(needs, info), info) - 1)
    return total


def everything(reading: Reading) -> dict[Node, float]:
    """What the whole frame decodes of each array, if no chunk is decoded twice."""
    return once(reading, [[span] for span in box_of(reading.shape)])


class Cost(NamedTuple):
    reading: Reading
    """With the arrays that are worth holding."""
    reads: dict[Node, int]
    held_bytes: int


def cost_of(reading: Reading, tasks: Sequence[Runs], weight: float, room: int) -> Cost:
    """`tasks` are a sample of the pass's, each standing for `weight`. Chunks are held within `room` bytes."""
    streamed, held, resident = (Counter[Node]() for _ in range(3))
    listed = done = 0
    for spans in _interleaved(tasks):
        cuts = reading.cuts(spans)
        streamed.update(_streamed(reading, cuts))
        held.update({node: round(size) for node, size in once(reading, spans).items()})
        resident |= _resident(reading, spans, cuts)
        listed += sum(map(len, cuts))
        done += 1
        if listed > _MOST_BLOCKS_LISTED and done > 2:
            break
    weight *= len(tasks) / max(1, done)
    chosen, held_bytes = set(), 0
    for node in sorted(held, key=lambda node: held[node] - streamed[node]):
        if streamed[node] > _WORTH_HOLDING * held[node] and held_bytes + resident[node] <= room:
            chosen.add(node)
            held_bytes += resident[node]
    reads = {node: round(weight * (held if node in chosen else streamed)[node]) for node in held}
    return Cost(replace(reading, held=frozenset(chosen)), reads, held_bytes)


def _interleaved(tasks: Sequence[T]) -> Iterator[T]:
    """So that the first few are spread out too."""
    return (task for first in range(8) for task in tasks[first::8])


def _streamed(reading: Reading, cuts: Sequence[Sequence[range]]) -> Counter[Node]:
    blocks, weight = sample(cuts, SAMPLE // 2)
    total: Counter[Node] = Counter()
    for block in blocks:
        total.update({node: round(weight * size) for node, size in _decoded(reading, block).items()})
    for node in total:
        if reading.stored[node].info.chunk_bytes > _DWARFS_A_BLOCK:
            total[node] //= _blocks_in_a_row(reading, cuts, node)
    return total


def _decoded(reading: Reading, block: Box) -> dict[Node, int]:
    infos = {node: each.info for node, each in reading.stored.items()}
    return {
        node: sum(bytes_decoded(runs_of([need], infos[node]), infos[node]) for need in needs)
        for node, needs in reading.needs(block).items()
    }


def _blocks_in_a_row(reading: Reading, cuts: Sequence[Sequence[range]], node: Node) -> int:
    """How many follow one another within one of its chunks, which its reader then decodes once."""
    box, count = [along[0] for along in cuts], 1
    for axis in reversed(reading.order):
        box[axis] = range(cuts[axis][0].start, cuts[axis][-1].stop)
        if _decoded(reading, tuple(box)).get(node) != reading.stored[node].info.chunk_bytes:
            break
        count *= len(cuts[axis])
    return count


def _resident(reading: Reading, spans: Runs, cuts: Sequence[Sequence[range]]) -> Counter[Node]:
    """The most that is held at once. What lies behind along the slowest axis is not needed again."""
    hull = [[span] if along else [] for span, along in zip(hull_of(spans), spans, strict=True)]
    ahead = list(hull)
    for axis in [axis for axis in reading.order if len(cuts[axis]) > 1][:1]:
        middle = (len(cuts[axis]) - 1) // 2
        ahead[axis] = list(cuts[axis][middle : middle + 2])
    looked_up = {
        node.base for node in below(reading.roots, reading.stored) if isinstance(node, Take) and node.keys
    }
    most = once(reading, hull, bytes_in)
    passing = once(reading, ahead, bytes_held)
    lasting = once(reading, spans, bytes_held)
    chunks = {
        node: lasting[node] if node in looked_up else passing.get(node, lasting[node]) for node in lasting
    }
    return Counter({node: round(min(size, most[node])) for node, size in chunks.items()})
