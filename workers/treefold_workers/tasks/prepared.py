"""A job that is ready to run."""

import os
from dataclasses import dataclass, field, replace

from treefold_engine.arrays.progress import not_waiting_for_files
from treefold_engine.arrays.source import Source
from treefold_engine.binding import bind
from treefold_engine.binding.catalog import Catalog
from treefold_engine.graphs.outputs import bind_graph
from treefold_engine.job import JobRequest
from treefold_engine.metadata.model import Metadata
from treefold_engine.planning import Plan, plan_products
from treefold_engine.settings import Limits, PlanSettings
from treefold_workers.sources import keeping_open
from treefold_workers.storage import Access
from treefold_workers.tasks.catalog import StorageCatalog


@dataclass(frozen=True, eq=False)
class Prepared:
    plan: Plan
    sources: tuple[Source, ...]
    labels: tuple[Metadata, ...]
    """One for each output."""
    warnings: tuple[str, ...]
    settings: PlanSettings = field(default_factory=PlanSettings)
    token: bytes = field(default_factory=lambda: os.urandom(16))
    """Stands for the identity of sources that have none."""


def prepare(job: JobRequest, access: Access, settings: PlanSettings) -> Prepared:
    with keeping_open():
        return prepare_from(job, StorageCatalog(access), access.limits, settings)


def prepare_from(job: JobRequest, catalog: Catalog, limits: Limits, settings: PlanSettings) -> Prepared:
    bound = (bind_graph if job.graph else bind)(job, catalog, limits)
    settings = replace(settings, refreshable=job.refreshable)
    with not_waiting_for_files():
        plan = plan_products(bound.products, settings, job.device)
    if job.compress:
        plan = replace(plan, outputs=tuple(replace(output, compressed=True) for output in plan.outputs))
    return Prepared(plan, bound.sources, bound.labels, bound.warnings, settings)
