"""Whether the real service and scheduler keep a thousand cores busy.

The workers are Dask's own, all in this process. They sleep for as long as their leaves would take to read.

    python -m benchmarks.large_cluster 250x4        # 250 workers of 4 threads each
"""

import asyncio
import gc
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import psutil
import zarr
from distributed import Worker, get_worker
from distributed.worker_state_machine import GatherDepSuccessEvent, SecedeEvent

from benchmarks.measure import heading, row
from tests.support.servers import HOST, SchedulerProcess, ServiceProcess
from treefold_engine.planning import Report, Task
from treefold_service.cluster import certs, remote, tuning
from treefold_workers import open_files, tasks

BYTES_PER_SECOND = 1.5e9
"""For each core."""
SECONDS = 40
"""What the job would take if no core ever waited."""
CLUSTERS = ("125x8", "1000x1")
JOB = {"source": "x.zarr", "op": ["mean", "std", "max"], "axis": "time"}

running_key = ContextVar("key")


class SimulatedWorker(Worker):
    async def execute(self, key, *, stimulus_id):
        running_key.set(key)
        return await super().execute(key, stimulus_id=stimulus_id)

    async def gather_dep(self, worker, to_gather, total_nbytes, *, stimulus_id):
        """States do not travel, since one process cannot make the handshakes of a thousand."""
        data = dict.fromkeys(to_gather, b"state")
        return GatherDepSuccessEvent(
            stimulus_id=stimulus_id, worker=worker, total_nbytes=total_nbytes, data=data
        )


class Simulation:
    """Stands in for the functions of `remote` that one job's tasks call."""

    def __init__(self):
        self.bundles, self._stints = 0, []
        self._free_at = defaultdict(float)
        remote.unpack, remote.run_bundle = self._unpack, self._run_bundle

    def busy_workers(self, first, last):
        """On average, between two shares of the job's time."""
        start, end = (self.begun + share * (self.ended - self.begun) for share in (first, last))
        return np.diff(np.clip(self._stints, start, end)).sum() / (end - start)

    def _unpack(self, expectations, payload):
        self.begun, self._prepared = time.monotonic(), payload.open()

    async def _run_bundle(self, expectations, unpacked, assignment, inputs):
        worker, plan, given = get_worker(), self._prepared.plan, assignment.open()
        if not self.bundles:
            describing = Task("describe", detail=frozenset())
            tasks.run_task(self._prepared, describing, given.location, [], lambda: None)
        load = sum(map(plan.outline.load_of, given.bundle.tasks.values()))
        self.bundles += 1
        if load:
            await self._work(worker, given, load * plan.leaf_bytes / BYTES_PER_SECOND / worker.state.nthreads)
        self.ended = time.monotonic()
        return {at: Report() if given.bundle.tasks[at].reports else b"state" for at in given.bundle.roots}

    async def _work(self, worker, given, seconds):
        """After the worker's earlier bundles, and with the messages that a real one sends meanwhile."""
        key, count = running_key.get(), len(given.bundle.tasks)
        start = max(time.monotonic(), self._free_at[worker])
        self._free_at[worker] = start + seconds
        self._stints.append((start, start + seconds))
        await asyncio.sleep(remote.SHORT_SECONDS)
        worker.handle_stimulus(SecedeEvent(key=key, compute_duration=remote.SHORT_SECONDS, stimulus_id="s"))
        step = max(given.progress_seconds, remote.WAKING_SECONDS, seconds / count)
        for moment in np.arange(step, seconds, step):
            await asyncio.sleep(start + moment - time.monotonic())
            worker.log_event(remote.PROGRESS, (key, int(count * moment / seconds)))
        await asyncio.sleep(start + seconds - time.monotonic())


async def start_worker(address, security, folder, threads):
    options = {"host": HOST, "protocol": "tls", "nthreads": threads, "memory_limit": 0, "extensions": {}}
    options |= {"dashboard_address": tuning.HTTP_ADDRESS, "local_directory": tempfile.mkdtemp(dir=folder)}
    worker = await SimulatedWorker(address, security=security, **options)
    for name, callback in worker.periodic_callbacks.items():
        if name not in ("heartbeat", "keep-alive"):  # The scheduler hears nothing of the others.
            callback.stop()


def cpu_seconds(*roles):
    return np.array([sum(psutil.Process(role.process.pid).cpu_times()[:2]) for role in roles])


async def measure(folder, workers, threads):
    steps = round(SECONDS * workers * threads * BYTES_PER_SECOND / (4 * 3600 * 7200))
    layout = {"shape": (steps, 3600, 7200), "chunks": (24, 180, 360), "dtype": "float32"}
    zarr.create_array(folder / "data/x.zarr", dimension_names=("time", "lat", "lon"), **layout)
    certs.write_certificates(tls := folder / "tls")
    options = {"tls_dir": tls, "root": [folder / "data"], "storage": folder / "storage"}
    with (
        SchedulerProcess(folder, tls) as scheduler,
        ServiceProcess(folder, scheduler=scheduler.address, **options) as service,
    ):
        security = tuning.security(tls)
        for _ in range(workers):
            await start_worker(scheduler.address, security, folder, threads)
        await asyncio.to_thread(service.ready, workers)
        simulation, before = Simulation(), cpu_seconds(scheduler, service)
        job = await asyncio.to_thread(service.submit, **JOB)
        while job["status"] in ("queued", "running"):
            await asyncio.sleep(0.5)
            job = await asyncio.to_thread(service.job, job)
        assert job["status"] == "succeeded", job["error"]
        count, seconds = job["plan"]["tasks"], simulation.ended - simulation.begun
        costs = (cpu_seconds(scheduler, service) - before) * 1000 / count
        busy = (f"{simulation.busy_workers(*part) / workers:.0%}" for part in ((0, 1), (0.25, 0.75)))
        row(f"{workers:,} x {threads}", count, simulation.bundles, seconds, *busy, *costs.tolist())


def measure_alone(cluster):
    """Its workers would take minutes to close, so it ends its process."""
    open_files.raise_limit()
    tuning.configure_dask()
    logging.disable(logging.ERROR)
    gc.disable()  # A collection would stop every worker at once.
    with tempfile.TemporaryDirectory() as folder:
        asyncio.new_event_loop().run_until_complete(measure(Path(folder), *map(int, cluster.split("x"))))
    os._exit(0)


def main(clusters=CLUSTERS):
    busy = "Cores busy", "In the middle half"
    costs = "Scheduler's CPU ms a task", "Service's CPU ms a task"
    heading("Simulated workers", "Workers x threads", "Tasks", "Bundles", "Seconds", *busy, *costs)
    for cluster in clusters:
        statement = f"from benchmarks.large_cluster import measure_alone; measure_alone({cluster!r})"
        subprocess.run([sys.executable, "-c", statement], check=True)


if __name__ == "__main__":
    main(sys.argv[1:] or CLUSTERS)
