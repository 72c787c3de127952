"""What a refreshable job's plan says of its states."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from treefold_engine.arrays.progress import tick
from treefold_engine.chunking import shape_of
from treefold_engine.logical.nodes import Read
from treefold_engine.planning import Task
from treefold_engine.planning.costs import once
from treefold_engine.planning.growing import GrowingPass
from treefold_engine.planning.passes import Pass
from treefold_engine.planning.reducing import TreePass
from treefold_workers.saving.checkpoints import Earlier
from treefold_workers.saving.naming import StateName, StateNames
from treefold_workers.tasks.prepared import Prepared


def most_useful(prepared: Prepared, candidates: Mapping[str, Earlier]) -> str | None:
    """The earlier job that has most of this one's states, if any has some. The first wins a tie."""
    names = StateNames(prepared)
    wanted = {name.file(0) for wave in prepared.plan.outline.waves for name in names.of_all(wave) if name}
    found = {job: len(wanted.intersection(each.states.sizes())) for job, each in candidates.items()}
    return max(filter(found.get, found), key=found.__getitem__, default=None)


def with_states(summary: dict[str, Any], prepared: Prepared, earlier: Earlier | None) -> dict[str, Any]:
    """The plan's summary, less what need not be read. A state that proves damaged is read after all."""
    plan, names = prepared.plan, StateNames(prepared, earlier.snapshots if earlier else None)
    present = earlier.states.sizes() if earlier else {}
    whole, reused = Counter[int](), Counter[int]()
    reasons = {number: _why_nothing_is_kept(each) for number, each in enumerate(plan.passes)}
    kept = 0
    for wave in plan.outline.waves:
        for task, name in zip(wave, names.of_all(wave), strict=True):
            tick()
            part = plan.passes[task.part] if name else None
            if name is None or not isinstance(part, GrowingPass):
                continue
            kept += _state_bytes(part, task, name) if name.is_kept else 0
            if task.kind == "fold":
                size = round(sum(once(part.reading, part.spans(task.tile, task.reads)).values()))
                whole[task.part] += size
                reused[task.part] += size * (name.file(0) in present and not name.fingerprint.has_changed)
                reasons[task.part] = reasons[task.part] or name.fingerprint.caveat
    passes = [
        _less(each, round(each["bytes_read"] * reused[number] / max(1, whole[number])))
        for number, each in enumerate(summary["passes"])
    ]
    notes = [_note(passes[number], reason) for number, reason in reasons.items() if reason]
    totals = {field: sum(each[field] for each in passes) for field in ("bytes_read", "bytes_reused")}
    return summary | totals | {"passes": passes, "bytes_kept": kept, "notes": [*summary["notes"], *notes]}


def _why_nothing_is_kept(part: Pass) -> str | None:
    if isinstance(part, GrowingPass) or not any(isinstance(node, Read) for node in part.reads):
        return None
    if isinstance(part, TreePass):
        return "quantiles and other ops that sort need every element, and have no small state to keep"
    return "it writes about as much as it reads, and has no small state to keep"


def _state_bytes(part: GrowingPass, task: Task, name: StateName) -> int:
    cells = math.prod(map(len, name.groups)) * math.prod(shape_of(task.tile[len(name.groups) :]))
    return cells * sum(member.reducer.state_bytes for member in part.members)


def _less(described: dict[str, Any], reused: int) -> dict[str, Any]:
    return described | {"bytes_read": described["bytes_read"] - reused, "bytes_reused": reused}


def _note(described: dict[str, Any], reason: str) -> str:
    subject = ", ".join(map(repr, described["steps"] or described["writes"]))
    return f"A refresh reads {', '.join(described['reads'])} again for {subject}: {reason}."
