"""What every step has to work with: its input, block by block, and a place for its results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, NamedTuple

from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.errors import TreefoldError
from treefold_engine.outputs import Output
from treefold_engine.planning import Plan, Report, Step
from treefold_engine.planning.stages import MOST_ABSENT_NAMED
from treefold_engine.reducers.reducer import Reducer
from treefold_workers.binding import Bound
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels.feed import Feed, Stored, elements
from treefold_workers.compute.kernels.fold import labelled
from treefold_workers.data import results
from treefold_workers.data.sources.protocol import Source


class Partial(NamedTuple):
    """What one step hands to the next. A tuple, so that Dask can see the size of the arrays in it."""

    value: Any
    absent: frozenset[str]


@dataclass
class Task:
    bound: Bound
    plan: Plan
    step: Step
    location: str
    device: Device
    checkpoint: Callable[[], None]
    absent: set[str] = field(default_factory=set)
    warnings: set[str] = field(default_factory=set)

    def feeds(self, boxes: Iterable[Box]) -> Iterator[tuple[Box, Feed]]:
        """Each box with its elements, which last until the next is asked for."""
        bound = self.bound
        sources = [*bound.operands, bound.weights, bound.where, bound.groups]
        present = {number: source for number, source in enumerate(sources) if source is not None}
        own, *copies = tee(boxes, 1 + len(present))
        with ExitStack() as stack:
            readers = {
                number: stack.enter_context(closing(source.blocks(_broadcast(copy, source))))
                for (number, source), copy in zip(present.items(), copies, strict=True)
            }
            for box in own:
                self.checkpoint()
                stored: list[Any] = [None] * len(sources)
                for number, reader in readers.items():
                    block = next(reader)
                    self.note_absent(block.absent)
                    stored[number] = Stored(self.device.upload(block.values), block.decoding)
                *operands, weights, mask, labels = stored
                feed = elements(operands, weights, mask, self.plan.skipna)
                yield box, labelled(feed, labels.view, self.step.tile[0].start) if labels else feed
            for reader in readers.values():
                next(reader, None)  # At its end, a reader checks that its file has not changed.

    def leaf_feeds(self) -> Iterator[tuple[Box, Feed]]:
        return self.feeds(self.plan.reading.blocks(self.step.reads, self.step.tile[0]))

    def corner_in_tile(self, box: Box) -> list[int]:
        """Where a block's first element lands among the tile's cells, leaving out the group axis."""
        sides = enumerate(zip(box, self.step.tile[1:], strict=True))
        return [
            0 if axis in self.plan.reading.axes else span.start - cells.start for axis, (span, cells) in sides
        ]

    def note_absent(self, names: Iterable[str]) -> None:
        if len(self.absent) < MOST_ABSENT_NAMED:
            self.absent.update(names)

    def hand_on(self, value: Any) -> Partial:
        return Partial(value, frozenset(self.absent))

    def split_finish(
        self, reducer: Reducer, finished: tuple[Array, ...]
    ) -> tuple[dict[str, Array], tuple[Array, ...]]:
        """The outputs by name, and where each doubt holds. Faults are raised, or noted as warnings."""
        values = iter(finished)
        outputs = {output.name: next(values) for output in reducer.outputs}
        for fault in reducer.faults:
            if next(values).any():
                if fault.code is not None:
                    raise TreefoldError(fault.code, fault.detail)
                self.warnings.add(fault.detail)
        return outputs, tuple(values)

    def write(self, values: Mapping[str, Array], doubtful: Box | None = None) -> Report:
        """Store the tile's outputs. The first tile describes the whole result too."""
        for output in self.outputs(values):
            results.write_box(
                self.location, output, *self.plan.layout.place(self.step.tile, values[output.name])
            )
        if self.step.part == 0 and not self.step.exact and not any(span.start for span in self.step.tile):
            absent = results.write_metadata(
                self.location, self.plan.outputs, self.bound.labels, self.plan.keeps_skipna
            )
            self.note_absent(absent)
        return Report(frozenset(self.absent), doubtful, frozenset(self.warnings))

    def outputs(self, names: Iterable[str]) -> list[Output]:
        by_name = {output.name: output for output in self.plan.outputs}
        return [by_name[name] for name in names]


def _broadcast(boxes: Iterable[Box], source: Source) -> Iterator[Box]:
    shape = source.info.shape
    return (tuple(range(1) if n == 1 else span for n, span in zip(shape, box, strict=True)) for box in boxes)
