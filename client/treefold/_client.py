"""The client: one method for each thing that a service does."""

from __future__ import annotations

import contextlib
import numbers
import os
import threading
import weakref
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, quote

from treefold._job import LONG_POLL, Job
from treefold._openings import showing_openings
from treefold._plan import Plan
from treefold._progress import QUIET_START, wants_progress
from treefold._result import Result
from treefold._transport import Transport
from treefold_engine.errors import TreefoldError, brief, invalid

if TYPE_CHECKING:
    import xarray

    from treefold._array.tables import Tables

TIDYING_PATIENCE = 2.0
DOWNLOAD_LIMIT = 2**30


def bytes_in(size: float | str) -> float:
    """A number, or text such as "4GiB"."""
    if isinstance(size, str):
        from pydantic import ByteSize, TypeAdapter

        with contextlib.suppress(ValueError):
            return int(TypeAdapter(ByteSize).validate_python(size))
    elif isinstance(size, numbers.Real) and size >= 0:
        return size
    raise invalid(f"download_limit is a number of bytes, or a size such as '4GiB', not {brief(size)}.")


class Client:
    """A Treefold service at `url`. Safe to share between threads.

    `url` and `token` default to TREEFOLD_URL and TREEFOLD_TOKEN; the console's link carries both. A request
    may be silent for `timeout` seconds, and one that fails in passing is retried for `retry_for` seconds.
    `progress` forces the progress bar on or off. An xarray call that cannot run on the service may
    download `download_limit` bytes.
    """

    _reads_anywhere = False
    """Whether its jobs may read and write whatever this process can."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 300,
        retry_for: float = 60,
        progress: bool | None = None,
        download_limit: float | str = DOWNLOAD_LIMIT,
    ) -> None:
        address = str(url or os.environ.get("TREEFOLD_URL", "")).strip()
        if not address:
            raise invalid("No service is named. Pass a URL, set TREEFOLD_URL, or use treefold.local().")
        linked = parse_qs(address.partition("#")[2]).get("token", [""])[0]
        self.token = (token or linked or os.environ.get("TREEFOLD_TOKEN", "")).strip() or None
        self.progress = progress
        self.download_limit = download_limit
        self._tables: Tables | None = None
        self._transport = Transport(address, self.token, timeout, retry_for)
        self._long_poll = min(LONG_POLL, timeout / 2)
        self._results: weakref.WeakValueDictionary[int, Result] = weakref.WeakValueDictionary()
        self.url = self._transport.connections.url

    @property
    def download_limit(self) -> float:
        return self._download_limit

    @download_limit.setter
    def download_limit(self, size: float | str) -> None:
        self._download_limit = bytes_in(size)

    def open(self, source: Any, **options: Any) -> xarray.Dataset:
        """xarray's own Dataset, whose values the service computes. Only metadata and labels are read.

        `source` is a path, a glob or a list of files, an earlier job, or a Dataset to send. `options` are a
        source's, such as `concat`, and xarray's `group`, `drop_variables`, `decode_times` and `preprocess`.
        """
        from treefold._xarray.opening import open_dataset

        return open_dataset(self, source, **options)

    def reduce(self, source: Any = None, op: Any = None, **fields: Any) -> Result:
        """Run a job and return its outputs. The arguments are the job's fields. Ctrl-C cancels it."""
        job = self._run({"source": source, "op": op, **fields})
        return job._result(eager=fields.get("output") is None)

    def submit(self, source: Any = None, op: Any = None, **fields: Any) -> Job:
        """Start a job and return at once. Arrays that it uploads stay until they expire."""
        with self._request({"source": source, "op": op, **fields}, keep_uploads=True) as body:
            return self._submit(body, 0)

    def plan(self, source: Any = None, op: Any = None, **fields: Any) -> Plan:
        """What the job would read, need and produce, without running it."""
        with self._request({"source": source, "op": op, **fields}) as body:
            return Plan(self._opening("/v1/plans", body=body))

    def job(self, id: str) -> Job:
        """An earlier job."""
        return Job(self, self._transport.json("GET", f"/v1/jobs/{quote(str(id), safe='') or '-'}"))

    def jobs(self) -> Iterator[Job]:
        """Your jobs, newest first."""
        cursor = None
        while True:
            page = self._transport.json("GET", "/v1/jobs", query={"cursor": cursor})
            yield from (Job(self, record) for record in page["jobs"])
            if not (cursor := page["next_cursor"]):
                return

    def upload(self, array: Any) -> dict[str, Any]:
        """Upload an array, a DataArray or a local `.npy` file. Returns a source for any number of jobs."""
        from treefold._sending.arrays import Uploads

        return Uploads(self._transport).lasting_source(array)

    def info(self, uri: str | os.PathLike[str]) -> dict[str, Any]:
        """A file's variables, with their shapes, dtypes, dimensions and chunks."""
        query = {"uri": self._locate(os.fspath(uri))}
        description: dict[str, Any] = self._transport.json("GET", "/v1/sources", query=query)
        return description

    def ops(self) -> list[dict[str, Any]]:
        """The built-in ops, each with its `name`, `summary` and `parameters`."""
        return list(self._transport.json("GET", "/v1/ops")["ops"])

    def close(self) -> None:
        if self._tables:
            self._tables.trim(0)
        self._transport.connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<treefold.Client {self.url}>"

    def _locate(self, uri: str) -> str:
        """A location as the service should read it."""
        return uri

    def _opening(self, path: str, **request: Any) -> Any:
        """The answer to a POST that has the service open a source."""
        with showing_openings(self._transport, self.progress):
            return self._transport.json("POST", path, **request)

    def _run(self, fields: dict[str, Any]) -> Job:
        """The job, once it has ended. A short one takes a single request."""
        with self._request(fields) as body:
            return self._run_body(body)

    def _run_body(self, body: bytes) -> Job:
        return self._submit(body, QUIET_START if wants_progress(self.progress) else self._long_poll).wait()

    @contextlib.contextmanager
    def _request(self, fields: dict[str, Any], keep_uploads: bool = False) -> Iterator[bytes]:
        """The job as JSON, with its arrays uploaded for as long as the block lasts."""
        from treefold._sending.arrays import Uploads
        from treefold._sending.request import encode_job

        uploads = Uploads(self._transport)
        try:
            yield encode_job(fields, uploads, self._locate)
            if keep_uploads:
                uploads.ids.clear()
        except TreefoldError as error:
            if error.code == "unreachable":  # The job may still run, and would need them.
                uploads.ids.clear()
            raise
        finally:
            with contextlib.suppress(TreefoldError):  # Uploads that are left expire.
                for upload in uploads.ids:
                    self._transport.json("DELETE", f"/v1/uploads/{upload}", retry_for=TIDYING_PATIENCE)

    def _submit(self, body: bytes, wait: float) -> Job:
        request: dict[str, Any] = {"body": body, "headers": {"Idempotency-Key": os.urandom(16).hex()}}

        def cancel() -> None:
            """The job's id has not arrived yet. The same key finds the job again."""
            with contextlib.suppress(TreefoldError):
                Job(self, self._transport.json("POST", "/v1/jobs", retry_for=0, **request))._abandon()

        try:
            return Job(self, self._opening("/v1/jobs", query={"wait": wait or None}, **request))
        except KeyboardInterrupt:
            cancelling = threading.Thread(target=cancel, daemon=True)
            cancelling.start()
            cancelling.join(TIDYING_PATIENCE)  # Opening many files may go on for minutes.
            raise
