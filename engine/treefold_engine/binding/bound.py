"""From a job to its logical plan, with the sources that it reads and the labels of its outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from treefold_engine.arrays.absences import collecting_absent
from treefold_engine.arrays.progress import tick
from treefold_engine.arrays.source import Source
from treefold_engine.binding.analysis import bind_step
from treefold_engine.binding.arrays import Arrays
from treefold_engine.binding.catalog import Catalog, of_array
from treefold_engine.binding.ordering import in_order, steps_used
from treefold_engine.binding.outputs import outputs_of, told_apart
from treefold_engine.binding.scope import BoundStep, JobScope
from treefold_engine.binding.steps import Made
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job import JobRequest
from treefold_engine.job.rewriting import Step, Wanted, sources_of, steps_of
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


Binder: TypeAlias = Callable[[Arrays], list[tuple[Product, Metadata]]]


def bind(job: JobRequest, catalog: Catalog, limits: Limits) -> Bound:
    """Reads metadata, and only those labels that selection, alignment and grouping need."""

    def binder(arrays: Arrays) -> list[tuple[Product, Metadata]]:
        return [(each.product, each.labels) for each in _outputs(job, catalog, arrays)]

    return bound_by(binder, job, catalog, limits)


def bound_by(binder: Binder, job: JobRequest, catalog: Catalog, limits: Limits) -> Bound:
    arrays = Arrays(limits, catalog.warnings)
    with collecting_absent() as absent, np.errstate(all="ignore"):
        made = binder(arrays)
    in_labels = (f"In labels or coordinates: {text}" for text in warnings_from([Report(frozenset(absent))]))
    warnings = tuple(dict.fromkeys((*catalog.warnings, *in_labels)))
    request = history.as_text(job)
    return Bound(
        tuple(product for product, _ in made),
        tuple(replace(labels, history=catalog.history, request=request) for _, labels in made),
        tuple(arrays.sources),
        warnings,
    )


def _outputs(job: JobRequest, catalog: Catalog, arrays: Arrays) -> list[Made]:
    contents = {
        name: of_array(catalog.array(spec, field)) if is_one_array else catalog.contents(spec, field)
        for name, (spec, field, is_one_array) in sources_of(job).items()
    }
    steps, wanted = steps_of(job, lambda: contents[None].data_names())
    if not steps:
        raise invalid("The source holds no variables.", "source.variables")
    uses = {step.name: steps_used(step, job.steps or ()) for step in steps}
    scope = JobScope(job, steps, contents, catalog, arrays)
    by_name = {step.name: step for step in steps}
    bound, left_out = _bound_steps([by_name[name] for name in in_order(uses)], scope)
    used = {name for names in uses.values() for name in names}
    wanted = wanted or [Wanted(name, name) for name in by_name if name not in used]
    made = [
        each for output in wanted if output.step not in left_out for each in outputs_of(output, bound, arrays)
    ]
    return told_apart(made, arrays.warnings) if len(wanted) > 1 else made


def _bound_steps(steps: list[Step], scope: JobScope) -> tuple[dict[str, BoundStep], dict[str, TreefoldError]]:
    """Those that are bound, and why the others are left out."""
    bound, left_out = {}, {}
    for step in steps:
        tick()
        try:
            bound[step.name] = bind_step(step, scope)
        except TreefoldError as error:
            if step.variable is None:
                raise
            refusal = TreefoldError(error.code, f"For the variable {brief(step.name)}: {error}", error.field)
            is_selection = str(error.field).partition(".")[0] in ("sel", "isel")
            if (
                not step.is_optional
                or is_selection
                or error.code not in ("invalid_request", "unreadable_source")
            ):
                raise refusal from None
            left_out[step.name] = refusal
            scope.arrays.warnings.append(f"The variable {brief(step.name)} is left out. {error}")
        if step.place.step is not None:
            scope.steps[step.name] = bound[step.name]
    if not bound:
        raise next(iter(left_out.values()))
    return bound, left_out
