"""Decides whether a job is accepted, and has it on disk before saying so."""

import asyncio
import hashlib
import json
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from treefold_engine.errors import TreefoldError, brief
from treefold_engine.job import JobRequest, parse_job
from treefold_service.cluster.remote import Preparation
from treefold_service.jobs.echo import echo_of
from treefold_service.jobs.preparer import Preparer
from treefold_service.jobs.quota import Quota
from treefold_service.jobs.record import JobRecord, Recipe, new_job_id
from treefold_service.jobs.room import WORTH_ASKING_THE_DISK, require_room
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_service.jobs.titles import title_of
from treefold_service.jobs.tracker import JobTracker
from treefold_service.settings import Settings
from treefold_workers import results
from treefold_workers.storage.paths import holds

_MOST_CANDIDATES = 200
"""Of a caller's latest refreshable jobs. Looking at one takes a listing of its states."""


@dataclass(frozen=True)
class Submission:
    request: JobRequest
    text: str
    echo: str
    """The text less large inline data."""
    fingerprint: str
    """Equal for bodies that differ only in spacing, encoding or the order of keys."""
    title: str
    refreshes: JobRecord | None = None

    @staticmethod
    def of(body: Any) -> "Submission":
        request = parse_job(body)
        digest = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
        text = json.dumps(body, separators=(",", ":"))
        return Submission(request, text, echo_of(body), digest, title_of(body, digest))


class _Admissible(NamedTuple):
    recipe: Recipe
    target: str | None
    overwrite: bool
    preparation: Preparation
    sources: list[str]
    """The files and stores that the job reads, apart from those in the service's own storage."""


class Intake:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        storage: ServiceStorage,
        preparer: Preparer,
        tracker: JobTracker,
        quota: Quota,
    ) -> None:
        self.draining = False
        self._settings = settings
        self._store = store
        self._storage = storage
        self._preparer = preparer
        self._tracker = tracker
        self._quota = quota
        self._arriving: Counter[str] = Counter()
        self._targets: set[str] = set()
        self._keys: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def plan(self, caller: str, submission: Submission) -> tuple[dict[str, Any], list[str]]:
        """The plan, and the files and stores that the job would read."""
        checked = await self._check(caller, submission)
        preparation = checked.preparation
        plan = {**preparation.summary, "warnings": list(preparation.warnings)}
        return plan, checked.sources

    async def submit(self, caller: str, submission: Submission, key: str | None) -> JobRecord:
        if key is None:
            return await self._admit(caller, submission, None)
        async with self._keys.setdefault((caller, key), asyncio.Lock()):
            earlier = await self._store.with_key(caller, key)
            if earlier is None:
                return await self._admit(caller, submission, key)
        if earlier.fingerprint != submission.fingerprint:
            raise TreefoldError(
                "conflict",
                f"The Idempotency-Key {brief(key)} belongs to job {earlier.id}, which had another body. "
                "Use a new key for each job.",
            )
        return earlier

    async def refresh(self, caller: str, job_id: str, key: str | None) -> JobRecord:
        """A new job with the same request, which starts from this one's states."""
        job = await self._tracker.get(caller, job_id)
        if job.states is None:
            remedy = "Submit its request again with 'refreshable': true."
            raise TreefoldError("conflict", f"Job {job.id} is not refreshable, and kept no states. {remedy}")
        if job.result is None:
            remedy = "Refresh one that succeeded." if job.ended else "Wait for it to end."
            raise TreefoldError(
                "conflict", f"Job {job.id} cannot be refreshed: its status is {job.status}. {remedy}"
            )
        text = await self._store.request(job.id)
        submission = await asyncio.to_thread(lambda: Submission.of(json.loads(text)))
        return await self.submit(
            caller, replace(submission, fingerprint=f"refresh {job.id}", refreshes=job), key
        )

    async def _admit(self, caller: str, submission: Submission, key: str | None) -> JobRecord:
        if self.draining:
            raise TreefoldError("unavailable", "The service is shutting down. Try again when it is back.")
        unfinished = self._tracker.unfinished[caller] + self._arriving[caller]
        if unfinished >= self._settings.max_queue:
            raise TreefoldError(
                "busy",
                f"You have {unfinished} unfinished jobs, and the limit is {self._settings.max_queue}. "
                "Try again when some have ended, or cancel some.",
            )
        self._arriving[caller] += 1
        try:
            return await self._accept(caller, submission, key)
        finally:
            self._arriving[caller] -= 1

    async def _accept(self, caller: str, submission: Submission, key: str | None) -> JobRecord:
        recipe, target, overwrite, preparation, sources = await self._check(caller, submission)
        await self._preparer.require_device(preparation.outline.device)
        job_id, request = new_job_id(recipe.refreshes), submission.request
        job = JobRecord(
            id=job_id,
            caller=caller,
            title=submission.title,
            recipe=recipe,
            plan=preparation.summary,
            created_at=time.time(),
            total=preparation.outline.tasks,
            warnings=list(preparation.warnings),
            deadline=request.deadline,
            target=target,
            overwrite=overwrite,
            key=key,
            fingerprint=submission.fingerprint,
            staging=self._storage.staging(job_id, 0, target),
            states=self._storage.states(job_id) if request.refreshable else None,
            state_bytes=preparation.summary.get("bytes_kept", 0),
        )
        if target is not None:
            self._require_unclaimed(target)
            self._targets.add(target)
        try:
            async with self._quota.reserving(caller, job.holds, "The job"):
                if job.holds.total >= WORTH_ASKING_THE_DISK:
                    await asyncio.to_thread(require_room, job.staging, job.holds)
                await self._store.add(job, submission.text, submission.echo, sources)
        finally:
            self._targets -= {target}
        self._tracker.start(job, preparation)
        return job

    async def _check(self, caller: str, submission: Submission) -> _Admissible:
        recipe = await self._preparer.recipe(caller, submission.request, self._tracker.result)
        if earlier := submission.refreshes:
            recipe = replace(recipe.after(earlier), refreshes=earlier.id)
        target, overwrite = await self._preparer.target(caller, submission.request, recipe.refreshes)
        patience = self._settings.submit_timeout
        # A graph is written for its labels, so it follows an archive by being written again.
        follows = submission.request.graph and submission.request.refreshable and not earlier
        candidates = await self._store.with_states(caller, _MOST_CANDIDATES) if follows else []
        preparation = await self._preparer.prepare(caller, submission.text, recipe, patience, candidates)
        recipe = next((recipe.after(job) for job in candidates if job.id == preparation.starts_from), recipe)
        recipe = replace(recipe, snapshots=preparation.snapshots)
        opened = {*preparation.opened, *recipe.results.values()}
        sources = sorted(url for url in opened if not self._storage.holds(url))
        if target is not None:
            await asyncio.to_thread(results.check_apart, target, sources)
        return _Admissible(recipe, target, overwrite, preparation, sources)

    def _require_unclaimed(self, target: str) -> None:
        for other in (*self._targets, *(job.target for job in self._tracker.live() if job.target)):
            if holds(target, other) or holds(other, target):
                raise TreefoldError(
                    "conflict",
                    f"An unfinished job is writing to {other}. Wait for it, or choose another `output`.",
                    "output",
                )
