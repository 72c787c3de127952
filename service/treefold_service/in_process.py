"""Running one user's jobs in the calling process, with no server, job store or cluster.

The plans, bundles and tasks are a service's, so the bits are too. Nothing is retried.
"""

import hashlib
import json
import math
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from treefold_engine import planning
from treefold_engine.job import parse_job
from treefold_engine.json_text import decode_json
from treefold_service.access import access_for
from treefold_service.cluster import machine
from treefold_service.jobs import endings
from treefold_service.jobs.record import JobRecord, Recipe, new_job_id
from treefold_service.jobs.room import require_room
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.titles import title_of
from treefold_service.settings import DEFAULT_CALLER, Settings, check_roots
from treefold_service.state import StateFolder
from treefold_workers import results, tasks
from treefold_workers.saving.saver import Saver
from treefold_workers.storage import locate
from treefold_workers.storage.opened import collecting_opened, pinning_snapshots
from treefold_workers.tasks.bundles import BundleRun
from treefold_workers.tasks.thread_pool import shared_pool

PROGRESS_SECONDS = 0.2
_CALLER = results.Caller(DEFAULT_CALLER)


class Planned(NamedTuple):
    prepared: tasks.Prepared
    job: JobRecord
    sources: list[str]
    """The files and stores that it reads."""


class InProcess:
    def __init__(self, settings: Settings) -> None:
        check_roots(settings)
        self.settings = settings
        self._threads = settings.threads or machine.cores()
        self._plan_settings = settings.plan_settings(settings.worker_memory, self._threads)
        self._state = state = StateFolder(None)
        self._storage = storage = ServiceStorage(str(state.path / "storage"), state.path, temporary=True)
        self._uploads: dict[str, str] = {}
        self.access = access_for(settings, state.path, storage.location, self._plan_settings.limits, True)

    def close(self) -> None:
        self._state.release()

    def upload(self, pieces: Iterable[bytes | memoryview]) -> str:
        """Gives its id."""
        upload_id = uuid.uuid4().hex
        self._uploads[upload_id] = location = self._storage.upload(upload_id)
        locate(location).write_stream(pieces)
        return upload_id

    def plan(self, text: bytes) -> Planned:
        body = decode_json(text, "The job", self.settings.max_nesting)
        request = parse_job(body)
        target = None
        if request.output is not None:
            location = self.access.writable(request.output, "output")
            results.check_target(location, request.overwrite, _CALLER)
            target = str(location)
        with collecting_opened() as opened, pinning_snapshots({}) as snapshots:
            prepared = tasks.prepare(
                request, replace(self.access, uploads=self._uploads), self._plan_settings
            )
        sources = sorted(url for url in opened if not self._storage.holds(url))
        if target is not None:
            results.check_apart(target, sources)
        job_id = new_job_id()
        job = JobRecord(
            id=job_id,
            caller=_CALLER.name,
            title=title_of(body, hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()),
            recipe=Recipe(self._plan_settings, self._uploads, {}, snapshots),
            plan=prepared.plan.summary(),
            created_at=time.time(),
            total=prepared.plan.outline.tasks,
            warnings=list(prepared.warnings),
            deadline=request.deadline,
            target=target,
            overwrite=request.overwrite,
            staging=self._storage.staging(job_id, 0, target),
        )
        return Planned(prepared, job, sources)

    def run(self, planned: Planned, on_progress: Callable[[int, int], None]) -> JobRecord:
        """The job once it has succeeded. Whatever else ends it leaves nothing beside its `output`."""
        job = replace(planned.job, started_at=time.time())
        require_room(job.staging, job.holds)
        with ExitStack() as ending:
            if job.target:
                ending.callback(results.discard, job.staging)
            attempt = _Attempt(planned.prepared, job, self._storage, self._threads, on_progress)
            ending.callback(attempt.stop)
            try:
                reports = attempt.run()
            except MemoryError:
                raise endings.out_of_memory() from None
            if job.target:
                results.publish(job.staging, locate(job.target), job.overwrite, _CALLER)
        return replace(
            job,
            **endings.after_tasks(job, planned.prepared.warnings, reports, attempt.done),
            status="succeeded",
            outputs=endings.describe_outputs(job.target or job.staging),
            finished_at=time.time(),
        )


class _StoppedError(Exception):
    pass


class _Attempt:
    def __init__(
        self,
        prepared: tasks.Prepared,
        job: JobRecord,
        storage: ServiceStorage,
        threads: int,
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.done = 0
        self._prepared, self._job, self._on_progress = prepared, job, on_progress
        self._pool = shared_pool(threads)
        self._checkpoints = replace(storage.checkpoints(job), saves_from=math.inf)
        self._gives_up_at = time.monotonic() + (job.deadline or math.inf)
        self._running: BundleRun | None = None
        self._is_stopped = False

    def run(self) -> list[planning.Report]:
        outline, reports = self._prepared.plan.outline, list[planning.Report]()
        stage: planning.Stage | None = outline.first_stage
        while stage is not None:
            latest = self._run_stage(stage.tasks, max(outline.tasks, self.done + len(stage.tasks)))
            reports += latest
            self._checkpoints = self._checkpoints.after(latest)
            stage = planning.next_stage(outline, stage, latest)
        return reports

    def stop(self) -> None:
        """Returns once no task can write any more."""
        self._is_stopped = True
        with suppress(KeyboardInterrupt):
            while self._running and not self._running.wait(PROGRESS_SECONDS):
                pass

    def _run_stage(self, stage: Sequence[planning.Task], total: int) -> list[planning.Report]:
        plan = self._prepared.plan
        # With no other worker to share with, and none to lose, bundles are as large as they can be.
        bundles = planning.bundled(stage, plan.outline, workers=1, threads=2**40)
        last_user = {used: bundle for bundle in bundles for used in bundle.inputs}
        values: dict[int, Any] = {}
        for bundle in bundles:
            saver = Saver(self._prepared, self._job.staging, self._checkpoints)
            self._running = running = BundleRun(plan, bundle, values, saver.run, self._check_cancelled)
            running.start(self._pool, [-position for position in bundle.tasks])
            while not running.wait(PROGRESS_SECONDS):
                self._on_progress(self.done + running.done, total)
            values = {at: each for at, each in values.items() if last_user.get(at) is not bundle}
            values |= running.result()
            self.done += running.done
        return [values[position] for position, task in enumerate(stage) if task.reports]

    def _check_cancelled(self) -> None:
        if self._is_stopped:
            raise _StoppedError
        if time.monotonic() > self._gives_up_at:
            done = self.done + (self._running.done if self._running else 0)
            raise endings.past_deadline(replace(self._job, done=done))
