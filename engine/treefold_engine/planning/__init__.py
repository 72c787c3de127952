"""Cutting a job into tasks. A plan depends on the job, its sources' metadata and the settings alone."""

from treefold_engine.planning.plan import Plan, make_plan
from treefold_engine.planning.stages import Report, first_stage, next_stage, warnings_from
from treefold_engine.planning.steps import Stage, Step

__all__ = ["Plan", "Report", "Stage", "Step", "first_stage", "make_plan", "next_stage", "warnings_from"]
