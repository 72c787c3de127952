"""What runs next, given what the last stage reported."""

from dataclasses import dataclass

from treefold_engine.planning.plan import Plan
from treefold_engine.planning.tasks import Graph, Outline, Stage, Task

MOST_ABSENT_NAMED = 10_000


@dataclass(frozen=True)
class Report:
    absent: frozenset[str] = frozenset()
    """Chunks that were not stored, up to `MOST_ABSENT_NAMED`. Named, so that none is counted twice."""
    warnings: frozenset[str] = frozenset()
    further: tuple[Task, ...] = ()
    """A graph that recomputes the outputs whose rounding is undecided, or goes on with a tally."""
    marks: frozenset[tuple[str, str]] = frozenset()
    """Outputs of whole numbers that have a "gap", or a valid value that is a "clash" with their fill."""
    bytes_read: int = 0
    peak_memory: int = 0
    seen: int = 0
    """A digest of the versions of the chunks that it was made from, where no metadata vouches for those."""


def first_stage(plan: Plan | Outline) -> Stage:
    return Stage(_outline(plan).waves[0])


def next_stage(plan: Plan | Outline, stage: Stage, reports: list[Report]) -> Stage | None:
    """A wave's doubts are settled before the next reads what it stored."""
    outline = _outline(plan)
    marks = stage.marks.union(*(report.marks for report in reports))
    graph = Graph()
    for report in reports:
        graph.extend(report.further)
    if graph.tasks:
        return Stage(tuple(graph.tasks), stage.wave, marks)
    has_gaps = any(mark == "gap" for _, mark in marks)
    waves = list(outline.waves)
    if has_gaps:
        waves.append((Task("describe", detail=marks),))
    if has_gaps or outline.has_scratch:
        waves.append((Task("clear"),))
    return Stage(waves[stage.wave + 1], stage.wave + 1, marks) if stage.wave + 1 < len(waves) else None


def _outline(plan: Plan | Outline) -> Outline:
    return plan if isinstance(plan, Outline) else plan.outline


def warnings_from(reports: list[Report]) -> list[str]:
    warnings = frozenset().union(*(report.warnings for report in reports))
    return [*_absences(reports), *sorted(warnings)]


def _absences(reports: list[Report]) -> list[str]:
    absent = {name for report in reports for name in report.absent}
    if not absent:
        return []
    is_capped = any(len(report.absent) >= MOST_ABSENT_NAMED for report in reports)
    chunks = "1 absent chunk was" if len(absent) == 1 else f"{len(absent)} absent chunks were"
    count = f"At least {chunks}" if is_capped else chunks
    return [f"{count} read as the fill value. Set 'strict': true on the source to fail instead."]
