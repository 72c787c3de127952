"""The functions that the service has workers run.

They need nothing set up beforehand, so that a site's own Dask workers can run them too. The scheduler imports
this module when it unpickles a graph, which is why the compute path is imported inside the functions.
"""

import asyncio
import json
import logging
import os
import pickle
import resource
import signal
import sys
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from distributed import Reschedule, get_worker, secede

import treefold_engine
from treefold_engine.arrays.progress import OpeningProgress, not_waiting_for_files, reporting_to
from treefold_engine.settings import PlanSettings
from treefold_service.cluster import fitness
from treefold_service.cluster.calls import on_worker
from treefold_workers.child_process import ChildProcess

if TYPE_CHECKING:
    from treefold_engine.job.dataset import DatasetRequest
    from treefold_engine.planning import Bundle, Outline
    from treefold_workers.saving.checkpoints import Checkpoints, Earlier
    from treefold_workers.storage import Access

log = logging.getLogger(__name__)

GPU = "GPU"
"""The Dask resource of a worker that has one."""
PROGRESS = "treefold-progress"
"""The topic of events that give a bundle's key and how many of its tasks are done."""
SHORT_SECONDS, WAKING_SECONDS = 0.03, 0.2

# Apart from the task threads, so that checking a job never waits behind another job's tasks.
_side_threads = ThreadPoolExecutor(32, thread_name_prefix="treefold-side")
_progress: dict[str, OpeningProgress] = {}


@dataclass(frozen=True)
class Preparation:
    outline: "Outline"
    summary: dict[str, Any]
    warnings: tuple[str, ...]
    payload: "Sealed"
    """The `Prepared`. Only workers open it."""
    opened: tuple[str, ...]
    """The files and stores that the job reads."""
    snapshots: dict[str, str]
    starts_from: str | None = None
    """Of the earlier jobs that were offered, the one whose states it takes."""


@dataclass(frozen=True)
class Sealed:
    """A task's argument, pickled. Dask would digest a plain one, and its scheduler would unpickle it."""

    content: bytes

    @staticmethod
    def of(value: Any) -> "Sealed":
        return Sealed(pickle.dumps(value))

    def open(self) -> Any:
        return pickle.loads(self.content)

    def __dask_tokenize__(self) -> int:
        return len(self.content)  # Tokens tell apart the tasks of one key, and no key is used twice.


class Assignment(NamedTuple):
    bundle: "Bundle"
    priorities: list[float]
    location: str
    checkpoints: "Checkpoints"
    progress_seconds: float
    """The least time between two reports of its progress."""


async def aside(function: Callable[..., Any], *arguments: Any) -> Any:
    return await asyncio.get_running_loop().run_in_executor(_side_threads, on_worker(function), *arguments)


