"""Jobs as callers see them. Plain dicts: validating them would add to every small job's time."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from treefold_service.api.statuses import problem
from treefold_service.jobs.record import JobRecord


def job_url(job: JobRecord) -> str:
    return f"/v1/jobs/{job.id}"


def job_view(job: JobRecord, values: bool = True) -> dict[str, Any]:
    outputs = {
        name: {key: item for key, item in output.items() if values or key != "values"}
        | {"url": f"{job_url(job)}/outputs/{quote(name, safe='')}"}
        for name, output in job.outputs.items()
    }
    return {
        "id": job.id,
        "title": job.title,
        "status": job.status,
        "progress": {"done": job.done, "total": job.total},
        "plan": job.plan,
        "warnings": job.warnings,
        "snapshots": job.recipe.snapshots,
        "refreshable": job.states is not None,
        "refreshes": job.recipe.refreshes,
        "error": job.error and problem(**job.error),
        "output": job.target,
        "outputs": outputs,
        "storage_bytes": job.holds.total,
        "created_at": timestamp(job.created_at),
        "started_at": timestamp(job.started_at),
        "finished_at": timestamp(job.finished_at),
        "expires_at": timestamp(job.expires_at),
    }


def timestamp(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
