"""Keeps a worker process alive.

Dask's nanny would cost a port and a second set of imports, would import the user's main module again, and
gives up when the scheduler goes.
"""

import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass
from typing import Literal

import psutil

from treefold_engine.errors import human_bytes
from treefold_service.process_tuning import ENVIRONMENT
from treefold_workers.child_process import private_memory

log = logging.getLogger(__name__)

STANDARD_ERROR = 2
MEMORY_CHECK_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5.0


@dataclass(frozen=True)
class WorkerSpec:
    """All that a worker process is told, as one line of JSON on its standard input."""

    scheduler: str
    tls_dir: str
    host: str | None
    port: int
    threads: int
    memory: int
    gpu: Literal["no", "yes", "if present"]
    ttl: float
    log_level: str
    scratch: str | None = None


class Supervisor:
    """Starts the process at once, so that it does its imports while the caller works out its spec."""

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self._environment = ENVIRONMENT | dict(os.environ) | (environment or {})
        self._stopping = threading.Event()
        self._spawning = threading.Lock()
        self._process = self._spawn()

    def start(self, spec: WorkerSpec) -> None:
        threading.Thread(target=self._keep_alive, args=(spec,), name="supervisor", daemon=True).start()

    def stop(self, grace: float = 0) -> None:
        """With `grace` seconds, the worker first hands its states to the others."""
        with self._spawning:
            self._stopping.set()
        if grace:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        self._process.kill()
        self._process.wait()

    def _spawn(self) -> subprocess.Popen[bytes]:
        # -P: a user's file in the working folder must not shadow a module. A session of its own: Ctrl-C is
        # for the parent to act on.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "treefold_service.cluster.worker"],
            stdin=subprocess.PIPE,
            stdout=STANDARD_ERROR,
            bufsize=0,
            env=self._environment,
            start_new_session=True,
        )

    def _keep_alive(self, spec: WorkerSpec) -> None:
        pause = 0.0
        while True:
            started = time.monotonic()
            status = self._watch(spec)
            if self._stopping.is_set():
                return
            log.warning("A worker process ended. Starting another.", extra={"exit_status": status})
            failed_to_start = status > 0 and time.monotonic() - started < LONGEST_PAUSE_SECONDS
            pause = min(2 * pause + 0.1, LONGEST_PAUSE_SECONDS) if failed_to_start else 0.0
            self._stopping.wait(pause)
            with self._spawning:
                if self._stopping.is_set():
                    return
                self._process = self._spawn()

    def _watch(self, spec: WorkerSpec) -> int:
        process = self._process
        assert process.stdin
        with process.stdin, contextlib.suppress(BrokenPipeError, psutil.NoSuchProcess):
            process.stdin.write(json.dumps(asdict(spec)).encode() + b"\n")
            watched = psutil.Process(process.pid)
            while process.poll() is None:
                private = private_memory(watched)
                if private > 0.95 * spec.memory:
                    limit = human_bytes(spec.memory)
                    log.warning(f"A worker uses {human_bytes(private)}, and its limit is {limit}. Ending it.")
                    process.kill()
                time.sleep(MEMORY_CHECK_SECONDS)
        return process.wait()
