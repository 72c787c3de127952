"""From a job to its logical plan, with the sources that it reads and the labels of its outputs."""

from dataclasses import dataclass, replace

import numpy as np

from treefold_engine.arrays.absences import collecting_absent
from treefold_engine.arrays.source import Source
from treefold_engine.binding.analysis import bind_analysis
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog
from treefold_engine.binding.outputs import told_apart
from treefold_engine.binding.plain import bind_plain
from treefold_engine.binding.steps import Made
from treefold_engine.binding.variables import bind_variables
from treefold_engine.job import JobRequest
from treefold_engine.logical.products import Product
from treefold_engine.metadata import history
from treefold_engine.metadata.model import Metadata
from treefold_engine.planning import Report, warnings_from
from treefold_engine.settings import Limits


@dataclass(frozen=True)
class Bound:
    products: tuple[Product, ...]
    labels: tuple[Metadata, ...]
    """One for each product."""
    sources: tuple[Source, ...]
    """By the numbers of the plan's reads."""
    warnings: tuple[str, ...]


def bind(job: JobRequest, catalog: Catalog, limits: Limits) -> Bound:
    """Reads metadata, and only those labels that selection, alignment and grouping need."""
    arrays = Arrays(limits, catalog.warnings)
    with collecting_absent() as absent, np.errstate(all="ignore"):
        made = _outputs(job, catalog, arrays)
    in_labels = (f"In labels or coordinates: {text}" for text in warnings_from([Report(frozenset(absent))]))
    warnings = tuple(dict.fromkeys((*catalog.warnings, *in_labels)))
    request = history.as_text(job)
    return Bound(
        tuple(each.product for each in made),
        tuple(replace(each.labels, history=catalog.history, request=request) for each in made),
        tuple(arrays.sources),
        warnings,
    )


def _outputs(job: JobRequest, catalog: Catalog, arrays: Arrays) -> list[Made]:
    if job.is_analysis:
        made = bind_analysis(job, catalog, arrays)
        return told_apart(made, arrays.warnings) if job.steps and len(made) > 1 else made
    if source := job.each_variable_of:
        return told_apart(bind_variables(job, source, catalog, arrays), arrays.warnings)
    if isinstance(job.source, list):
        fields = [f"source[{number}]" for number in range(len(job.operands))]
    else:
        fields = ["source"]
    operands = list(map(catalog.array, job.operands, fields))
    return bind_plain(job, operands, job.ops[0].as_ or job.ops[0].name, catalog, arrays)
