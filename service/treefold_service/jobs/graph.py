"""Hands a plan's stages to Dask in bundles, a few at a time, so that the scheduler holds few at once."""

import asyncio
import time
import uuid
from collections.abc import Callable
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

TASKS_PER_THREAD = 8
BUNDLES_PER_WORKER = 2
"""Of those that read. More are sent while they make up fewer than `TASKS_PER_THREAD`."""
LARGEST_SLICE = 256
# Below this, handing a slice to a thread costs the event loop more than pickling it.
LARGEST_SLICE_ON_LOOP = 16


@dataclass(frozen=True)
class Cluster:
    link: ClusterLink
    share: FairShare
    no_workers_timeout: float


class Attempt:
    """One try at a job, on one connection to the scheduler. Whatever ends it withdraws its tasks."""

    def __init__(
        self,
        cluster: Cluster,
        caller: str,
        preparation: remote.Preparation,
        location: str,
        on_progress: Callable[[int, int], None],
    ) -> None:
        if cluster.link.client is None:
            raise LinkLostError("not connected")
        self._cluster = cluster
        self._client = cluster.link.client
        self._caller = caller
        self._preparation = preparation
        self._location = location
        self._on_progress = on_progress
        self._done = 0
        self._confined_to: set[frozenset[str]] = set()
        self._prepared: Future[Any] | None = None
        self._futures: dict[int, Future[Any]] = {}
        self._watchers: dict[int, asyncio.Task[None]] = {}
        self._finished: asyncio.Queue[tuple[int, Any, BaseException | None]] = asyncio.Queue()

    async def run(self) -> list[planning.Report]:
        """Run every stage."""
        plan = self._preparation.outline
        reports: list[planning.Report] = []
        try:
            with self._cluster.share.running(self._caller):
                stage: planning.Stage | None = planning.first_stage(plan)
                while stage is not None:
                    latest = await self._run_stage(stage.steps)
                    reports += latest
                    is_long = len(latest) > LARGEST_SLICE or any(report.further for report in latest)
                    stage = await _think(is_long, planning.next_stage, plan, stage, latest)
        finally:
            for watcher in self._watchers.values():
                watcher.cancel()
            for future in (*self._futures.values(), self._prepared):
                if future is not None:
                    future.release()
        return reports

    async def _run_stage(self, tasks: tuple[planning.Task, ...]) -> list[planning.Report]:
        members = self._cluster.link.fit()
        cluster_size = max(1, len(members)), min((member.threads for member in members), default=1)
        is_long = len(tasks) > LARGEST_SLICE
        stage = await _think(is_long, StageRun, tasks, self._preparation.outline, *cluster_size)
        total = max(self._preparation.outline.tasks, self._done + len(tasks))
        reports: dict[int, planning.Report] = {}

        def advance(number: int, done: int) -> None:
            for _ in range(stage.advance(number, done)):
                self._cluster.share.task_finished()
                self._done += 1
            self._on_progress(self._done, total)

        self._cluster.link.on_progress[stage.name] = advance
        try:
            while stage.sent < len(stage.bundles) or self._watchers:
                if numbers := self._next_slice(stage):
                    await self._submit(stage, numbers)
                    spent = stage.note_sent(numbers)
                else:
                    number, values = await self._next_finished(stage)
                    reports |= values
                    advance(number, len(stage.bundles[number].tasks))
                    spent = [number]
                for number in spent:
                    if not stage.users[number] and number not in self._watchers and number in self._futures:
                        self._futures.pop(number).release()
        finally:
            del self._cluster.link.on_progress[stage.name]
        return [reports[position] for position in sorted(reports)]

    def _next_slice(self, stage: StageRun) -> range:
        """The bundles to send now, which are all for one kind of device."""
        members = self._cluster.link.fit()
        most_tasks = TASKS_PER_THREAD * max(2, sum(member.threads for member in members))
        most_readers = BUNDLES_PER_WORKER * len(members)
        readers = sum(stage.bundles[number].reads for number in self._watchers)
        backlog, stop = stage.backlog, stage.sent
        for bundle in stage.bundles[stage.sent : stage.sent + LARGEST_SLICE]:
            has_room = not bundle.reads or backlog < most_tasks or readers < most_readers
            if not has_room or bundle.last.device != stage.bundles[stage.sent].last.device:
                break
            backlog += len(bundle.tasks)
            readers += bundle.reads
            stop += 1
        return range(stage.sent, stop)

    async def _submit(self, stage: StageRun, numbers: range) -> None:
        link, share = self._cluster.link, self._cluster.share
        if link.client is not self._client or self._client.status != "running":
            raise LinkLostError("the connection closed")
        gpu = stage.bundles[numbers[0]].last.device == "gpu"
        options: dict[str, Any] = {
            "sync": False,
            "priority": share.priority(self._caller, stage.backlog + 1),
            "resources": {remote.GPU: 1} if gpu else None,
        }
        if link.unfit() and link.fit(gpu):
            # Strictly, or an idle unfit worker would steal the tasks.
            options["workers"] = [member.address for member in link.fit(gpu)]
            self._confined_to.add(frozenset(options["workers"]))
        is_alone = len(stage.bundles) == 1
        prepared = self._prepared_argument(is_alone, options)
        backlog = stage.backlog
        graph, priority_of = {}, {}
        for number in numbers:
            bundle, key = stage.bundles[number], (stage.name, number)
            priorities = [share.priority(self._caller, backlog + n + 1) for n in range(len(bundle.tasks))]
            backlog += len(bundle.tasks)
            inputs = List(*(TaskRef((stage.name, needed)) for needed in stage.needs[number]))
            arguments = (link.expectations, prepared, bundle, priorities, self._location, inputs)
            # As a producer, it goes to the least busy worker and not to the one that holds `prepared`.
            reads = bundle.reads and not is_alone
            graph[key] = Task(key, remote.run_bundle, *arguments, _data_producer=reads)
            priority_of[key] = priorities[0]
        # The plan's own order keeps the fewest states waiting. Dask's knows only this slice.
        options["priority"] = priority_of.__getitem__
        if len(graph) <= LARGEST_SLICE_ON_LOOP:
            futures = self._client.get(graph, list(graph), **options)
        else:
            futures = await asyncio.to_thread(self._client.get, graph, list(graph), **options)
        for number, future in zip(numbers, futures, strict=True):
            self._futures[number] = future
            watch = self._watch(number, future, stage.bundles[number].last.reports)
            self._watchers[number] = asyncio.create_task(watch)

    def _prepared_argument(self, is_alone: bool, options: dict[str, Any]) -> Task | TaskRef:
        """The prepared job travels inside a stage's only bundle, or once as a task that all depend on."""
        if self._prepared is None:
            key = None if is_alone else f"prepared-{uuid.uuid4().hex}"
            task = Task(key, remote.unpack, self._cluster.link.expectations, self._preparation.payload)
            if is_alone:
                return task
            self._prepared = self._client.get({key: task}, key, **options | {"resources": None})
        return TaskRef(self._prepared.key)

    async def _watch(self, number: int, future: Future[Any], reports: bool) -> None:
        try:
            assert future._state
            await future._state.wait()  # The public `wait` needs a default client.
            must_fetch = future.status in ("error", "cancelled") or reports
            # Dask joins concurrent fetches into one, which this job's end must not cancel for the others.
            value = await asyncio.shield(future) if must_fetch else None
            self._finished.put_nowait((number, value or {}, None))
        except Exception as error:
            self._finished.put_nowait((number, None, error))
        except asyncio.CancelledError as error:
            # Dask cancels every future when the scheduler goes. If we did the cancelling, nobody reads this.
            self._finished.put_nowait((number, None, LinkLostError(str(error))))

    async def _next_finished(self, stage: StageRun) -> tuple[int, Any]:
        """Dask lets a task wait for ever for a worker that suits it, so the time is kept here."""
        link, patience = self._cluster.link, self._cluster.no_workers_timeout
        last_staffed = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(0.5):
                    number, value, error = await self._finished.get()
                break
            except TimeoutError:
                gpu = any(stage.bundles[number].last.device == "gpu" for number in self._watchers)
            if link.client is not self._client:
                raise LinkLostError("the connection closed")
            if any(workers.isdisjoint(link.members) for workers in self._confined_to):
                raise LinkLostError("the workers that its tasks were meant for have left")
            if link.fit(gpu):
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > patience:
                raise no_workers(link, patience, gpu)
        if error is not None:
            raise error
        del self._watchers[number]
        return number, value


async def _think(is_long: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.to_thread(function, *arguments) if is_long else function(*arguments)


def no_workers(link: ClusterLink, seconds: float, gpu: bool = False) -> TreefoldError:
    lacking = f"No worker {'with a GPU ' if gpu else ''}could run the job for {seconds:g} s."
    return TreefoldError("worker_lost", " ".join([lacking, *link.problems()[:5], "Start one, and resubmit."]))
