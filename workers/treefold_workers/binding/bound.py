"""From a job to its logical plan, with the sources that it reads and the labels of its outputs."""

from dataclasses import dataclass, replace

import numpy as np

from treefold_engine.job import JobRequest
from treefold_engine.logical.products import Product
from treefold_engine.planning import Report, warnings_from
from treefold_workers.binding import history
from treefold_workers.binding.analysis import bind_analysis
from treefold_workers.binding.arrays import Arrays
from treefold_workers.binding.opening import Opener
from treefold_workers.binding.outputs import told_apart
from treefold_workers.binding.plain import bind_plain
from treefold_workers.binding.steps import Made
from treefold_workers.binding.variables import bind_variables
from treefold_workers.data.results.labels import Labels
from treefold_workers.data.sources import keeping_open
from treefold_workers.data.sources.absences import collecting_absent
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.storage import Access


@dataclass(frozen=True)
class Bound:
    products: tuple[Product, ...]
    labels: tuple[Labels, ...]
    """One for each product."""
    sources: tuple[Source, ...]
    """By the numbers of the plan's reads."""
    warnings: tuple[str, ...]


def bind(job: JobRequest, access: Access) -> Bound:
    """Reads metadata, and only those labels that selection, alignment and grouping need."""
    opener = Opener(access)
    arrays = Arrays(access.limits, opener.warnings)
    with keeping_open(), collecting_absent() as absent, np.errstate(all="ignore"):
        made = _outputs(job, opener, arrays)
    in_labels = (f"In labels or coordinates: {text}" for text in warnings_from([Report(frozenset(absent))]))
    warnings = tuple(dict.fromkeys((*opener.warnings, *in_labels)))
    request = history.as_text(job)
    return Bound(
        tuple(each.product for each in made),
        tuple(replace(each.labels, history=opener.history, request=request) for each in made),
        tuple(arrays.sources),
        warnings,
    )


def _outputs(job: JobRequest, opener: Opener, arrays: Arrays) -> list[Made]:
    if job.is_analysis:
        made = bind_analysis(job, opener, arrays)
        return told_apart(made, arrays.warnings) if job.steps and len(made) > 1 else made
    if source := job.each_variable_of:
        return told_apart(bind_variables(job, source, opener, arrays), arrays.warnings)
    if isinstance(job.source, list):
        fields = [f"source[{number}]" for number in range(len(job.operands))]
    else:
        fields = ["source"]
    operands = list(map(opener.open, job.operands, fields))
    return bind_plain(job, operands, job.ops[0].as_ or job.ops[0].name, opener, arrays)
