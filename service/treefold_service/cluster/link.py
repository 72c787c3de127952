"""The service's connection to the cluster. It outlives any scheduler, and knows which workers are fit."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from distributed import Client

from treefold_engine.errors import TreefoldError
from treefold_service.changes import Changes
from treefold_service.cluster import remote
from treefold_service.cluster.fitness import Expectations
from treefold_service.cluster.tuning import security
from treefold_service.cluster.worker_info import UNCHECKED, WorkerInfo

log = logging.getLogger(__name__)

T = TypeVar("T")

ANSWER_SECONDS = 10
RECHECK_UNFIT_SECONDS = 5
PROGRESS_SECONDS = 0.5
WORKERS_LISTED_PER_SECOND = 200
"""The scheduler describes each at length, so a large cluster is polled less often."""

OnProgress: TypeAlias = Callable[[int, int], None]
"""Is told how many files a call has opened, and of how many."""


class LinkLostError(Exception):
    """The scheduler went away, and with it whatever it had been asked."""


class WorkerDiedError(Exception):
    """The worker went away before it answered."""


class UnfitSchedulerError(Exception):
    """It answers, but lacks this version of Treefold."""


class ClusterLink:
    def __init__(self, address: str, tls_dir: Path | None, expectations: Expectations) -> None:
        self.address = address
        self.expectations = expectations
        self.client: Client | None = None
        self.workers: dict[str, WorkerInfo] = {}
        self.changes = Changes()
        self.unfit_found = 0
        self.on_progress: dict[str, Callable[[int, int], None]] = {}
        """By the name in bundles' keys: who hears a bundle's number, and how many of its tasks are done."""
        self._security = security(tls_dir)
        self._unreachable: str | None = None
        self._checks: dict[str, asyncio.Task[None]] = {}

    def fit(self, gpu: bool = False) -> list[WorkerInfo]:
        return [each for each in self.workers.values() if each.problem is None and (each.gpu or not gpu)]

    def unfit(self) -> list[WorkerInfo]:
        return [each for each in self.workers.values() if each.problem not in (None, UNCHECKED)]

    @property
    def checking(self) -> bool:
        return bool(self._checks)

    def problems(self) -> list[str]:
        """In plain words, what keeps the cluster or a part of it from running jobs."""
        if self.client is None:
            return [self._unreachable or f"The service is connecting to the scheduler at {self.address}."]
        if not self.workers:
            return [f"No worker has joined the scheduler at {self.address}."]
        return [
            f"The worker {each.address} is not used. {each.problem}"
            for each in self.workers.values()
            if each.problem
        ]

    async def wait_for_worker(self, seconds: float, gpu: bool = False) -> bool:
        return await self.changes.until(lambda: bool(self.fit(gpu)), seconds)

    async def maintain(self) -> None:
        """Runs for the service's life. A Dask client that has lost its scheduler gives up for good after a
        while, so each connection gets a new one."""
        while True:
            client = Client(
                self.address, asynchronous=True, set_as_default=False, security=self._security, timeout=5
            )
            try:
                await client
                await self._check_scheduler(client)
                await self._follow(client)
            except UnfitSchedulerError as error:
                self._report(f"The scheduler at {self.address} is not used. {error}")
                await asyncio.sleep(RECHECK_UNFIT_SECONDS)
            except Exception as error:
                if not self._unreachable:
                    self._report(
                        f"The scheduler at {self.address} does not answer ({str(error) or 'it is silent'}). "
                        "Check that it runs, and that it has the same certificates as the service."
                    )
            finally:
                self.client = None
                while self.workers:
                    self.workers.popitem()[1].gone.set_result(None)
                self.changes.notify()
            with contextlib.suppress(Exception):
                await asyncio.wait_for(asyncio.shield(client.close()), 0.1)  # It finishes by itself.
            await asyncio.sleep(0.1)

    def _report(self, problem: str) -> None:
        if problem != self._unreachable:
            log.warning(problem)
        self._unreachable = problem

    async def _check_scheduler(self, client: Client) -> None:
        """It unpickles every task, so it needs the same code as the workers."""
        wanted = self.expectations.version
        try:
            version = await asyncio.wait_for(client.run_on_scheduler(remote.version), 3 * ANSWER_SECONDS)
        except (OSError, TimeoutError):
            raise
        except Exception as error:
            raise UnfitSchedulerError(
                f"It cannot run Treefold's code ({_last_line(error)}). Install Treefold {wanted}."
            ) from None
        if version != wanted:
            raise UnfitSchedulerError(
                f"It runs Treefold {version} and the service runs {wanted}. Use one version."
            )

    async def _follow(self, client: Client) -> None:
        stream = client.scheduler_comm
        assert stream
        stream.interval = 0  # Dask would hold a small job's messages back for 10 ms.
        client.subscribe_topic(remote.PROGRESS, self._pass_on_progress)
        self.client, self._unreachable = client, None
        log.info("Connected to the scheduler.", extra={"scheduler": self.address})
        polling = asyncio.create_task(self._poll())
        try:
            # A poll of a scheduler that has gone takes seconds to fail, so the stream is watched as well.
            while client.scheduler_comm is stream:
                if (await asyncio.wait([polling], timeout=0.1))[0]:
                    await polling
        finally:
            polling.cancel()
        raise LinkLostError("the connection closed")

    def _pass_on_progress(self, event: tuple[float, Any]) -> None:
        _, ((name, number), done) = event
        if name in self.on_progress:
            self.on_progress[name](number, done)

    async def _poll(self) -> None:
        """Eagerly while a worker is likely to be starting, since jobs are waiting for it."""
        last_had_workers = time.monotonic()
        while True:
            await self.refresh()
            if self.fit():
                last_had_workers = time.monotonic()
            is_eager = not self.fit() and time.monotonic() - last_had_workers < 5
            await asyncio.sleep(max(0.01 if is_eager else 0.5, len(self.workers) / WORKERS_LISTED_PER_SECOND))

    async def refresh(self) -> None:
        """Ask the scheduler for its workers, and start checking the new ones."""
        client = self.client
        if client is None or client.scheduler is None:
            raise LinkLostError("not connected")
        try:
            listed = (await asyncio.wait_for(client.scheduler.identity(), 3 * ANSWER_SECONDS))["workers"]
        except (OSError, RuntimeError) as error:
            raise LinkLostError(str(error) or "no answer") from error
        if client is not self.client:
            raise LinkLostError("the connection closed")
        for address in self.workers.keys() - listed.keys():
            self.workers.pop(address).gone.set_result(None)
            log.warning("A worker has left.", extra={"worker": address})
            self.changes.notify()
        for address, facts in listed.items():
            if address not in self.workers:
                self.workers[address] = WorkerInfo.of(address, facts)
            worker = self.workers[address]
            if worker.problem and worker.check_at <= time.monotonic() and address not in self._checks:
                self._checks[address] = asyncio.create_task(self._check(worker))

    async def settle(self) -> None:
        """Return once every worker that the scheduler has now has been checked."""
        await self.refresh()
        if self._checks:
            await asyncio.wait(self._checks.values(), timeout=3 * ANSWER_SECONDS)

    async def _check(self, worker: WorkerInfo) -> None:
        try:
            problem = await asyncio.wait_for(self._run(worker, remote.aside, self.expectations.problem), 120)
        except (LinkLostError, WorkerDiedError):
            return
        except Exception as error:
            problem = (
                f"It cannot run Treefold's code ({_last_line(error)}). "
                f"Install Treefold {self.expectations.version} on it, "
                "with the service's versions of Python and Dask."
            )
        finally:
            del self._checks[worker.address]
        if problem is None:
            log.info("A worker has joined.", extra={"worker": worker.address, "threads": worker.threads})
        elif problem != worker.problem:
            self.unfit_found += 1
            log.error(f"The worker {worker.address} is not used. {problem}", extra={"worker": worker.address})
        worker.problem, worker.check_at = problem, time.monotonic() + RECHECK_UNFIT_SECONDS
        self.changes.notify()

    async def call(
        self, seconds: float, report: OnProgress, function: Callable[..., T], *arguments: Any
    ) -> T:
        """Run a function on the least busy fit worker, beside its tasks.

        After `seconds` in which it has not advanced, a TimeoutError ends that worker.
        """
        worker = min(self.fit(), key=lambda worker: worker.calls, default=None)
        if worker is None:
            raise LinkLostError("no worker")
        worker.calls += 1
        try:
            async with asyncio.timeout(seconds) as clock:
                call_id = uuid.uuid4().hex
                watching = asyncio.create_task(self._watch(worker, call_id, clock, seconds, report))
                try:
                    result: T = await self._run(worker, remote.watched, call_id, function, *arguments)
                finally:
                    watching.cancel()
                return result
        except TimeoutError:
            if worker.supervised:
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self._run(worker, remote.end_process), 1)
            raise
        finally:
            worker.calls -= 1

    async def _watch(
        self, worker: WorkerInfo, call_id: str, clock: asyncio.Timeout, seconds: float, report: OnProgress
    ) -> None:
        seen = 0
        with contextlib.suppress(LinkLostError, WorkerDiedError, OSError):  # The call itself will say so.
            while True:
                await asyncio.sleep(min(PROGRESS_SECONDS, seconds / 4))
                done, total, ticks = await self._run(worker, remote.progress_of, call_id)
                if ticks > seen and not clock.expired():
                    seen = ticks
                    clock.reschedule(asyncio.get_running_loop().time() + seconds)
                    report(done, total)

    async def _run(self, worker: WorkerInfo, function: Callable[..., Any], *arguments: Any) -> Any:
        client = self.client
        if client is None:
            raise LinkLostError("not connected")
        call = asyncio.ensure_future(
            client.run(function, *arguments, workers=[worker.address], on_error="return")
        )
        try:
            # The scheduler would go on dialling a worker that has left, for its whole connection timeout.
            await asyncio.wait([call, worker.gone], return_when=asyncio.FIRST_COMPLETED)
            answer = call.result()[worker.address] if call.done() else ConnectionResetError()
        except (OSError, RuntimeError) as error:
            raise LinkLostError(str(error)) from error
        finally:
            call.cancel()
        # The scheduler returns its own failure to reach the worker just as it returns the function's error.
        if isinstance(answer, OSError):
            await asyncio.sleep(0.05)
            await self.refresh()
            if worker.gone.done():
                raise WorkerDiedError(worker.address) if client is self.client else LinkLostError("it closed")
        if isinstance(answer, BaseException):
            raise answer
        return answer

    async def vital_signs(self, worker: WorkerInfo) -> dict[str, Any]:
        """Empty for a worker that is too busy or too broken to say."""
        try:
            return dict(await asyncio.wait_for(self._run(worker, remote.vital_signs), 2))
        except Exception:
            return {}

    def unavailable(self) -> TreefoldError:
        return TreefoldError("unavailable", " ".join(["No worker can run jobs now.", *self.problems()[:5]]))


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2] or "it gave no reason"
