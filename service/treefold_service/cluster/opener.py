"""Opens users' files on a worker, so that a library that crashes or hangs cannot take the service down."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from treefold_engine.errors import too_large, unreadable
from treefold_service.cluster.link import ClusterLink, LinkLostError, OnProgress, WorkerDiedError
from treefold_service.cluster.remote import run_isolated
from treefold_workers.child_process import CrashError

log = logging.getLogger(__name__)

T = TypeVar("T")

CALLS_PER_CALLER = 8
MOST_DEATHS = 12


class Opener:
    def __init__(self, link: ClusterLink, timeout: float) -> None:
        self.deaths = 0
        """How often a worker has died during a call, which may have been the call's doing."""
        self._link = link
        self._timeout = timeout
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(CALLS_PER_CALLER))
        self._openings: dict[int, tuple[str, dict[str, int]]] = {}

    async def call(self, caller: str, patience: float, function: Callable[..., T], *arguments: Any) -> T:
        """`patience`: how many seconds to wait for a worker before raising `unavailable`."""
        progress = {"done": 0, "total": 0}
        self._openings[id(progress)] = caller, progress

        def report(done: int, total: int) -> None:
            progress.update(done=done, total=total)

        try:
            async with self._turns[caller]:
                return await self._call(patience, report, function, arguments)
        except TimeoutError:
            raise unreadable(
                f"Opening the source stood still for more than {self._timeout:g} s. A file may be damaged or "
                "its storage stalled. If it is only slow, raise TREEFOLD_OPEN_TIMEOUT."
            ) from None
        except CrashError as error:
            raise unreadable(
                f"Opening the source crashed the library that reads it ({error}). The file is probably "
                "damaged: check it with another tool, or copy it again."
            ) from None
        except MemoryError:
            raise too_large(
                "Opening the source needs more memory than a worker has. Select less, or give workers more."
            ) from None
        finally:
            del self._openings[id(progress)]

    def progress(self, caller: str) -> list[dict[str, int]]:
        """Of the caller's calls that are opening many files, oldest first."""
        return [dict(each) for owner, each in self._openings.values() if owner == caller and each["total"]]

    async def _call(
        self, patience: float, report: OnProgress, function: Callable[..., T], arguments: tuple[Any, ...]
    ) -> T:
        deaths = 0
        while deaths < MOST_DEATHS and await self._link.wait_for_worker(patience):
            try:
                if not deaths:
                    return await self._link.call(self._timeout, report, function, *arguments)
                # The death may have had another cause. This finds out without risking a second worker.
                memory = max((worker.memory_limit for worker in self._link.fit()), default=0)
                result: T = await self._link.call(
                    self._timeout + 10, report, run_isolated, self._timeout, memory, function, *arguments
                )
                return result
            except LinkLostError:
                await asyncio.sleep(0.05)
            except WorkerDiedError as error:
                log.warning("A worker died while it opened a source.", extra={"worker": str(error)})
                deaths += 1
                self.deaths += 1
        raise self._link.unavailable()
