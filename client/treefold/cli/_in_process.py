"""A client whose jobs run in this process. It answers the few requests that a command makes."""

from __future__ import annotations

import io
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote

from treefold._client import Client
from treefold._job import Job
from treefold._openings import showing_openings
from treefold._progress import QUIET_START, ProgressBar
from treefold._transport import Body, Transport
from treefold.cli._guard import ending_if_still
from treefold_engine.arrays.progress import OpeningProgress, reporting_to
from treefold_engine.errors import TreefoldError
from treefold_service.api.views import job_view
from treefold_service.exports.served import ServedResult
from treefold_service.in_process import InProcess, Planned
from treefold_service.jobs.record import JobRecord, attempt_name
from treefold_service.settings import Settings
from treefold_workers.storage import locate

T = TypeVar("T")

_NO_ADDRESS = "http://localhost"
"""A client has one. Nothing connects to it."""


class InProcessClient(Client):
    def __init__(self, settings: Settings) -> None:
        super().__init__(_NO_ADDRESS, token="none")
        self._transport = self._calls = _DirectCalls(InProcess(settings))
        self._reads_anywhere = not settings.root

    def close(self) -> None:
        self._calls.service.close()

    def _locate(self, uri: str) -> str:
        return os.path.expanduser(uri) if self._reads_anywhere else uri

    def _submit(self, body: bytes, wait: float) -> Job:
        """The job has ended when this returns."""
        with showing_openings(self._calls, self.progress):
            planned = self._calls.plan(body)
        shows_from = time.monotonic() + QUIET_START
        with ProgressBar(self.progress) as bar:

            def show(done: int, total: int) -> None:
                if time.monotonic() >= shows_from:
                    bar.show({"status": "running", "progress": {"done": done, "total": total}})

            job = self._calls.service.run(planned, show)
        self._calls.ended[job.id] = job, planned.sources
        return Job(self, job_view(job))


class _DirectCalls(Transport):
    def __init__(self, service: InProcess) -> None:
        super().__init__(_NO_ADDRESS, None, 0, 0)
        self.service = service
        self.ended: dict[str, tuple[JobRecord, list[str]]] = {}
        self._opening = OpeningProgress()
        self._plans: dict[bytes, Planned] = {}
        """A job that was planned to check where it may write is not planned again to run."""

    def plan(self, body: bytes) -> Planned:
        if body not in self._plans:
            with self._opening_files():
                self._plans[body] = self.service.plan(body)
        return self._plans[body]

    def send(
        self,
        method: str,
        path: str,
        read: Callable[[Any], T],
        *,
        query: Mapping[str, Any] | None = None,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        retry_for: float | None = None,
    ) -> T:
        answer = self._answer(method, list(map(unquote, path.split("/")[2:])), query or {}, body)
        pieces = answer if isinstance(answer, Iterator) else iter([json.dumps(answer).encode()])
        return read(io.BufferedReader(_Stream(pieces)))

    def _answer(self, method: str, route: list[str], query: Mapping[str, Any], body: Body) -> Any:
        """What JSON can hold, or a file's pieces."""
        match method, route:
            case "GET", ["ops"]:
                from treefold_engine.ops import describe_ops

                return {"ops": describe_ops()}
            case "GET", ["sources"]:
                from treefold_workers.sources import describe

                with self._opening_files():
                    return describe(query["uri"], self.service.access)
            case "GET", ["openings"]:
                done, total = self._opening.done, self._opening.total
                return {"openings": [{"done": done, "total": total}] if total else []}
            case "POST", ["plans"] if isinstance(body, bytes):
                _, job, sources = self.plan(body)
                return (
                    job.plan
                    | {"warnings": job.warnings}
                    | ({"sources": sources} if query.get("sources") else {})
                )
            case "POST", ["uploads"] if callable(body):
                return {"id": self.service.upload(body())}
            case "DELETE", ["uploads", _]:
                return None  # It goes when the client is closed.
            case "GET", ["jobs", job_id]:
                job, sources = self.ended[job_id]
                return job_view(job) | {"sources": sources}
            case "GET", ["jobs", job_id, "outputs", name, "labels"]:
                return self._result(job_id).labels(name)
            case "GET", ["jobs", job_id, "outputs", *names]:
                return self._result(job_id).export(next(iter(names), None), query.get("format", "npy"))[1]
        raise TreefoldError("not_found", "This needs a running service. Give --url, or set TREEFOLD_URL.")

    def _result(self, job_id: str) -> ServedResult:
        job, _ = self.ended[job_id]
        return ServedResult(locate(job.target or job.staging), attempt_name(job.id, job.attempt))

    @contextmanager
    def _opening_files(self) -> Iterator[None]:
        self._opening = progress = OpeningProgress()
        with (
            reporting_to(progress),
            ending_if_still(self.service.settings.open_timeout, lambda: progress.ticks),
        ):
            yield


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
