"""The cluster's other two roles, as commands. An argument left as None comes from its TREEFOLD_* variable."""

import asyncio
import logging
import os
import signal
import threading
from pathlib import Path
from typing import TypeAlias

from treefold_engine.errors import invalid
from treefold_service import logs
from treefold_service.cluster import machine
from treefold_service.cluster.scheduler import start_scheduler
from treefold_service.cluster.supervisor import Supervisor, WorkerSpec
from treefold_service.cluster.tuning import configure_dask, scheduler_address, security
from treefold_service.settings import RoleSettings, SchedulerSettings, WorkerSettings, load_role
from treefold_workers import open_files

log = logging.getLogger(__name__)

OptionalPath: TypeAlias = str | os.PathLike[str] | None

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
RETIRE_SECONDS = 10


def run_scheduler(host: str | None = None, port: int | None = None, tls_dir: OptionalPath = None) -> None:
    """Run until SIGTERM or Ctrl-C."""
    settings = load_role(SchedulerSettings, host=host, port=port, tls_dir=tls_dir)
    certificates = _certificates(settings)
    open_files.raise_limit()
    configure_dask()
    logs.configure(settings.log_level)

    async def run() -> None:
        scheduler = await start_scheduler(settings.host, settings.port, certificates, settings.worker_ttl)
        log.info("The scheduler is listening.", extra={"address": scheduler.listen_address})
        loop = asyncio.get_running_loop()
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, lambda: loop.create_task(scheduler.close()))
        await scheduler.finished()

    asyncio.run(run())


def run_worker(
    address: str | None = None,
    host: str | None = None,
    port: int | None = None,
    tls_dir: OptionalPath = None,
    threads: int | None = None,
    memory: int | str | None = None,
    gpu: bool = False,
) -> None:
    """Run this machine's workers, or one per GPU, until SIGTERM or Ctrl-C. Each comes back after a crash of
    its own or of the scheduler. By default they share the cores and memory that the container allows."""
    settings = load_role(
        WorkerSettings,
        scheduler=address,
        host=host,
        port=port,
        tls_dir=tls_dir,
        threads=threads,
        worker_memory=memory,
        gpu=gpu,
    )
    if settings.scheduler is None:
        raise invalid("Give the scheduler's address, as in `treefold worker tls://scheduler:8786`.")
    count = 1 if settings.port else machine.worker_count(settings.threads, settings.worker_memory)
    environments = _one_per_gpu() if settings.gpu else [{}] * count
    certificates = _certificates(settings)
    scheduler = scheduler_address(settings.scheduler, certificates)
    logs.configure(settings.log_level)

    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    supervisors = [Supervisor(environment) for environment in environments]
    for index, supervisor in enumerate(supervisors):
        supervisor.start(
            WorkerSpec(
                scheduler=scheduler,
                tls_dir=str(certificates),
                host=settings.host,
                port=settings.port and settings.port + index,
                threads=settings.threads or machine.share_of_cores(len(supervisors)),
                memory=int(settings.worker_memory or machine.memory() // len(supervisors)),
                gpu="yes" if settings.gpu else "no",
                ttl=settings.worker_ttl,
                log_level=settings.log_level,
            )
        )
    stop.wait()
    for supervisor in supervisors:
        supervisor.stop(grace=RETIRE_SECONDS / len(supervisors))


def _certificates(settings: RoleSettings) -> Path:
    if settings.tls_dir is None:
        raise invalid(
            "Whoever reaches a Dask port can run any code, so this role needs certificates. "
            "Make them with `treefold certs DIR`, and pass --tls-dir DIR."
        )
    security(settings.tls_dir)
    return settings.tls_dir.absolute()


def _one_per_gpu() -> list[dict[str, str]]:
    from treefold_workers.compute.devices import gpu_count, gpu_problem

    if problem := gpu_problem():
        raise invalid(f"This worker cannot use a GPU. {problem}")
    return [{"CUDA_VISIBLE_DEVICES": machine.gpu_name(index)} for index in range(gpu_count())]
