"""What runs next, given what the last stage reported."""

from dataclasses import dataclass

from treefold_engine.chunking import Box
from treefold_engine.planning.folds import FoldPart
from treefold_engine.planning.plan import Plan
from treefold_engine.planning.steps import Graph, Stage

MOST_ABSENT_NAMED = 10_000
_MOST_REMARKS = 5
"""Each of thousands of joined files may give the same one."""


class Remark(str):
    """A reader's warning about values that it met. It travels among the names of absent chunks."""


@dataclass(frozen=True)
class Report:
    absent: frozenset[str] = frozenset()
    """Chunks that were not stored, up to `MOST_ABSENT_NAMED`. Named, so that none is counted twice."""
    doubtful: Box | None = None
    """A box of cells that holds every output whose rounding is undecided."""
    warnings: frozenset[str] = frozenset()


def first_stage(plan: Plan) -> Stage:
    return plan.stage()


def next_stage(plan: Plan, stage: Stage, reports: list[Report]) -> Stage | None:
    graph = Graph()
    for step, report in zip((step for step in stage.steps if step.reports), reports, strict=True):
        part = plan.parts[step.part]
        if report.doubtful is not None and isinstance(part, FoldPart):
            part.add_exact_steps(graph, plan.reading, step.part, step.tile, report.doubtful)
    return Stage(tuple(graph.steps)) if graph.steps else None


def warnings_from(reports: list[Report]) -> list[str]:
    remarks = {str(note) for report in reports for note in report.absent if isinstance(note, Remark)}
    warnings = frozenset().union(*(report.warnings for report in reports))
    return [*_absences(reports), *sorted(remarks)[:_MOST_REMARKS], *sorted(warnings)]


def _absences(reports: list[Report]) -> list[str]:
    absent = {note for report in reports for note in report.absent if not isinstance(note, Remark)}
    if not absent:
        return []
    is_capped = any(len(report.absent) >= MOST_ABSENT_NAMED for report in reports)
    chunks = "1 absent chunk was" if len(absent) == 1 else f"{len(absent)} absent chunks were"
    count = f"At least {chunks}" if is_capped else chunks
    return [f"{count} read as the fill value. Set 'strict': true on the source to fail instead."]
