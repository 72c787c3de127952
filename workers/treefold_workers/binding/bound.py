"""From a job's fields to sources that tasks can read side by side."""

from dataclasses import dataclass, replace

from treefold_engine.inputs import Inputs
from treefold_engine.job import JobRequest
from treefold_engine.job.model import CosLat
from treefold_engine.job.sources import source_spec
from treefold_engine.planning import Report, warnings_from
from treefold_workers.binding.frame import Frame
from treefold_workers.binding.grouping import find_groups
from treefold_workers.binding.opening import Opener
from treefold_workers.binding.selection import select_from
from treefold_workers.binding.weights import cosine_weights
from treefold_workers.data.results.labels import Labels, descriptive
from treefold_workers.data.sources.absences import collecting_absent
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.storage import Access


@dataclass(frozen=True)
class Bound:
    """Every source has the selection's rank and axis order, with length 1 where it broadcasts."""

    inputs: Inputs
    operands: tuple[Source, ...]
    weights: Source | None
    where: Source | None
    groups: Source | None
    """Each position's group as int32; -1 for none."""
    labels: Labels
    warnings: tuple[str, ...]


def bind(job: JobRequest, access: Access) -> Bound:
    """Reads metadata, and only those labels that selection, alignment and grouping need."""
    with collecting_absent() as absent:
        bound = _bind(job, access)
    in_labels = (f"In labels or coordinates: {text}" for text in warnings_from([Report(frozenset(absent))]))
    return replace(bound, warnings=(*bound.warnings, *in_labels))


def _bind(job: JobRequest, access: Access) -> Bound:
    opener = Opener(access)
    listed = isinstance(job.source, list)
    arrays = [
        opener.open(spec, f"source[{n}]" if listed else "source") for n, spec in enumerate(job.operands)
    ]
    frame = Frame(arrays)
    selection = select_from(frame, job)

    weights = where = None
    if isinstance(job.weights, CosLat):
        weights = cosine_weights(job.weights.coslat, selection, opener.warnings)
    elif job.weights is not None:
        weights = selection.cut(frame.align(opener.open(source_spec(job.weights), "weights"), "weights"))
    if job.where is not None:
        where = selection.cut(frame.align(opener.open(source_spec(job.where), "where"), "where"))
    groups = None if job.groupby is None else find_groups(job.groupby, selection, opener)

    operands = tuple(selection.cut(array.source) for array in arrays)
    inputs = Inputs(
        selection.dimensions,
        tuple(operand.info for operand in operands),
        weights.info if weights else None,
        where.info if where else None,
        groups.grouping if groups else None,
    )
    labels = Labels(
        selection.coordinates(opener.warnings),
        groups.labels if groups else None,
        arrays[0].name,
        descriptive(arrays[0].attrs),
    )
    warnings = tuple(dict.fromkeys(opener.warnings))
    return Bound(inputs, operands, weights, where, groups.numbers if groups else None, labels, warnings)
