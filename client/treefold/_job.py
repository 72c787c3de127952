"""A submitted job: follow it, cancel it, fetch what it made."""

from __future__ import annotations

import contextlib
import math
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from treefold._html import job_html
from treefold._plan import Plan
from treefold._progress import ProgressBar
from treefold._result import Result
from treefold._warning import TreefoldWarning
from treefold_engine.errors import TreefoldError, invalid

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

    from treefold._client import Client

LONG_POLL = 20.0
BAR_POLL = 0.2
ENDED = ("succeeded", "failed", "cancelled")


class Job:
    """`record` is the job as the service last described it."""

    def __init__(self, client: Client, record: dict[str, Any]) -> None:
        if not (isinstance(record, dict) and "id" in record and "status" in record):
            raise TreefoldError("bad_response", f"{client.url} did not answer as a Treefold service does.")
        self.id: str = record["id"]
        self.record = record
        self._client = client
        self._path = f"/v1/jobs/{self.id}"

    @property
    def status(self) -> str:
        """`queued`, `running`, `succeeded`, `failed` or `cancelled`, as of now."""
        return str(self._current()["status"])

    @property
    def progress(self) -> dict[str, int]:
        """Tasks `done` and in `total`, as of now."""
        return dict(self._current()["progress"])

    @property
    def warnings(self) -> list[str]:
        return list(self._current().get("warnings") or ())

    @property
    def plan(self) -> Plan:
        return Plan(self.record.get("plan") or {})

    @property
    def request(self) -> dict[str, Any] | None:
        """The job as it was sent, less large inline data. None if it ended under Treefold 0.1.0."""
        if "request" not in self.record:
            self.record = self._client._transport.json("GET", self._path)
        return self.record.get("request")

    @property
    def error(self) -> TreefoldError | None:
        """Why the job has no result, if it has ended without one."""
        if self.status not in ("failed", "cancelled"):
            return None
        problem = self.record.get("error") or {"code": "cancelled", "detail": f"Job {self.id} was cancelled."}
        return TreefoldError(problem["code"], problem["detail"], problem.get("field"))

    def wait(self, timeout: float | None = None) -> Job:
        """Wait for the end, good or bad. Ctrl-C cancels the job; a `timeout` raises and lets it run."""
        self._follow(timeout)
        return self

    def result(self, timeout: float | None = None) -> Result:
        """Wait for the outputs, or raise the job's error."""
        self._follow(timeout)
        return self._result(eager=not self.record.get("output"))

    def save(
        self, path: str | os.PathLike[str], name: str | None = None, *, overwrite: bool = False
    ) -> list[Path]:
        """Wait, then write the outputs (or the one called `name`) in the format of the path's suffix.

        Returns the files written. Each appears whole or not at all. Only a Zarr store needs `overwrite`.
        """
        from treefold._receiving.files import save_outputs

        self._follow(None)
        names = list(self._result(eager=False))
        return save_outputs(self._download, self._sources, names, Path(path), name, overwrite)

    def cancel(self) -> Job:
        """Stop the job. One that has already ended stays as it is."""
        if not self._has_ended:
            self.record = self._client._transport.json("POST", f"{self._path}/cancel")
        return self

    def refresh(self) -> Job:
        """Start a new job with this refreshable one's request. It reads only what has changed since."""
        self._follow(None)
        key = {"Idempotency-Key": os.urandom(16).hex()}
        return Job(self._client, self._client._opening(f"{self._path}/refresh", headers=key))

    def delete(self) -> None:
        """Remove the job and its results from the service. An `output` location is left alone."""
        self._client._transport.json("DELETE", self._path)

    def __repr__(self) -> str:
        return f"<treefold.Job {self.id} {self._latest()['status']}>"

    def _repr_html_(self) -> str:
        return job_html(self._latest())

    @property
    def _has_ended(self) -> bool:
        return self.record["status"] in ENDED

    def _current(self, wait: float = 0, retry_for: float | None = None) -> dict[str, Any]:
        if not self._has_ended:
            query = {"wait": f"{wait:.3f}" if wait > 0 else None}
            self.record = self._client._transport.json("GET", self._path, query=query, retry_for=retry_for)
        return self.record

    def _latest(self) -> dict[str, Any]:
        """For display, where an old record is better than an error."""
        with contextlib.suppress(TreefoldError):
            self._current(retry_for=0)
        return self.record

    def _follow(self, timeout: float | None) -> None:
        if self._has_ended:
            return
        if timeout is not None and not timeout >= 0:
            raise invalid(f"A timeout is a number of seconds, not {timeout!r}.")
        give_up = time.monotonic() + (math.inf if timeout is None else timeout)
        try:
            with ProgressBar(self._client.progress) as bar:
                poll = BAR_POLL if bar.is_wanted else self._client._long_poll
                while self._current(min(poll, give_up - time.monotonic()))["status"] not in ENDED:
                    if time.monotonic() >= give_up:
                        detail = f"Job {self.id} is still {self.record['status']} after {timeout:g} s."
                        raise TreefoldError("timeout", detail)
                    bar.show(self.record)
                    time.sleep(0.005)  # A service that is shutting down answers without waiting.
        except KeyboardInterrupt:
            self._abandon()
            raise

    def _sources(self) -> list[str]:
        """The files and stores that the job reads, as the service names them."""
        return list(self._client._transport.json("GET", self._path, query={"sources": 1}).get("sources", ()))

    def _download(self, name: str | None, format: str, read: Callable[[BaseHTTPResponse], None]) -> None:
        route = "" if name is None else f"/{quote(name, safe='')}"
        self._client._transport.send("GET", f"{self._path}/outputs{route}", read, query={"format": format})

    def _abandon(self) -> None:
        with contextlib.suppress(TreefoldError):
            self.record = self._client._transport.json("POST", f"{self._path}/cancel", retry_for=1)

    def _result(self, eager: bool) -> Result:
        if error := self.error:
            raise error
        if "outputs" not in self.record:  # A listing may leave them out.
            self.record = self._client._transport.json("GET", self._path)
        for warning in self.warnings:
            warnings.warn(warning, TreefoldWarning, stacklevel=3)
        result = Result(self)
        self._client._results[id(result)] = result
        return result.load() if eager else result
