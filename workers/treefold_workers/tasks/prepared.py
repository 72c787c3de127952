"""A job that is ready to run."""

from dataclasses import dataclass, replace

from treefold_engine.job import JobRequest
from treefold_engine.planning import Plan, plan_products
from treefold_engine.settings import PlanSettings
from treefold_workers.binding import bind
from treefold_workers.data.results import Labels
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.storage import Access


@dataclass(frozen=True, eq=False)
class Prepared:
    plan: Plan
    sources: tuple[Source, ...]
    labels: tuple[Labels, ...]
    """Of each output."""
    warnings: tuple[str, ...]


def prepare(job: JobRequest, access: Access, settings: PlanSettings) -> Prepared:
    bound = bind(job, access)
    plan = plan_products(bound.products, settings, job.device)
    if job.compress:
        plan = replace(plan, outputs=tuple(replace(output, compressed=True) for output in plan.outputs))
    return Prepared(plan, bound.sources, bound.labels, bound.warnings)
