"""Hands a plan's stages to Dask in bundles, a few at a time, so that the scheduler holds few at once."""

import asyncio
import math
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from dask.task_spec import List, Task, TaskRef
from distributed import Future

from treefold_engine import planning
from treefold_engine.errors import TreefoldError
from treefold_service.cluster import remote
from treefold_service.cluster.link import ClusterLink, LinkLostError
from treefold_service.jobs.fairness import FairShare
from treefold_service.jobs.stage_run import StageRun
from treefold_workers.saving.checkpoints import Checkpoints

TASKS_PER_THREAD = 8
BUNDLES_PER_WORKER = 2
"""Of those that read. More are sent while they make up fewer than `TASKS_PER_THREAD`."""
PROGRESS_PER_SECOND = 100
"""Reports from all workers together, each of which passes through the scheduler."""
MOST_WORKERS_WEIGHED = 100
"""To put a merge near its inputs, the scheduler weighs every worker that has the prepared job."""
LARGEST_SLICE = 256
# Below this, handing a slice to a thread costs the event loop more than pickling it.
LARGEST_SLICE_ON_LOOP = 16


@dataclass(frozen=True)
class Cluster:
    link: ClusterLink
    share: FairShare
    no_workers_timeout: float


class WorkerLeftError(Exception):
    """What it held may have been saved, and need not be computed again."""


class EveryWorkerLeftError(Exception):
    """Nothing of the job is in memory any more, so it may as well begin a new attempt."""


