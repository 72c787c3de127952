"""The service's parts, put together, started and stopped."""

import asyncio
import time
from pathlib import Path

import treefold_engine
from treefold_engine.settings import PlanSettings
from treefold_service.access import access_for
from treefold_service.cluster.fitness import Expectations
from treefold_service.cluster.link import ClusterLink
from treefold_service.cluster.opener import Opener
from treefold_service.jobs.cleaner import Cleaner
from treefold_service.jobs.database import Database
from treefold_service.jobs.downloads import Downloads
from treefold_service.jobs.intake import Intake
from treefold_service.jobs.preparer import Preparer
from treefold_service.jobs.quota import Quota
from treefold_service.jobs.runner import Runner
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_service.jobs.tracker import JobTracker
from treefold_service.jobs.uploads import Uploads
from treefold_service.metrics import Metrics
from treefold_service.settings import Settings
from treefold_service.state import StateFolder

PROBE_SECONDS = 2


class Service:
    def __init__(
        self,
        settings: Settings,
        state: StateFolder,
        scheduler: str,
        tls_dir: Path | None,
        plan_settings: PlanSettings,
        embedded: bool,
    ) -> None:
        self.settings = settings
        self.metrics = metrics = Metrics()
        self._database = Database(state.database, temporary=state.temporary)
        self.store = store = Store(self._database)
        url = settings.storage or str(state.path / "storage")
        self._storage = storage = ServiceStorage(url, state.path, state.temporary)

        access = access_for(settings, state.path, storage.location, plan_settings.limits, embedded)
        expectations = Expectations(
            treefold_engine.__version__,
            (*settings.root, *settings.writable_root),
            str(storage.location),
            storage.marker,
        )
        self.link = ClusterLink(scheduler, tls_dir, expectations)
        self.opener = Opener(self.link, settings.open_timeout)
        self.preparer = preparer = Preparer(access, plan_settings, store, storage, self.link, self.opener)
        runner = Runner(settings, store, storage, preparer, metrics)
        self.tracker = JobTracker(store, storage, runner, metrics, settings.retention)
        self.quota = Quota(int(settings.quota), store, self.tracker.live)
        self.intake = Intake(settings, store, storage, preparer, self.tracker, self.quota)
        self.uploads = Uploads(settings, store, storage, self.quota, metrics)
        self.downloads = Downloads(metrics)
        self.cleaner = Cleaner(store, self.tracker.locations_in_use)
        self._chores: list[asyncio.Task[None]] = []
        self._probe: asyncio.Task[str | None] | None = None
        self._probed_at = 0.0

    async def start(self) -> None:
        await asyncio.to_thread(self._storage.claim)
        await self.tracker.resume()
        self._chores = [
            asyncio.create_task(self.link.maintain()),
            asyncio.create_task(self.cleaner.keep_cleaning()),
        ]

    async def storage_problem(self) -> str | None:
        """Why results could not be stored now. Callers share one probe, and it is at most a second old."""
        if self._probe is None or (self._probe.done() and time.monotonic() - self._probed_at > 1):
            self._probe = asyncio.create_task(asyncio.to_thread(self._storage.problem))
            self._probed_at = time.monotonic()
        try:
            return await asyncio.wait_for(asyncio.shield(self._probe), PROBE_SECONDS)
        except TimeoutError:
            return f"The storage {self._storage.location} has not answered for {PROBE_SECONDS} s."

    async def drain(self) -> None:
        """Refuse new jobs, and give the others a while to end."""
        self.intake.draining = True
        await self.tracker.drain(self.settings.drain_timeout)

    async def stop(self) -> None:
        self.intake.draining = True
        await self.tracker.close()
        for chore in self._chores:
            chore.cancel()

    async def tidy_up(self, forget_jobs: bool) -> None:
        """Call this once no worker of ours can write any more."""
        if forget_jobs:
            await self.cleaner.remove(
                [place for job in self.tracker.live() for place in self._storage.litter(job)]
            )
            await self.cleaner.last_round()
        self._database.close()
