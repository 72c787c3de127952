"""Dask's scheduler, set up for Treefold: in the service's process, or in one of its own."""

from pathlib import Path

import dask
from distributed import Scheduler, SchedulerPlugin
from distributed.scheduler import DEFAULT_EXTENSIONS

from treefold_engine.errors import invalid
from treefold_service.cluster.tuning import HTTP_ADDRESS, bracketed, security

# Of the rest, "spans" keeps every task group for ever.
EXTENSIONS = ("amm", "stealing")


class SendAtOnce(SchedulerPlugin):
    """Dask holds messages back for some milliseconds to batch them, which is most of a small job's time."""

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.stream_comms[worker].interval = 0

    def add_client(self, scheduler: Scheduler, client: str) -> None:
        scheduler.loop.add_callback(self._hurry_clients, scheduler)  # The stream is made after this call.

    @staticmethod
    def _hurry_clients(scheduler: Scheduler) -> None:
        for stream in scheduler.client_comms.values():
            stream.interval = 0


async def start_scheduler(
    host: str, port: int, tls_dir: Path, worker_ttl: float, scratch: Path | None = None
) -> Scheduler:
    """Dask makes a folder in `scratch`, by default the temporary folder, and never removes it."""
    with dask.config.set({"temporary-directory": str(scratch)} if scratch else {}):
        scheduler = Scheduler(
            host=bracketed(host),
            port=port,
            protocol="tls",
            security=security(tls_dir),
            dashboard=False,
            dashboard_address=HTTP_ADDRESS,
            worker_ttl=worker_ttl,
            extensions={name: DEFAULT_EXTENSIONS[name] for name in EXTENSIONS},
            plugins=[SendAtOnce()],
        )
    try:
        await scheduler
    except (OSError, RuntimeError) as error:
        raise invalid(f"The scheduler cannot listen on {host}:{port}: {error.__cause__ or error}.") from None
    return scheduler