class DaskExecutor:
    """Takes one attempt's tasks to the cluster, on one connection to the scheduler."""

    def __init__(self, cluster: Cluster, caller: str, preparation: remote.Preparation, location: str) -> None:
        if cluster.link.client is None:
            raise LinkLostError("not connected")
        self._cluster = cluster
        self._client = cluster.link.client
        self._caller = caller
        self._preparation = preparation
        self._location = location
        self._confined_to: set[frozenset[str]] = set()
        self._workers_met: set[str] = set()
        self._prepared: Future[Any] | None = None
        self._futures: dict[int, Future[Any]] = {}
        self._watchers: dict[int, asyncio.Task[None]] = {}
        self._finished: asyncio.Queue[tuple[int, Any, BaseException | None]] = asyncio.Queue()

    def close(self) -> None:
        if self._prepared is not None:
            self._prepared.release()

    async def recall(
        self, tasks: Sequence[planning.Task], done: Collection[int], checkpoints: Checkpoints
    ) -> tuple[dict[int, planning.Report], dict[int, planning.Task]]:
        """The reports of the tasks that were saved as done, and the tasks that are left."""
        options = self._options(backlog=1, gpu=False)
        key, prepared = f"recall-{uuid.uuid4().hex}", self._prepared_argument(False, options)
        facts = await asyncio.to_thread(remote.Sealed.of, (tasks, done, self._location, checkpoints))
        task = Task(key, remote.recall, self._cluster.link.expectations, prepared, facts)
        with self._withdrawing():
            future = await asyncio.to_thread(self._client.get, {key: task}, key, **options)
            self._follow(0, future, fetch=True)
            reports, left = (await self._next_finished(lambda: False, math.inf))[0]
        return reports, left

    async def run(
        self,
        tasks: Sequence[planning.Task],
        checkpoints: Checkpoints,
        on_report: Callable[[int, planning.Report], None],
        on_progress: Callable[[int], None],
        minds_losses_from: float,
    ) -> None:
        """Raises if a worker has left, once the time has come to mind that."""
        link = self._cluster.link
        workers = link.fit()
        cluster_size = max(1, len(workers)), min((worker.threads for worker in workers), default=1)
        is_long = len(tasks) > LARGEST_SLICE
        stage = await offload_if(is_long, StageRun, tasks, self._preparation.outline, *cluster_size)
        self._workers_met = {worker.address for worker in workers}

        def advance(number: int, done: int) -> None:
            news = stage.advance(number, done)
            for _ in range(news):
                self._cluster.share.task_finished()
            on_progress(news)

        def wants_gpu() -> bool:
            return any(stage.bundles[number].last.device == "gpu" for number in self._watchers)

        with self._withdrawing() as ending:
            link.on_progress[stage.name] = advance
            ending.callback(link.on_progress.pop, stage.name)
            while stage.sent < len(stage.bundles) or self._watchers:
                if numbers := self._next_slice(stage):
                    await self._submit(stage, numbers, checkpoints)
                    spent = stage.note_sent(numbers)
                else:
                    finished = await self._next_finished(wants_gpu, minds_losses_from)
                    for number, values in finished.items():
                        for position, report in values.items():
                            on_report(position, report)
                        advance(number, len(stage.bundles[number].tasks))
                        stage.note_finished(number)
                    spent = list(finished)
                for number in spent:
                    if not stage.users[number] and number not in self._watchers and number in self._futures:
                        self._futures.pop(number).release()

    @contextmanager
    def _withdrawing(self) -> Iterator[ExitStack]:
        """Whatever ends the block withdraws its tasks."""
        self._finished = asyncio.Queue()
        try:
            with ExitStack() as ending:
                yield ending
        finally:
            while self._watchers:
                self._watchers.popitem()[1].cancel()
            while self._futures:
                self._futures.popitem()[1].release()

    def _next_slice(self, stage: StageRun) -> range:
        """The bundles to send now, which are all for one kind of device."""
        workers = self._cluster.link.fit()
        most_tasks = TASKS_PER_THREAD * max(2, sum(worker.threads for worker in workers))
        most_readers = BUNDLES_PER_WORKER * len(workers)
        readers, backlog, stop = stage.readers, stage.backlog, stage.sent
        for bundle in stage.bundles[stage.sent : stage.sent + LARGEST_SLICE]:
            has_room = not bundle.reads or backlog < most_tasks or readers < most_readers
            if not has_room or bundle.last.device != stage.bundles[stage.sent].last.device:
                break
            backlog += len(bundle.tasks)
            readers += bundle.reads
            stop += 1
        return range(stage.sent, stop)

    def _options(self, backlog: int, gpu: bool) -> dict[str, Any]:
        link = self._cluster.link
        if link.client is not self._client or self._client.status != "running":
            raise LinkLostError("the connection closed")
        options: dict[str, Any] = {
            "sync": False,
            "priority": self._cluster.share.priority(self._caller, backlog),
            "resources": {remote.GPU: 1} if gpu else None,
        }
        if link.unfit() and link.fit(gpu):
            # Strictly, or an idle unfit worker would steal the tasks.
            options["workers"] = [worker.address for worker in link.fit(gpu)]
            self._confined_to.add(frozenset(options["workers"]))
        return options

    async def _submit(self, stage: StageRun, numbers: range, checkpoints: Checkpoints) -> None:
        link, share = self._cluster.link, self._cluster.share
        options = self._options(stage.backlog + 1, gpu=stage.bundles[numbers[0]].last.device == "gpu")
        is_alone = len(stage.bundles) == 1
        prepared = self._prepared_argument(is_alone, options)
        backlog, pause = stage.backlog, len(link.workers) / PROGRESS_PER_SECOND
        graph, priority_of = {}, {}
        for number in numbers:
            bundle, key = stage.bundles[number], (stage.name, number)
            priorities = [share.priority(self._caller, backlog + n + 1) for n in range(len(bundle.tasks))]
            backlog += len(bundle.tasks)
            inputs = List(*(TaskRef((stage.name, needed)) for needed in stage.needs[number]))
            assignment = remote.Assignment(bundle, priorities, self._location, checkpoints, pause)
            arguments = link.expectations, prepared, remote.Sealed.of(assignment), inputs
            # As a producer, it goes to the least busy worker and not to the one that holds `prepared`.
            goes_anywhere = (bundle.reads or len(link.workers) > MOST_WORKERS_WEIGHED) and not is_alone
            graph[key] = Task(key, remote.run_bundle, *arguments, _data_producer=goes_anywhere)
            priority_of[key] = priorities[0]
        # The plan's own order keeps the fewest states waiting. Dask's knows only this slice.
        options["priority"] = priority_of.__getitem__
        if len(graph) <= LARGEST_SLICE_ON_LOOP:
            futures = self._client.get(graph, list(graph), **options)
        else:
            futures = await asyncio.to_thread(self._client.get, graph, list(graph), **options)
        for number, future in zip(numbers, futures, strict=True):
            self._follow(number, future, fetch=stage.bundles[number].last.reports)

    def _prepared_argument(self, is_alone: bool, options: dict[str, Any]) -> Task | TaskRef:
        """The prepared job travels inside a stage's only bundle, or once as a task that all depend on."""
        if self._prepared is None:
            key = None if is_alone else f"prepared-{uuid.uuid4().hex}"
            task = Task(key, remote.unpack, self._cluster.link.expectations, self._preparation.payload)
            if is_alone:
                return task
            self._prepared = self._client.get({key: task}, key, **options | {"resources": None})
        return TaskRef(self._prepared.key)

    def _follow(self, number: int, future: Future[Any], fetch: bool) -> None:
        finished = self._finished

        async def watch() -> None:
            try:
                assert future._state
                await future._state.wait()  # The public `wait` needs a default client.
                must_fetch = future.status in ("error", "cancelled") or fetch
                # Dask joins concurrent fetches into one, which this job's end must not cancel for the others.
                value = await asyncio.shield(future) if must_fetch else None
                finished.put_nowait((number, value or {}, None))
            except Exception as error:
                finished.put_nowait((number, None, error))
            except asyncio.CancelledError as error:
                # Dask cancels every future when the scheduler goes. If we did, nobody reads this.
                finished.put_nowait((number, None, LinkLostError(str(error))))

        self._futures[number] = future
        self._watchers[number] = asyncio.create_task(watch())

    def _check_workers(self, minds_losses_from: float) -> None:
        link = self._cluster.link
        if self._workers_met <= link.workers.keys():
            self._workers_met.update(worker.address for worker in link.fit())
        elif time.time() >= minds_losses_from and link.client is self._client:
            raise EveryWorkerLeftError if self._workers_met.isdisjoint(link.workers) else WorkerLeftError

    async def _next_finished(self, wants_gpu: Callable[[], bool], minds_losses_from: float) -> dict[int, Any]:
        """The values of all that have finished, so that the busier the service is, the more it sends at once.

        Dask lets a task wait for ever for a worker that suits it, so the time is kept here.
        """
        link, patience = self._cluster.link, self._cluster.no_workers_timeout
        last_had_workers = time.monotonic()
        while True:
            self._check_workers(minds_losses_from)
            try:
                async with asyncio.timeout(0.5):
                    outcomes = [await self._finished.get()]
                break
            except TimeoutError:
                gpu = wants_gpu()
            if link.client is not self._client:
                raise LinkLostError("the connection closed")
            if any(workers.isdisjoint(link.workers) for workers in self._confined_to):
                raise LinkLostError("the workers that its tasks were meant for have left")
            if link.fit(gpu):
                last_had_workers = time.monotonic()
            elif time.monotonic() - last_had_workers > patience:
                raise no_workers(link, patience, gpu)
        outcomes += [self._finished.get_nowait() for _ in range(self._finished.qsize())]
        for number, _, error in outcomes:
            if error is not None:
                raise error
            del self._watchers[number]
        return {number: value for number, value, _ in outcomes}


async def offload_if(is_long: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.to_thread(function, *arguments) if is_long else function(*arguments)


def no_workers(link: ClusterLink, seconds: float, gpu: bool = False) -> TreefoldError:
    lacking = f"No worker {'with a GPU ' if gpu else ''}could run the job for {seconds:g} s."
    return TreefoldError("worker_lost", " ".join([lacking, *link.problems()[:5], "Start one, and resubmit."]))
