"""A service and cluster of one's own, in a child process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any, Self

from treefold._client import DOWNLOAD_LIMIT, Client, bytes_in
from treefold_engine.errors import TreefoldError

PathLike = str | os.PathLike[str]

STOP_PATIENCE = 15.0

_children: "weakref.WeakSet[subprocess.Popen[bytes]]" = weakref.WeakSet()


def local(
    roots: PathLike | Iterable[PathLike] | None = None,
    *,
    progress: bool | None = None,
    download_limit: float | str = DOWNLOAD_LIMIT,
    **settings: Any,
) -> Client:
    """Start an embedded service and return its client. It stops when the client is closed or Python exits.

    Jobs may read under `roots`; with none, they read and write whatever you can. `settings` are those of
    `treefold serve`, such as `workers=2` or `writable_root=["results"]`.
    """
    if roots is not None:
        settings["root"] = roots
    for name in ("root", "writable_root"):
        given = settings.pop(f"{name}s", None) or settings.get(name)
        if given is not None:
            settings[name] = [given] if isinstance(given, str | os.PathLike) else list(given)
    if settings.get("root") == []:
        raise TreefoldError(
            "invalid_request", "'roots' is empty. Name a folder, or leave it out to read any."
        )
    limit = bytes_in(download_limit)
    client = LocalClient(EmbeddedService(show_logs="log_level" in settings).configure(settings), progress)
    client.download_limit = limit
    return client


class EmbeddedService:
    """The child process. It loads at once, serves when configured, and ends when its input closes."""

    def __init__(self, show_logs: bool = False) -> None:
        self.folder = os.getcwd()
        self.reads_anywhere = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "treefold_service.embedded"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if show_logs or "TREEFOLD_LOG_LEVEL" in os.environ else self._log,
            env=_environment(),
            start_new_session=True,  # The terminal's Ctrl-C is for the job, not for the service.
        )
        _children.add(self._process)
        # Until it has settings it owns nothing, so it gets no time to tidy up.
        self.stop = weakref.finalize(self, _stop, self._process, self._log, os.getpid(), 0)

    def configure(self, settings: dict[str, Any]) -> Self:
        self.reads_anywhere = not (settings.get("root") or os.environ.get("TREEFOLD_ROOT"))
        self.stop.detach()
        self.stop = weakref.finalize(self, _stop, self._process, self._log, os.getpid(), STOP_PATIENCE)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(settings, default=_plain).encode() + b"\n")
            self._process.stdin.flush()
        return self

    def address(self) -> tuple[str, str]:
        """Wait until it serves. Returns its URL and token."""
        assert self._process.stdout
        try:
            line = next((line for line in self._process.stdout if line.startswith(b"{")), None)
            if line is None:
                raise TreefoldError("unreachable", f"The embedded service did not start.{self._last_words()}")
            answer = json.loads(line)
            if "error" in answer:
                raise TreefoldError(answer["error"]["code"], answer["error"]["detail"])
        except BaseException:
            self.stop()
            raise
        return answer["url"], answer["token"]

    def why_gone(self) -> str | None:
        if not self.stop.alive:
            return "The embedded service has been closed. Start another with treefold.local()."
        if self._process.poll() is not None:
            return f"The embedded service ended with status {self._process.returncode}.{self._last_words()}"
        return None

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f" It said: {lines[-1]}" if lines else ""


class LocalClient(Client):
    """A client that owns its service."""

    def __init__(self, service: EmbeddedService, progress: bool | None = None) -> None:
        import urllib3  # noqa: F401  (It loads while the service starts.)

        super().__init__(*service.address(), progress=progress)
        self._service = service
        self._reads_anywhere = service.reads_anywhere
        self._transport.why_gone = service.why_gone

    def close(self) -> None:
        """Stop the service. Results that are still in use stay whole."""
        try:
            for result in list(self._results.values()):
                with contextlib.suppress(TreefoldError):
                    result._outlive_service()
        finally:
            super().close()
            self._service.stop()

    def _locate(self, uri: str) -> str:
        """With no roots, a path means what it means to `open`, also after a change of folder."""
        if not self._service.reads_anywhere or "://" in uri or not uri:
            return uri
        path = os.path.expanduser(uri)
        return path if os.getcwd() == self._service.folder else os.path.join(os.getcwd(), path)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else str(value)


def _environment() -> dict[str, str]:
    """Ours, except that the service and its workers import nothing from the working folder."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if os.path.isabs(path)]
    return {**os.environ, "PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(paths)}


def _stop(process: "subprocess.Popen[bytes]", log: IO[bytes], owner: int, patience: float) -> None:
    if os.getpid() != owner:  # A fork of the owner is exiting.
        return
    assert process.stdin and process.stdout
    with log, process.stdout:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        try:
            process.wait(patience)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _let_go_after_fork() -> None:
    """A fork that kept the pipe open would keep the service alive."""
    with open(os.devnull, "wb") as nothing:
        for process in _children:
            if process.stdin and not process.stdin.closed:
                os.dup2(nothing.fileno(), process.stdin.fileno(), inheritable=False)


os.register_at_fork(after_in_child=_let_go_after_fork)
