"""Where a task's values go: to the job's result, and to scratch storage for later passes."""

from dataclasses import replace

import numpy as np

from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.source import Block, Source
from treefold_engine.chunking import Box
from treefold_engine.decoding import decode_array, with_gaps
from treefold_engine.dtypes import has_nan
from treefold_engine.inputs import Decoding
from treefold_engine.logical.nodes import Node
from treefold_engine.outputs import Output
from treefold_engine.planning import Report
from treefold_engine.planning.stored import Scratch, StoredNode
from treefold_workers import results
from treefold_workers.formats.layouts.slabs import InSlabs
from treefold_workers.results import gaps as result_gaps
from treefold_workers.results.scratch import ScratchArray, scratch_folder
from treefold_workers.tasks.work import Work


def source_of(work: Work, stored: StoredNode) -> Source:
    if isinstance(stored.place, Scratch):
        return _scratch(work, stored)
    source = work.prepared.sources[stored.place]
    return InSlabs(source, stored.info, work.cursors) if stored.is_in_slabs else source


def _scratch(work: Work, stored: StoredNode) -> ScratchArray:
    assert isinstance(stored.place, Scratch)
    return ScratchArray(scratch_folder(work.location), stored.place, stored.info)


def _outputs(work: Work, node: Node) -> list[Output]:
    stored = work.part.writes.get(node)
    if stored and stored.is_staged:
        return []
    pairs = zip(work.plan.outputs, work.plan.output_nodes, strict=True)
    return [output for output, made in pairs if made is node]


def store(work: Work, node: Node, box: Box, block: Block) -> None:
    if node in work.part.writes:
        _scratch(work, work.part.writes[node]).write(box, block)
    for output in _outputs(work, node):
        values, gaps = decode_array(*block[:2])
        if has_nan(values.dtype):
            values, _ = with_gaps(values, gaps)
        else:
            values, flags = result_gaps.filled(work.location, output, box, values, gaps)
            work.gap_flags.update((output.name, flag) for flag in flags)
        results.write_box(work.location, output, box, values)


def load(work: Work, node: Node, box: Box) -> Block:
    """What was stored of an array of floats, to be changed."""
    if node in work.part.writes:
        values, _ = read_decoded(_scratch(work, work.part.writes[node]), box)
    else:
        values = np.array(results.read_box(work.location, _outputs(work, node)[0], box))
    return Block(values, Decoding(node.dtype))


def describe_if_first(work: Work) -> None:
    """So that a job of one task needs no other."""
    is_first = all(
        span.start == whole.start for span, whole in zip(work.task.tile, work.part.region, strict=True)
    )
    if work.task.part == work.plan.describer and is_first:
        describe(work, frozenset())


def describe(work: Work, gap_flags: frozenset[tuple[str, str]]) -> Report:
    """Store the result's metadata, with the fill of each output of whole numbers that has gaps."""
    outputs = list(work.plan.outputs)
    labels = list(work.prepared.labels)
    for number, output in enumerate(outputs):
        if (output.name, "gap") in gap_flags:
            clashes = (output.name, "clash") in gap_flags
            outputs[number], attrs = result_gaps.finalised(work.location, output, clashes)
            labels[number] = replace(labels[number], given={**labels[number].given, **attrs})
    work.note_absent(results.write_metadata(work.location, tuple(outputs), labels, work.plan.keeps_skipna))
    return work.report()


def clear(work: Work) -> Report:
    scratch_folder(work.location).delete_tree()
    return work.report()
