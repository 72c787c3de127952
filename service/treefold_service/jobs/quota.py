"""How much storage each caller holds, and the refusal of more."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from treefold_engine.errors import TreefoldError, human_bytes
from treefold_service.jobs.record import JobRecord
from treefold_service.jobs.store import Store
from treefold_service.jobs.usage import Usage

_LARGEST_NAMED = 3


class Quota:
    def __init__(self, limit: int, store: Store, live: Callable[[], list[JobRecord]]) -> None:
        self.limit = limit
        self._store = store
        self._live = live
        self._arriving: dict[str, list[Usage]] = defaultdict(list)

    async def usage(self, caller: str) -> Usage:
        """Of its uploads and jobs. An unfinished one counts with all that it will need."""
        jobs = [job for job in self._live() if job.caller == caller and not job.ended]
        unsettled = [*self._arriving[caller], *(job.holds for job in jobs)]
        return Usage.sum([await self._store.usage(caller), *unsettled])

    async def by_caller(self) -> dict[str, Usage]:
        callers = {*await self._store.callers(), *self._arriving}
        return {caller: await self.usage(caller) for caller in callers}

    @asynccontextmanager
    async def reserving(self, caller: str, wanted: Usage, subject: str) -> AsyncIterator[None]:
        """Hold the space until the job or upload is in the store, which then accounts for it."""
        self._arriving[caller].append(wanted)
        try:
            usage = await self.usage(caller)
            if usage.total > self.limit:
                raise await self._refusal(caller, wanted, usage.less(wanted), subject)
            yield
        finally:
            self._arriving[caller].remove(wanted)

    async def _refusal(self, caller: str, wanted: Usage, held: Usage, subject: str) -> TreefoldError:
        need = f"{subject} needs {wanted.told()} of storage, and your quota is {human_bytes(self.limit)}."
        if wanted.total > self.limit:
            return TreefoldError("over_quota", f"{need} Ask for less, or raise TREEFOLD_QUOTA.")
        live = [(job.holds.total, "job", job.id) for job in self._live() if job.caller == caller]
        holders = sorted({*live, *await self._store.largest(caller, _LARGEST_NAMED)}, reverse=True)
        named = [f"{kind} {name} ({human_bytes(size)})" for size, kind, name in holders[:_LARGEST_NAMED]]
        most = f", most of all in {', '.join(named)}" if named else ""
        remedy = "Delete jobs or uploads, wait for some to end or expire, or raise TREEFOLD_QUOTA."
        return TreefoldError("over_quota", f"{need} You hold {held.told()}{most}. {remedy}")
