"""Follows accepted jobs to their end, and answers for them: from memory while they live, then the store."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from treefold_engine.errors import TreefoldError, brief
from treefold_service.changes import Changes
from treefold_service.cluster.remote import Preparation
from treefold_service.jobs.cleaner import remove_place
from treefold_service.jobs.downloads import open_outputs
from treefold_service.jobs.endings import describe_outputs, out_of_memory
from treefold_service.jobs.record import JobRecord, JobStatus
from treefold_service.jobs.runner import LiveJob, Runner
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_service.metrics import Metrics
from treefold_workers import results
from treefold_workers.storage import Location, locate

log = logging.getLogger(__name__)

OUTAGE_PAUSES = (1, 5, 15, 30)


class JobTracker:
    def __init__(
        self, store: Store, storage: ServiceStorage, runner: Runner, metrics: Metrics, retention: float
    ) -> None:
        self.unfinished: Counter[str] = Counter()
        """By caller."""
        self._store = store
        self._storage = storage
        self._runner = runner
        self._metrics = metrics
        self._retention = retention
        self._live: dict[str, LiveJob] = {}
        self._runs: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._endings = Changes()
        self._closed = False

    def live(self) -> list[JobRecord]:
        return [live.job for live in self._live.values()]

    def locations_in_use(self) -> set[str]:
        recipes = [job.recipe for job in self.live()]
        read = {x for recipe in recipes for x in (*recipe.uploads.values(), *recipe.results.values())}
        return read | {self._storage.states(recipe.starts_from) for recipe in recipes if recipe.starts_from}

    async def resume(self) -> None:
        for job in await self._store.unfinished():
            self._launch(job if job.publishing else replace(job, status="queued"), [])

    def start(self, job: JobRecord, preparation: Preparation) -> None:
        self._metrics.accepted.inc()
        log.info("Accepted a job.", extra={"job": job.id, "caller": job.caller, "tasks": job.total})
        self._launch(job, [preparation])

    async def get(self, caller: str, job_id: str, wait: float = 0) -> JobRecord:
        """Another caller's job looks like one that does not exist."""
        live = self._live.get(job_id)
        if live and live.job.caller == caller:
            if wait:
                await live.changes.until(lambda: live.job.ended or self._closed, wait)
            return live.job
        job = await self._store.get(caller, job_id)
        if job is None:
            raise TreefoldError(
                "not_found", f"You have no job {brief(job_id)}. It may have expired or been deleted."
            )
        return job

    async def follow(self, job: JobRecord, pause: float, heartbeat: float) -> AsyncIterator[JobRecord]:
        """The job now, after each change but at most once per `pause`, and at least once per `heartbeat`."""
        live = self._live.get(job.id)
        if live is None:
            yield job if job.ended else await self._store.get(job.caller, job.id) or job
            return
        while not self._closed:
            yield (job := live.job)
            if job.ended:
                return
            await live.changes.until(lambda: live.job.ended or self._closed, pause)
            await live.changes.until(lambda: live.job is not job or self._closed, heartbeat)

    async def page(
        self, caller: str, before: int | None, limit: int, status: JobStatus | None
    ) -> tuple[list[JobRecord], int | None]:
        jobs, cursor = await self._store.page(caller, before, limit, status)
        current = (self._live[job.id].job if job.id in self._live else job for job in jobs)
        return [job for job in current if status in (None, job.status)], cursor

    async def result(self, caller: str, job_id: str) -> str:
        """Where a job's outputs are."""
        job = await self.succeeded(caller, job_id)
        if job.target:  # This raises if another job has since overwritten it.
            await asyncio.to_thread(open_outputs, job)
        return job.target or job.staging

    async def succeeded(self, caller: str, job_id: str) -> JobRecord:
        job = await self.get(caller, job_id)
        if job.result is not None:
            return job
        if job.error:
            reason = f"it failed. {job.error['detail']}"
        else:
            reason = "it was cancelled." if job.ended else f"it is still {job.status}. Wait for it to end."
        raise TreefoldError("conflict", f"Job {job.id} has no outputs: {reason}")

    async def cancel(self, caller: str, job_id: str) -> JobRecord:
        """A job whose result is already complete succeeds all the same."""
        await self.get(caller, job_id)
        if run := self._runs.get(job_id):
            run.cancel()
        return await self.get(caller, job_id, wait=30)

    async def end(self, caller: str, job_id: str) -> JobRecord:
        """As `cancel`, for a job that is to be deleted."""
        if not (job := await self.cancel(caller, job_id)).ended:
            raise TreefoldError("conflict", f"Job {job_id} is moving its result to `output`. Try again soon.")
        log.info("Deleting a job.", extra={"job": job_id, "caller": caller})
        return job

    async def drain(self, seconds: float) -> None:
        await self._endings.until(lambda: not self._live, seconds)

    async def close(self) -> None:
        """Unfinished jobs stay so in the store, and go on at the next start."""
        self._closed = True
        for live in self._live.values():
            live.changes.notify()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _launch(self, job: JobRecord, preparations: list[Preparation]) -> None:
        live = self._live[job.id] = LiveJob(job)
        self.unfinished[job.caller] += 1
        if not job.publishing:
            self._runs[job.id] = asyncio.create_task(self._runner.run(live, preparations))
        task = asyncio.create_task(self._see_through(live))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _see_through(self, live: LiveJob) -> None:
        job_id = live.job.id
        try:
            if run := self._runs.get(job_id):
                await run
            ending = await self._publish(live)
        except asyncio.CancelledError:
            if self._closed:
                raise
            ending = {"status": "cancelled"}
        except Exception as error:
            ending = {"status": "failed", "error": _explain(error, job_id)}
        now = time.time()
        ending = {"state_bytes": 0} | ending
        ending |= {"finished_at": now, "expires_at": now + self._retention, "publishing": False}
        await self._record_end(live, ending)
        self._runs.pop(job_id, None)
        del self._live[job_id]
        self.unfinished[live.job.caller] -= 1
        self._endings.notify()

    async def _publish(self, live: LiveJob) -> dict[str, Any]:
        job = live.job
        if job.target:
            await self._store.update(replace(job, publishing=True))
            await _move_to_target(job, locate(job.target), await self._store.as_writer(job.caller))
        outputs = await asyncio.to_thread(describe_outputs, job.target or job.staging)
        kept = await asyncio.to_thread(self._storage.checkpoints(job).states.sizes) if job.states else {}
        return {"status": "succeeded", "outputs": outputs, "state_bytes": sum(kept.values())}

    async def _record_end(self, live: LiveJob, ending: dict[str, Any]) -> None:
        job = replace(live.job, **ending)
        # If a power cut loses a plain success, the job runs again and gives the same bits.
        kept_in_place = job.result == job.staging
        while True:
            try:
                await self._store.update(job, self._storage.litter(job), not kept_in_place)
                break
            except TreefoldError as error:
                log.error(error.detail, extra={"job": job.id})
            finally:
                live.set(**ending)  # Callers hear of the end even while the store's disk is full.
            for place in self._storage.litter(job):  # It may be what fills the store's disk.
                await asyncio.to_thread(remove_place, place)
            await asyncio.sleep(1)
        seconds = ending["finished_at"] - job.created_at
        self._metrics.ended.labels(job.status).inc()
        self._metrics.job_seconds.observe(seconds)
        if job.result:
            self._metrics.read_bytes.inc(job.plan["bytes_read"])
        facts = {"job": job.id, "caller": job.caller, "status": job.status, "seconds": round(seconds, 3)}
        log.info("A job has ended.", extra=facts | (job.error or {}))


async def _move_to_target(job: JobRecord, target: Location, caller: results.Caller) -> None:
    """S3 cannot swap two stores atomically, so an outage is sat out rather than leave the move half done."""
    for pause in (*(OUTAGE_PAUSES if target.remote else ()), None):
        try:
            await asyncio.to_thread(results.publish, job.staging, target, job.overwrite, caller)
            return
        except TreefoldError as error:
            if pause is None or error.code not in ("storage_failed", "unreadable_source"):
                raise
            log.warning(error.detail, extra={"job": job.id})
            await asyncio.sleep(pause)


def _explain(error: Exception, job_id: str) -> dict[str, Any]:
    if isinstance(error, MemoryError):
        error = out_of_memory()
    if not isinstance(error, TreefoldError):
        log.error("A job met an unexpected error.", exc_info=error, extra={"job": job_id})
        error = TreefoldError(
            "internal",
            f"The job met an unexpected error. The service's log has more under {job_id}.",
        )
    return {"code": error.code, "detail": error.detail, "field": error.field}
