"""A job that is ready to run."""

from dataclasses import dataclass

from treefold_engine.job import JobRequest
from treefold_engine.planning import Plan, make_plan
from treefold_engine.settings import PlanSettings
from treefold_workers.binding import Bound, bind
from treefold_workers.data.storage import Access


@dataclass(frozen=True, eq=False)
class Prepared:
    bound: Bound
    plan: Plan

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.bound.warnings


def prepare(job: JobRequest, access: Access, settings: PlanSettings) -> Prepared:
    bound = bind(job, access)
    return Prepared(bound, make_plan(job, bound.inputs, settings))
