"""What runs next, given what the last stage reported."""

from dataclasses import dataclass

from treefold_engine.planning.tasks import Graph, Outline, Stage, Task

MOST_ABSENT_NAMED = 10_000


@dataclass(frozen=True)
class Report:
    absent: frozenset[str] = frozenset()
    """Chunks that were not stored, up to `MOST_ABSENT_NAMED`. Named, so that none is counted twice."""
    further: tuple[Task, ...] = ()
    """A graph that recomputes the outputs whose rounding is undecided, or goes on with a tally."""
    gap_flags: frozenset[tuple[str, str]] = frozenset()
    """Outputs of whole numbers that have a "gap", or a valid value that is a "clash" with their fill."""
    bytes_read: int = 0
    peak_memory: int = 0
    read_digest: int = 0
    """Of the versions of the chunks that it was made from, where no metadata vouches for those."""


def next_stage(outline: Outline, stage: Stage, reports: list[Report]) -> Stage | None:
    """A wave's doubts are settled before the next reads what it stored."""
    gap_flags = stage.gap_flags.union(*(report.gap_flags for report in reports))
    graph = Graph()
    for report in reports:
        graph.extend(report.further)
    if graph.tasks:
        return Stage(tuple(graph.tasks), stage.wave, gap_flags)
    has_gaps = any(flag == "gap" for _, flag in gap_flags)
    waves = list(outline.waves)
    if has_gaps:
        waves.append((Task("describe", detail=gap_flags),))
    if has_gaps or outline.has_scratch:
        waves.append((Task("clear"),))
    return Stage(waves[stage.wave + 1], stage.wave + 1, gap_flags) if stage.wave + 1 < len(waves) else None


def warnings_from(reports: list[Report]) -> list[str]:
    absent = {name for report in reports for name in report.absent}
    if not absent:
        return []
    is_capped = any(len(report.absent) >= MOST_ABSENT_NAMED for report in reports)
    chunks = "1 absent chunk was" if len(absent) == 1 else f"{len(absent)} absent chunks were"
    count = f"At least {chunks}" if is_capped else chunks
    return [f"{count} read as the fill value. Set 'strict': true on the source to fail instead."]
