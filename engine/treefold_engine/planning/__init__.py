"""Cutting a job into tasks. A plan depends on the job, its sources' metadata and the settings alone."""

from treefold_engine.planning.bundles import Bundle, bundled
from treefold_engine.planning.plan import Plan
from treefold_engine.planning.planner import plan_products
from treefold_engine.planning.stages import Report, next_stage, warnings_from
from treefold_engine.planning.tasks import Outline, Stage, Task

__all__ = [
    "Bundle",
    "Outline",
    "Plan",
    "Report",
    "Stage",
    "Task",
    "bundled",
    "next_stage",
    "plan_products",
    "warnings_from",
]