async def watched(call_id: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """As `aside`. Meanwhile `progress_of` tells how far it has come with its files."""

    def call() -> Any:
        _progress[call_id] = OpeningProgress()
        try:
            with reporting_to(_progress[call_id]):
                return function(*arguments)
        finally:
            del _progress[call_id]

    return await aside(call)


def run_isolated(seconds: float, memory_limit: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, to learn whether it is what kills workers."""
    with closing(ChildProcess(memory_limit)) as child, not_waiting_for_files():  # It has its own clock.
        return child.call(seconds, _while_it_advances, seconds, function, *arguments)


def _while_it_advances(seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """In a `ChildProcess`, whose timer is wound up again at each sign of life."""

    def wind_up() -> None:
        seen = 0
        while True:
            time.sleep(seconds / 4)
            if (latest := progress.sign_of_life()) > seen:
                seen = latest
                signal.setitimer(signal.ITIMER_REAL, seconds)

    with reporting_to(OpeningProgress()) as progress:
        threading.Thread(target=wind_up, daemon=True).start()
        return function(*arguments)


def progress_of(call_id: str) -> tuple[int, int, int]:
    """The files done and in all, and a count that rises while the call advances."""
    found = _progress.get(call_id)
    return (found.done, found.total, found.sign_of_life()) if found else (0, 0, 0)


def prepare(
    request: str, access: "Access", settings: PlanSettings, earlier: "Mapping[str, Earlier]"
) -> Preparation:
    from treefold_engine.job import parse_job
    from treefold_workers import tasks
    from treefold_workers.storage.opened import collecting_opened, pinning_snapshots

    job = parse_job(json.loads(request))
    with collecting_opened() as opened, pinning_snapshots(access.snapshots) as snapshots:
        prepared = tasks.prepare(job, access, settings)
    plan, chosen = prepared.plan, next(iter(earlier), None)
    with not_waiting_for_files():
        payload, summary = Sealed.of(prepared), plan.summary()
    if job.refreshable:
        from treefold_workers.saving.reuse import most_useful, with_states

        chosen = most_useful(prepared, earlier) if len(earlier) > 1 else chosen
        summary = with_states(summary, prepared, earlier[chosen] if chosen else None)
    return Preparation(
        plan.outline, summary, tuple(prepared.warnings), payload, tuple(opened), snapshots, chosen
    )


def describe(access: "Access", uri: str, *options: Any) -> dict[str, Any]:
    from treefold_workers import sources

    return sources.describe(uri, access, *options)


def describe_dataset(access: "Access", request: "DatasetRequest") -> dict[str, Any]:
    from treefold_workers.tasks import describing

    return describing.describe_dataset(request, access)


def describe_shapes(access: "Access", shapes: str | Mapping[str, Any], by: str | None) -> dict[str, Any]:
    from treefold_workers.tasks import describing

    return describing.describe_shapes(shapes, by, access)


def browse(access: "Access", uri: str | None) -> dict[str, Any]:
    from treefold_workers import sources

    return sources.browse(uri, access)


@on_worker
def unpack(expectations: fitness.Expectations, payload: Sealed) -> SimpleNamespace:
    """In a plain wrapper, since Dask has the service import the type of every task's value."""
    fitness.require(expectations)
    return SimpleNamespace(prepared=payload.open())


@on_worker
def run_bundle(
    expectations: fitness.Expectations,
    unpacked: SimpleNamespace,
    assignment: Sealed,
    inputs: list[dict[int, Any]],
) -> dict[int, Any]:
    """The values of its roots, given those of the bundles that it needs."""
    fitness.require(expectations)
    from treefold_workers.saving.saver import Saver
    from treefold_workers.tasks.bundles import BundleRun
    from treefold_workers.tasks.thread_pool import shared_pool

    bundle, priorities, location, checkpoints, progress_seconds = assignment.open()
    worker, saver = get_worker(), Saver(unpacked.prepared, location, checkpoints)
    key = worker.get_current_task()
    running = BundleRun(unpacked.prepared.plan, bundle, ChainMap(*inputs), saver.run, _cancellation_check())
    running.start(shared_pool(worker.state.nthreads), priorities)
    if not running.wait(SHORT_SECONDS):
        secede()  # The pool does the work. This thread only waits, and must not keep other jobs from it.
        told, told_at = 0, time.monotonic()
        while not running.wait(WAKING_SECONDS):
            if running.done > told and time.monotonic() >= told_at + progress_seconds:
                told, told_at = running.done, time.monotonic()
                worker.log_event(PROGRESS, (key, told))
    try:
        return running.result()
    except Exception:
        if "cupy" in sys.modules and any(task.device == "gpu" for task in bundle.tasks.values()):
            _end_if_the_gpu_is_lost()
        raise


def _end_if_the_gpu_is_lost() -> None:
    """The worker is then started again, and Dask reruns its tasks."""
    from treefold_workers.compute.devices.cuda import fatal_error

    if error := fatal_error():
        log.error(f"CUDA met a fatal error ({error}). Ending this worker.")
        end_process()


@on_worker
def recall(expectations: fitness.Expectations, unpacked: SimpleNamespace, facts: Sealed) -> Any:
    fitness.require(expectations)
    from treefold_workers.saving import recall

    secede()  # It mostly waits for storage.
    tasks, done, location, checkpoints = facts.open()
    return recall.recall(unpacked.prepared, tasks, done, location, checkpoints, _cancellation_check())


def _cancellation_check() -> Callable[[], None]:
    """What the present Dask task's threads call between blocks."""
    worker = get_worker()
    handle = worker.state.tasks[worker.get_current_task()]

    def check_cancelled() -> None:
        # Dask only marks a running task as cancelled. Should it be wanted again, rescheduling reruns it.
        if handle.state == "cancelled":
            raise Reschedule

    return check_cancelled


def version() -> str:
    return treefold_engine.__version__


def vital_signs(dask_worker: Any) -> dict[str, Any]:
    """Read on request, since a heartbeat's figures can be a second old."""
    memory = dask_worker.monitor.get_process_memory()
    spill = getattr(dask_worker.data, "cumulative_metrics", {})
    return {
        "version": version(),
        "pid": os.getpid(),
        "running": min(dask_worker.state.nthreads, len(dask_worker.state.all_running_tasks)),
        "memory": memory,
        "peak_memory": max(memory, _peak_memory()),
        "spilled_bytes": int(spill.get(("disk-write", "bytes"), 0)),
    }


def _peak_memory() -> int:
    if sys.platform == "linux":  # There ru_maxrss starts at the parent's peak.
        with open("/proc/self/status") as status:
            for line in status:
                if line.startswith("VmHWM:"):
                    return int(line.split()[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def end_process() -> None:
    """A thread that hangs in a library may hold its lock, and nothing else frees that."""
    os._exit(1)
