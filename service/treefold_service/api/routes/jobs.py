"""Submitting, watching and stopping jobs."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from treefold_service.api import models
from treefold_service.api.bodies import encode, json_response, read_submission
from treefold_service.api.context import caller_of, service_of
from treefold_service.api.openapi import JOB_BODY, answers
from treefold_service.api.problems import documented
from treefold_service.api.views import job_url, job_view
from treefold_service.jobs.record import JobRecord, JobStatus

router = APIRouter(tags=["jobs"])

LONGEST_WAIT = 3600
EVENT_PAUSE = 0.1
EVENT_HEARTBEAT = 10

Wait = Annotated[
    float,
    Query(ge=0, allow_inf_nan=False, description=f"Seconds to wait for the job's end, up to {LONGEST_WAIT}."),
]

KeyHeader = Annotated[
    str | None, Header(max_length=255, description="A repeat with the same key gives the same job.")
]

Sources = Annotated[bool, Query(description="Add `sources`: the files and stores that the job reads.")]

_ACCEPTED = (
    answers(models.Job, "Accepted, and not yet ended.", 202)
    | answers(models.Job, "It ended, well or not, within `wait`.")
    | documented(404, 409, 413, 429, 503, 507)
)


@router.post(
    "/v1/jobs",
    status_code=202,
    openapi_extra=JOB_BODY,
    responses=_ACCEPTED,
)
async def submit_job(
    request: Request,
    wait: Wait = 0,
    idempotency_key: KeyHeader = None,
) -> Response:
    """Check, plan and store a job."""
    service, caller = service_of(request), caller_of(request)
    submission = await read_submission(request, service.settings)
    job = await service.intake.submit(caller, submission, idempotency_key or None)
    return await _accepted(request, job, wait)


@router.post("/v1/jobs/{id}/refresh", status_code=202, responses=_ACCEPTED)
async def refresh_job(
    request: Request, id: str, wait: Wait = 0, idempotency_key: KeyHeader = None
) -> Response:
    """Make a new job with the request of a `refreshable` one. It reads only what has changed."""
    job = await service_of(request).intake.refresh(caller_of(request), id, idempotency_key or None)
    return await _accepted(request, job, wait)


async def _accepted(request: Request, job: JobRecord, wait: float) -> Response:
    job = await service_of(request).tracker.get(job.caller, job.id, min(wait, LONGEST_WAIT))
    return json_response(job_view(job), 200 if job.ended else 202, {"Location": job_url(job)})


@router.post(
    "/v1/plans",
    openapi_extra=JOB_BODY,
    responses=answers(models.Plan, "The plan.") | documented(404, 409, 413, 503),
)
async def plan_job(
    request: Request,
    sources: Sources = False,
) -> Response:
    """Check and plan a job without running it."""
    service = service_of(request)
    submission = await read_submission(request, service.settings)
    plan, urls = await service.intake.plan(caller_of(request), submission)
    return json_response(plan | ({"sources": urls} if sources else {}))


@router.get("/v1/jobs", responses=answers(models.JobPage, "One page."))
async def list_jobs(
    request: Request,
    cursor: Annotated[
        str | None, Query(pattern=r"^[0-9]{0,18}$", description="The last page's `next_cursor`.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    status: JobStatus | None = None,
) -> Response:
    """The caller's jobs, newest first, and the storage that it holds."""
    service, caller = service_of(request), caller_of(request)
    before = int(cursor) if cursor else None
    jobs, last = await service.tracker.page(caller, before, limit, status)
    usage = await service.quota.usage(caller)
    return json_response(
        {
            "jobs": [job_view(job, values=False) for job in jobs],
            "next_cursor": None if last is None else str(last),
            "storage": {"quota": service.quota.limit, "used": usage.total, **usage._asdict()},
        }
    )


@router.get("/v1/jobs/{id}", responses=answers(models.Job, "The job.") | documented(404))
async def get_job(request: Request, id: str, wait: Wait = 0, sources: Sources = False) -> Response:
    """A job's request, its status and, once it has succeeded, its outputs."""
    service = service_of(request)
    job = await service.tracker.get(caller_of(request), id, min(wait, LONGEST_WAIT))
    view = job_view(job) | {"request": await service.store.echo(job.id)}
    if sources:
        view["sources"] = await service.store.sources(job.id)
    return json_response(view)


@router.get(
    "/v1/jobs/{id}/events",
    response_class=StreamingResponse,
    responses={200: {"description": "The events.", "content": {"text/event-stream": {}}}, **documented(404)},
)
async def job_events(request: Request, id: str) -> Response:
    """Server-sent `progress` events and then one `end` event, each with the job as its data."""
    tracker = service_of(request).tracker
    first = await tracker.get(caller_of(request), id)

    async def events() -> AsyncIterator[str]:
        async for job in tracker.follow(first, EVENT_PAUSE, EVENT_HEARTBEAT):
            yield f"event: {'end' if job.ended else 'progress'}\ndata: {encode(job_view(job))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


@router.post("/v1/jobs/{id}/cancel", responses=answers(models.Job, "The job.") | documented(404))
async def cancel_job(request: Request, id: str) -> Response:
    """Stop a job. One that has already ended stays as it is."""
    return json_response(job_view(await service_of(request).tracker.cancel(caller_of(request), id)))


@router.delete("/v1/jobs/{id}", status_code=204, responses=documented(404, 409))
async def delete_job(request: Request, id: str) -> Response:
    """Stop a job, and remove it and its results. An `output` is never touched."""
    service = service_of(request)
    job = await service.tracker.end(caller_of(request), id)
    await service.cleaner.delete(lambda: service.store.delete(id), job.kept_at)
    return Response(status_code=204)
