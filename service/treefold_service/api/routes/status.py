"""How the service and its workers are."""

import asyncio
import contextlib

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

import treefold_engine
from treefold_engine.errors import TreefoldError
from treefold_service.api import models
from treefold_service.api.bodies import json_response
from treefold_service.api.context import service_of
from treefold_service.api.openapi import answers
from treefold_service.api.problems import documented
from treefold_service.cluster.link import ClusterLink, LinkLostError

router = APIRouter(tags=["status"])


@router.get("/healthz", responses=answers(models.Health, "Alive."))
async def health() -> Response:
    """Whether the service is alive. Needs no token."""
    return json_response({"status": "ok", "version": treefold_engine.__version__})


@router.get("/readyz", responses=answers(models.Readiness, "Ready.") | documented(503))
async def readiness(request: Request) -> Response:
    """Whether a job could run now, and if not, why. Needs no token."""
    service = service_of(request)
    if service.intake.draining:
        raise TreefoldError("unavailable", "The service is shutting down.")
    if not await _is_current(service.link) or not service.link.fit():
        raise service.link.unavailable()
    if problem := await service.storage_problem():
        raise TreefoldError("unavailable", problem)
    workers = len(service.link.fit())
    return json_response({"status": "ready", "workers": workers, "problems": service.link.problems()})


@router.get("/v1/workers", responses=answers(models.Workers, "The workers."))
async def list_workers(request: Request) -> Response:
    """The cluster's workers, with the reason for any that is not used."""
    service = service_of(request)
    link = service.link
    if not service.settings.scheduler and not link.unfit():
        await link.wait_for_worker(service.settings.submit_timeout)  # Its own workers are on their way.
    await _is_current(link)
    workers = list(link.workers.values())
    signs = await asyncio.gather(*map(link.vital_signs, workers))
    shown = [models.Worker(**vars(worker), **own) for worker, own in zip(workers, signs, strict=True)]
    return json_response(models.Workers(workers=shown).model_dump())


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    service = service_of(request)
    metrics, link = service.metrics, service.link
    statuses = [job.status for job in service.tracker.live()]
    metrics.queued.set(statuses.count("queued"))
    metrics.running.set(statuses.count("running"))
    metrics.workers.set(len(link.fit()))
    metrics.unfit_workers.set(len(link.unfit()))
    metrics.threads.set(sum(worker.threads for worker in link.fit()))
    usages = await service.quota.by_caller()
    metrics.quota.set(service.quota.limit)
    for caller, usage in usages.items():
        for kind, size in usage._asdict().items():
            metrics.storage.labels(caller, kind).set(size)
    text = await asyncio.to_thread(metrics.text)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


async def _is_current(link: ClusterLink) -> bool:
    """Whether the scheduler has just said who its workers are."""
    with contextlib.suppress(LinkLostError, TimeoutError):
        await asyncio.wait_for(link.refresh(), 2)
        return True
    return False
