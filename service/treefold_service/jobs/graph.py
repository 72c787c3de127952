"""Turns a plan's stages into Dask tasks, a slice at a time, so that the scheduler holds few at once."""

import asyncio
import itertools
import time
import uuid
from collections import Counter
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

TASKS_PER_THREAD = 8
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

    async def _run_stage(self, steps: tuple[planning.Task, ...]) -> list[planning.Report]:
        # Dask keeps the old task of a key that it has seen, and never forgets what comes before the hex.
        token = uuid.uuid4().hex
        uses = (position for step in steps for position in step.inputs)
        users: Counter[int] = await _think(len(steps) > LARGEST_SLICE, Counter, uses)
        total = max(self._preparation.outline.tasks, self._done + len(steps))
        reports: dict[int, planning.Report] = {}
        sent = 0

        def release_if_spent(position: int) -> None:
            if not users[position] and position not in self._watchers and position in self._futures:
                self._futures.pop(position).release()

        while sent < len(steps) or self._watchers:
            threads = sum(member.threads for member in self._cluster.link.fit())
            window = TASKS_PER_THREAD * max(2, threads)
            room = window - len(self._watchers)
            if sent < len(steps) and room >= min(window // 2, LARGEST_SLICE):
                positions = range(sent, min(len(steps), sent + room, sent + LARGEST_SLICE))
                for _, alike in itertools.groupby(positions, lambda position: steps[position].device):
                    await self._submit(steps, list(alike), token)
                for position in (used for user in positions for used in steps[user].inputs):
                    users[position] -= 1
                    release_if_spent(position)
                sent = positions.stop
                continue
            position, report = await self._next_finished(steps)
            if steps[position].reports:
                reports[position] = report
            release_if_spent(position)
            self._cluster.share.task_finished()
            self._done += 1
            self._on_progress(self._done, total)
        return [reports[position] for position in sorted(reports)]

    async def _submit(self, steps: tuple[planning.Task, ...], positions: list[int], token: str) -> None:
        link = self._cluster.link
        if link.client is not self._client or self._client.status != "running":
            raise LinkLostError("the connection closed")
        gpu = steps[positions[0]].device == "gpu"
        options: dict[str, Any] = {
            "sync": False,
            "priority": self._cluster.share.priority(self._caller, len(self._watchers) + len(positions)),
            "resources": {remote.GPU: 1} if gpu else None,
        }
        if link.unfit() and link.fit(gpu):
            # Strictly, or an idle unfit worker would steal the tasks.
            options["workers"] = [member.address for member in link.fit(gpu)]
            self._confined_to.add(frozenset(options["workers"]))

        def key(position: int) -> tuple[str, int]:
            return f"{steps[position].kind}-{token}", position

        prepared = self._prepared_argument(self._preparation.outline.tasks == len(steps) == 1, token, options)
        graph = {}
        for position in positions:
            step = steps[position]
            inputs = List(*(TaskRef(key(used)) for used in step.inputs)) if step.inputs else []
            arguments = (link.expectations, prepared, step, self._location, inputs)
            # As a producer, a leaf goes to the first free worker and not to the one that holds `prepared`.
            is_leaf = not step.inputs and len(steps) > 1
            graph[key(position)] = Task(key(position), remote.run_step, *arguments, _data_producer=is_leaf)
        # The plan's own order keeps the fewest states waiting. Dask's knows only this slice.
        priority = options["priority"]
        options["priority"] = {name: priority - n / len(graph) for n, name in enumerate(graph)}.__getitem__
        if len(graph) <= LARGEST_SLICE_ON_LOOP:
            futures = self._client.get(graph, list(graph), **options)
        else:
            futures = await asyncio.to_thread(self._client.get, graph, list(graph), **options)
        for position, future in zip(positions, futures, strict=True):
            self._futures[position] = future
            watch = self._watch(position, future, steps[position].reports)
            self._watchers[position] = asyncio.create_task(watch)

    def _prepared_argument(self, only_step: bool, token: str, options: dict[str, Any]) -> Task | TaskRef:
        """The prepared job travels once, as a task that the steps depend on or inside the only step."""
        if self._prepared is None:
            key = None if only_step else f"prepared-{token}"
            task = Task(key, remote.unpack, self._cluster.link.expectations, self._preparation.payload)
            if only_step:
                return task
            self._prepared = self._client.get({key: task}, key, **options | {"resources": None})
        return TaskRef(self._prepared.key)

    async def _watch(self, position: int, future: Future[Any], reports: bool) -> None:
        try:
            assert future._state
            await future._state.wait()  # The public `wait` needs a default client.
            must_fetch = future.status in ("error", "cancelled") or reports
            # Dask joins concurrent fetches into one, which this job's end must not cancel for the others.
            value = await asyncio.shield(future) if must_fetch else None
            self._finished.put_nowait((position, value or planning.Report(), None))
        except Exception as error:
            self._finished.put_nowait((position, None, error))
        except asyncio.CancelledError as error:
            # Dask cancels every future when the scheduler goes. If we did the cancelling, nobody reads this.
            self._finished.put_nowait((position, None, LinkLostError(str(error))))

    async def _next_finished(self, steps: tuple[planning.Task, ...]) -> tuple[int, Any]:
        """Dask lets a task wait for ever for a worker that suits it, so the time is kept here."""
        link, patience = self._cluster.link, self._cluster.no_workers_timeout
        last_staffed = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(0.5):
                    position, value, error = await self._finished.get()
                break
            except TimeoutError:
                gpu = any(steps[position].device == "gpu" for position in self._watchers)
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
        del self._watchers[position]
        return position, value


async def _think(is_long: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.to_thread(function, *arguments) if is_long else function(*arguments)


def no_workers(link: ClusterLink, seconds: float, gpu: bool = False) -> TreefoldError:
    lacking = f"No worker {'with a GPU ' if gpu else ''}could run the job for {seconds:g} s."
    return TreefoldError("worker_lost", " ".join([lacking, *link.problems()[:5], "Start one, and resubmit."]))
