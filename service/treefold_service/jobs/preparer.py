"""Checks a job against its sources and the caller's rights, and plans it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job import JobRequest
from treefold_engine.job.sources import CoordinateSpec, Labelled, ResultSource, UploadSource
from treefold_engine.settings import PlanSettings
from treefold_service.cluster import remote
from treefold_service.cluster.link import ClusterLink
from treefold_service.cluster.opener import Opener
from treefold_service.jobs.record import JobRecord, Recipe, is_of_family
from treefold_service.jobs.storage import ServiceStorage
from treefold_service.jobs.store import Store
from treefold_workers import results
from treefold_workers.storage import Access


class Preparer:
    def __init__(
        self,
        access: Access,
        settings: PlanSettings,
        store: Store,
        storage: ServiceStorage,
        link: ClusterLink,
        opener: Opener,
    ) -> None:
        self.access = access
        self.link = link
        self.opener = opener
        self._settings = settings
        self._store = store
        self._storage = storage

    async def recipe(
        self, caller: str, request: JobRequest, result_of: Callable[[str, str], Awaitable[str]]
    ) -> Recipe:
        """Find the uploads and results that the job names, among the caller's own."""
        uploads = {upload_id: await self.upload(caller, upload_id) for upload_id in {*_upload_ids(request)}}
        chained = {source.job for source in request.sources if isinstance(source, ResultSource)}
        return Recipe(
            self._settings, uploads, {job_id: await result_of(caller, job_id) for job_id in chained}
        )

    async def upload(self, caller: str, upload_id: str) -> str:
        location = await self._store.upload(caller, upload_id)
        if location is None:
            raise TreefoldError(
                "not_found", f"You have no upload {brief(upload_id)}. It may have expired: upload it again."
            )
        return location

    async def target(
        self, caller: str, request: JobRequest, refreshes: str | None
    ) -> tuple[str | None, bool]:
        """The job's `output`, if it may be written, and whether it overwrites. A refresh replaces its own."""
        writer = await self._store.as_writer(caller)

        def check(output: str) -> tuple[str, bool]:
            location = self.access.writable(output, "output")
            is_own = refreshes is not None and is_of_family(results.publisher_of(location), refreshes)
            results.check_target(location, request.overwrite or is_own, writer)
            return str(location), request.overwrite or is_own

        return (None, False) if request.output is None else await asyncio.to_thread(check, request.output)

    async def prepare(
        self, caller: str, request: str, recipe: Recipe, patience: float, candidates: Sequence[JobRecord] = ()
    ) -> remote.Preparation:
        """`candidates` are earlier jobs whose states it may start from."""
        settings = recipe.settings
        access = replace(self.access, uploads=recipe.uploads, results=recipe.results, limits=settings.limits)
        access = replace(access, snapshots=recipe.snapshots)
        recipes = [*map(recipe.after, candidates), recipe]
        earlier = {each.starts_from: self._storage.earlier(each) for each in recipes if each.starts_from}
        return await self.opener.call(caller, patience, remote.prepare, request, access, settings, earlier)

    async def require_device(self, device: str) -> None:
        if device == "gpu" and not self.link.fit(gpu=True):
            if self.link.checking:
                await self.link.wait_for_worker(5, gpu=True)
            if not self.link.fit(gpu=True):
                raise invalid(
                    "The job asks for a GPU and no worker has one. On a machine with an NVIDIA GPU, install "
                    'CuPy (pip install ".[gpu]" in a clone) and start `treefold worker --gpu` or the '
                    'service; or set "device": "cpu".',
                    "device",
                )


def _upload_ids(request: JobRequest) -> Iterator[str]:
    for source in request.sources:
        if isinstance(source, UploadSource):
            yield source.upload
        if isinstance(source, Labelled):
            for coordinate in source.coords.values():
                if isinstance(coordinate, CoordinateSpec) and coordinate.upload is not None:
                    yield coordinate.upload
