"""Real service, scheduler and worker processes on loopback, to be used, stopped and killed."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import httpx
import psutil

from tests.support.paths import IMPORT_PATH

HOST = "127.0.0.1"
TOKEN = "test-token"
GUEST_TOKEN = "guest-token"
"""Of the shared service's second caller."""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition: Callable[[], Any], seconds: float = 60) -> Any:
    """The condition's first true value. A server that is down counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if value := condition():
                return value
        time.sleep(0.02)
    raise TimeoutError(f"Still false after {seconds} s: {condition}")


class Process:
    """A Python statement in a process of its own. Its output goes to the file `log`."""

    def __init__(self, statement: str, log: Path, env: dict[str, str] | None = None) -> None:
        self.log = log
        self._statement = statement
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TREEFOLD_")}
        self._env = inherited | {"PYTHONPATH": IMPORT_PATH} | (env or {})
        self.start()

    def start(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", self._statement],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                cwd=self.log.parent,
            )

    def children(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children()

    def kill(self) -> None:
        """kill -9. Its workers notice, and end by themselves."""
        self.process.kill()
        self.process.wait()

    def terminate(self) -> int:
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def logged(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.read_text().splitlines() if line.startswith("{")]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class ServiceProcess(Process):
    """`treefold serve`, keeping its state under `folder`. After `kill`, `start` resumes on the same port."""

    def __init__(self, folder: Path, env: dict[str, str] | None = None, **settings: Any) -> None:
        settings = {"state": folder / "state", "port": free_port(), "token": TOKEN, **settings}
        self.state = Path(settings["state"])
        self.token = settings["token"]
        self.port = settings["port"]
        self.url = f"http://{HOST}:{self.port}"
        self.http = self.as_caller(self.token)
        plain = json.loads(json.dumps(settings, default=str))
        super().__init__(
            "from treefold_service import server, settings;"
            f"server.serve(settings.load_settings(**{plain!r}))",
            folder / "service.log",
            env,
        )

    def as_caller(self, token: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False, verify=False)

    def ready(self, workers: int = 1) -> Self:
        def is_ready() -> bool:
            assert self.process.poll() is None, self.log.read_text()
            response = self.http.get("/readyz")
            return response.is_success and response.json()["workers"] >= workers

        eventually(is_ready)
        return self

    def workers(self) -> list[dict[str, Any]]:
        return self.http.get("/v1/workers").raise_for_status().json()["workers"]

    def submit(self, wait: float = 0, **job: Any) -> dict[str, Any]:
        response = self.http.post("/v1/jobs", params={"wait": wait}, json=job)
        assert response.is_success, response.text
        return response.json()

    def job(self, job: dict[str, Any], wait: float = 0) -> dict[str, Any]:
        return self.http.get(f"/v1/jobs/{job['id']}", params={"wait": wait}).raise_for_status().json()


class SchedulerProcess(Process):
    """`treefold scheduler`."""

    def __init__(self, folder: Path, tls_dir: Path, env: dict[str, str] | None = None) -> None:
        self.port = free_port()
        self.address = f"tls://{HOST}:{self.port}"
        call = f"run_scheduler({HOST!r}, {self.port}, {str(tls_dir)!r})"
        super().__init__(
            f"from treefold_service.cluster.roles import *; {call}", folder / "scheduler.log", env
        )


class WorkerProcess(Process):
    """`treefold worker`: a supervisor, whose child is the worker."""

    def __init__(
        self, log: Path, address: str, tls_dir: Path, env: dict[str, str] | None = None, **options: Any
    ) -> None:
        call = f"run_worker({address!r}, {HOST!r}, tls_dir={str(tls_dir)!r}, **{options!r})"
        super().__init__(f"from treefold_service.cluster.roles import *; {call}", log, env)
