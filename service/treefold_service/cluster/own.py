"""The cluster of a service that was given none: a scheduler in its process, and worker processes."""

import shutil
from pathlib import Path

from treefold_service.cluster import machine
from treefold_service.cluster.certs import write_certificates
from treefold_service.cluster.scheduler import start_scheduler
from treefold_service.cluster.supervisor import Supervisor, WorkerSpec
from treefold_service.settings import Settings

# Other users of the machine can reach loopback too, hence TLS even here.
HOST = "127.0.0.1"


class OwnCluster:
    def __init__(self, settings: Settings, folder: Path, supervisors: list[Supervisor]) -> None:
        self.tls_dir = folder / "tls"
        self.threads = settings.threads or machine.share_of_cores(len(supervisors))
        self._settings = settings
        self._folder = folder
        self._scratch = folder / "scratch"
        self._supervisors = supervisors

    async def start_scheduler(self) -> str:
        """Gives its address. The certificates are new each time, so no worker of an earlier run can join."""
        shutil.rmtree(self._folder, ignore_errors=True)
        write_certificates(self.tls_dir)
        self._scheduler = await start_scheduler(
            HOST, 0, self.tls_dir, self._settings.worker_ttl, self._scratch
        )
        return str(self._scheduler.address)

    def start_workers(self) -> None:
        spec = WorkerSpec(
            scheduler=self._scheduler.address,
            tls_dir=str(self.tls_dir),
            host=HOST,
            port=0,
            threads=self.threads,
            memory=int(self._settings.worker_memory or machine.memory() // len(self._supervisors)),
            gpu="if present",
            ttl=self._settings.worker_ttl,
            log_level=self._settings.log_level,
            scratch=str(self._scratch),
        )
        for supervisor in self._supervisors:
            supervisor.start(spec)

    def stop(self) -> None:
        for supervisor in self._supervisors:
            supervisor.stop()
        shutil.rmtree(self._folder, ignore_errors=True)
