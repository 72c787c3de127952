"""Runs a job until its result is complete, starting again after faults that are not its own."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections import defaultdict
from concurrent.futures import CancelledError as DaskCancelledError
from dataclasses import replace
from typing import Any

from distributed import KilledWorker

from treefold_engine.errors import TreefoldError
from treefold_service.changes import Changes
from treefold_service.cluster.fitness import UnfitWorkerError
from treefold_service.cluster.link import LinkLostError
from treefold_service.cluster.remote import Preparation
from treefold_service.jobs.attempt import Attempt
from treefold_service.jobs.endings import after_tasks, past_deadline
from treefold_service.jobs.executor import Cluster, EveryWorkerLeftError, no_workers
from treefold_service.jobs.fairness import FairShare
from treefold_service.jobs.preparer import Preparer
from treefold_service.jobs.record import JobRecord
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_service.metrics import Metrics
from treefold_service.settings import Settings

log = logging.getLogger(__name__)

MOST_BLAME = 3
MOST_ATTEMPTS = 100
SECONDS_BETWEEN_WEIGHINGS = 5


class LiveJob:
    """An unfinished job, and those who wait on it."""

    def __init__(self, job: JobRecord) -> None:
        self.job = job
        self.changes = Changes()

    def set(self, **fields: Any) -> None:
        self.job = replace(self.job, **fields)
        self.changes.notify()


class Runner:
    def __init__(
        self, settings: Settings, store: Store, storage: ServiceStorage, preparer: Preparer, metrics: Metrics
    ) -> None:
        self._store = store
        self._storage = storage
        self._preparer = preparer
        self._metrics = metrics
        self._link = preparer.link
        self._cluster = Cluster(preparer.link, FairShare(), settings.no_workers_timeout)
        self._running_limits: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(settings.max_running)
        )
        self._quarantine = asyncio.Lock()
        self._attempts_running = 0
        self._attempts_begun = 0

    async def run(self, live: LiveJob, preparations: list[Preparation]) -> None:
        """`preparations` holds the one made at submission. It is empty for a job found after a restart."""
        resumed = not preparations
        limit = self._running_limits[live.job.caller]
        if limit.locked():
            preparations.clear()  # A long queue must not hold every job's plan and inline data in memory.
        async with limit:
            started_at = live.job.started_at or time.time()
            if not live.job.started_at:
                self._metrics.queue_seconds.observe(started_at - live.job.created_at)
            live.set(status="running", started_at=started_at)
            deadline = live.job.deadline
            clock = asyncio.timeout(deadline and started_at + deadline - time.time())
            noting = asyncio.create_task(self._keep_notes(live))
            try:
                async with clock:
                    if resumed:
                        await self._start_again(live, "the service restarted")
                    await self._run_to_the_end(live, preparations.pop() if preparations else None)
            except TimeoutError:
                if not clock.expired():
                    raise
                raise past_deadline(live.job) from None
            finally:
                noting.cancel()

    async def _keep_notes(self, live: LiveJob) -> None:
        """So that a deadline and the progress hold across a restart. A small job ends before the first."""
        await asyncio.sleep(0.1)
        noted = None
        for seconds in itertools.count(1):
            with contextlib.suppress(TreefoldError):
                if seconds % SECONDS_BETWEEN_WEIGHINGS == 0:
                    saved = await asyncio.to_thread(self._storage.checkpoints(live.job).size)
                    live.set(state_bytes=max(saved, live.job.plan.get("bytes_kept", 0)))
                if noted is not live.job:
                    noted = live.job
                    await self._store.update(noted, durable=False)
            await asyncio.sleep(1)

    async def _run_to_the_end(self, live: LiveJob, preparation: Preparation | None) -> None:
        """Dask blames a worker's deaths on every task that it held. So a blamed job runs again, apart from
        the other blamed ones, unless it had the cluster to itself."""
        blame = setbacks = 0
        while live.job.attempt < MOST_ATTEMPTS:
            preparation = preparation or await self._prepare_again(live)
            async with self._quarantine if blame else contextlib.nullcontext():
                if not await self._link.wait_for_worker(self._cluster.no_workers_timeout):
                    raise no_workers(self._link, self._cluster.no_workers_timeout)
                others, unfit_found = self._attempts_running, self._link.unfit_found
                events = self._attempts_begun + self._preparer.opener.deaths
                try:
                    return await self._attempt(live, preparation, setbacks)
                except KilledWorker as error:
                    blame += 1
                    alone = not others and self._attempts_begun + self._preparer.opener.deaths == events + 1
                    if alone or blame == MOST_BLAME:
                        raise _killer(error) from None
                    reason = "its workers died"
                except (LinkLostError, DaskCancelledError, EveryWorkerLeftError) as error:
                    reason = "the scheduler or its workers went away"
                    setbacks += isinstance(error, EveryWorkerLeftError)
                    preparation = None  # Its sources may have changed by the time that they are back.
                    await asyncio.sleep(0.2)
                except TreefoldError:
                    raise
                except Exception as error:
                    at_fault = await self._cluster_was_at_fault(unfit_found)
                    if not at_fault and not isinstance(error, UnfitWorkerError):
                        raise
                    reason = "a worker or the scheduler was not fit to run it"
            await self._start_again(live, reason)
        raise TreefoldError(
            "worker_lost", f"Faults of the cluster interrupted the job {MOST_ATTEMPTS} times. Check its logs."
        )

    async def _attempt(self, live: LiveJob, preparation: Preparation, setbacks: int) -> None:
        def progress(done: int, total: int) -> None:
            """After a fault it stands still until the work that was lost has been done again."""
            live.set(done=min(total, max(done, live.job.done)), total=total)

        checkpoints = self._storage.checkpoints(live.job)
        attempt = Attempt(self._cluster, live.job, preparation, checkpoints, progress, setbacks)
        self._attempts_begun += 1
        self._attempts_running += 1
        try:
            reports = await attempt.run()
        finally:
            self._attempts_running -= 1
        live.set(**after_tasks(live.job, preparation.warnings, reports, attempt.done))

    async def _cluster_was_at_fault(self, unfit_found: int) -> bool:
        try:
            await self._link.settle()
        except LinkLostError:
            return True
        return self._link.unfit_found > unfit_found or not self._link.fit()

    async def _prepare_again(self, live: LiveJob) -> Preparation:
        job, patience = live.job, self._cluster.no_workers_timeout
        request = await self._store.request(job.id)
        try:
            preparation = await self._preparer.prepare(job.caller, request, job.recipe, patience)
        except TreefoldError as error:
            raise no_workers(self._link, patience) if error.code == "unavailable" else error from None
        live.set(
            plan=preparation.summary,
            done=min(job.done, preparation.outline.tasks),
            total=preparation.outline.tasks,
        )
        return preparation

    async def _start_again(self, live: LiveJob, reason: str) -> None:
        job = live.job
        log.warning(f"Starting the job again: {reason}.", extra={"job": job.id})
        self._metrics.reruns.inc()
        staging = self._storage.staging(job.id, job.attempt + 1, job.target)
        live.set(
            attempt=job.attempt + 1, staging=staging, earlier_stagings=[*job.earlier_stagings, job.staging]
        )
        await self._store.update(live.job)


def _killer(error: KilledWorker) -> TreefoldError:
    return TreefoldError(
        "worker_lost",
        f"{error.allowed_failures + 1} workers died while they ran one of this job's tasks. They may have "
        "run out of memory (lower TREEFOLD_TASK_MEMORY, or raise --worker-memory), or a damaged file may "
        "crash its reader. The workers' logs say which.",
    )
