"""How much storage each caller holds, and the refusal of more."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from treefold_engine.errors import TreefoldError, human_bytes
from treefold_engine.settings import MIB
from treefold_service.jobs.record import JobRecord
from treefold_service.jobs.store import Store
from treefold_service.jobs.usage import Usage
from treefold_workers.storage import locate

_LARGEST_NAMED = 3
_WORTH_ASKING_THE_DISK = MIB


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


async def require_room(staging: str, wanted: Usage) -> None:
    """Refuse a job now that would fill its disk later."""
    if wanted.total < _WORTH_ASKING_THE_DISK or locate(staging).remote:
        return
    folder, free = await asyncio.to_thread(_free_space, Path(staging))
    if wanted.total > free:
        raise TreefoldError(
            "storage_failed",
            f"The job needs {wanted.told()} of storage, and the disk of {folder} has {human_bytes(free)} "
            "free. Select less, or free some space.",
        )


def _free_space(path: Path) -> tuple[Path, int]:
    folder = next(each for each in path.parents if each.exists())
    return folder, shutil.disk_usage(folder).free
