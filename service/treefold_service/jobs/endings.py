"""What a job's record says of its end, wherever it ran."""

import math
from collections.abc import Sequence
from typing import Any

from treefold_engine.errors import TreefoldError, too_large
from treefold_engine.planning import Report, warnings_from
from treefold_service.exports.served import ServedResult
from treefold_service.jobs.record import JobRecord
from treefold_workers.storage import locate

MOST_VALUES_SHOWN = 1000


def after_tasks(job: JobRecord, warnings: Sequence[str], reports: list[Report], done: int) -> dict[str, Any]:
    """The record's fields that change once all tasks have run. `warnings` are those of its preparation."""
    counted = {
        "bytes_read": sum(report.bytes_read for report in reports),
        "task_memory": max(report.peak_memory for report in reports),
    }
    return {
        "warnings": [*warnings, *warnings_from(reports)],
        "done": done,
        "total": done,
        "plan": job.plan | {"counted": counted},
    }


def describe_outputs(location: str) -> dict[str, dict[str, Any]]:
    stored = ServedResult(locate(location))
    outputs = {}
    for name, output in stored.outputs.items():
        outputs[name] = {"shape": list(output.shape), "dtype": output.dtype.name, "dims": list(output.dims)}
        # An empty array's nested lists can be long too.
        if math.prod(output.shape) <= MOST_VALUES_SHOWN and math.prod(filter(None, output.shape)) <= 10**5:
            outputs[name]["values"] = stored.values(name)
    return outputs


def past_deadline(job: JobRecord) -> TreefoldError:
    return TreefoldError(
        "deadline",
        f"The job passed its deadline of {job.deadline:g} s with {job.done} of {job.total} tasks done. "
        "Raise `deadline`, or select less.",
        "deadline",
    )


def out_of_memory() -> TreefoldError:
    return too_large("A task ran out of memory. Lower TREEFOLD_TASK_MEMORY, or give the workers more.")
