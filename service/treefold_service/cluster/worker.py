"""A worker process. It reads its spec from standard input, and ends when that closes."""

import asyncio
import faulthandler
import gc
import importlib.util
import json
import logging
import os
import signal
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

from treefold_service import logs, process_tuning
from treefold_service.cluster.supervisor import WorkerSpec

log = logging.getLogger("treefold_service.cluster.worker")

# Reading and decoding overlap the GPU's work, but each task also holds device memory.
TASKS_PER_GPU = 4


def main() -> None:
    spec: Future[WorkerSpec] = Future()
    threading.Thread(target=_follow_parent, args=(spec,), daemon=True).start()
    gc.disable()  # Imports make many objects and no garbage.
    from treefold_service.cluster.calls import load_code
    from treefold_service.cluster.tuning import configure_dask

    configure_dask()
    load_code()
    threading.Thread(target=_warm_up, daemon=True).start()
    logs.configure(spec.result().log_level)
    asyncio.run(_work(spec.result()))


def _follow_parent(spec: Future[WorkerSpec]) -> None:
    if line := sys.stdin.buffer.readline():
        spec.set_result(WorkerSpec(**json.loads(line)))
        while os.read(0, 1):
            pass
    os._exit(0)


def _warm_up() -> None:
    try:
        from treefold_workers import tasks

        tasks.warm_up()
    finally:
        process_tuning.after_imports()


async def _work(spec: WorkerSpec) -> None:
    from distributed import Worker

    from treefold_service.cluster.remote import GPU
    from treefold_service.cluster.tuning import HTTP_ADDRESS, bracketed, security

    try:
        worker = Worker(
            spec.scheduler,
            host=spec.host and bracketed(spec.host),
            port=spec.port or None,
            protocol="tls",
            security=security(Path(spec.tls_dir)),
            nthreads=spec.threads,
            memory_limit=spec.memory,
            resources={GPU: min(spec.threads, TASKS_PER_GPU)} if _offers_gpu(spec) else None,
            local_directory=spec.scratch,
            dashboard_address=HTTP_ADDRESS,
            extensions={},
            startup_information={"supervised": lambda worker: True},
            death_timeout=15,
        )
        worker.batched_stream.interval = 0
        await worker
    except Exception as error:
        log.error(
            f"This worker could not join the scheduler at {spec.scheduler} ({error.__cause__ or error}). "
            "Check that the scheduler runs, and that both have the same certificates."
        )
        os._exit(1)
    log.info("Joined the scheduler.", extra={"worker": worker.address, "scheduler": spec.scheduler})

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, lambda: loop.create_task(worker.close_gracefully()))
    watchdog = asyncio.create_task(_end_if_frozen(spec.ttl))
    while worker.status.name not in ("closing", "closed", "failed") and not watchdog.done():
        await asyncio.sleep(0.1)
    # Closing in good order would wait for the running tasks, whose results nobody can receive.
    os._exit(0)


async def _end_if_frozen(seconds: float) -> None:
    """This timer fires without the GIL, so it works when a library hangs while holding that."""
    while True:
        faulthandler.dump_traceback_later(seconds, exit=True)
        await asyncio.sleep(seconds / 10)


def _offers_gpu(spec: WorkerSpec) -> bool:
    if spec.gpu == "no" or (spec.gpu == "if present" and importlib.util.find_spec("cupy") is None):
        return False
    from treefold_workers.compute.devices import gpu_problem

    problem = gpu_problem()
    if problem and spec.gpu == "yes":
        log.error(f"This worker cannot use a GPU. {problem}")
        os._exit(1)
    return problem is None


if __name__ == "__main__":
    main()
