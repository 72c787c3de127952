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
from typing import IO, Any

from treefold._client import Client
from treefold_engine.errors import TreefoldError

PathLike = str | os.PathLike[str]

STOP_PATIENCE = 15.0


def local(
    roots: PathLike | Iterable[PathLike] | None = None, *, progress: bool | None = None, **settings: Any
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
    return LocalClient(EmbeddedService(settings), progress)


class EmbeddedService:
    """The child process. It starts in the background, and ends when its standard input closes."""

    def __init__(self, settings: dict[str, Any]) -> None:
        line = json.dumps({k: v for k, v in settings.items() if v is not None}, default=_plain).encode()
        self.reads_anywhere = not settings.get("root") and "TREEFOLD_ROOT" not in os.environ
        self.folder = os.getcwd()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        wants_logs = settings.get("log_level") or "TREEFOLD_LOG_LEVEL" in os.environ
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "treefold_service.embedded"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if wants_logs else self._log,
            env=_environment(),
            start_new_session=True,  # The terminal's Ctrl-C is for the job, not for the service.
        )
        self.stop = weakref.finalize(self, _stop, self._process, self._log, os.getpid())
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()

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
        super().__init__(*service.address(), progress=progress)
        self._service = service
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
    """Ours, but such that a `numpy.py` in the working folder is not imported by the service or its workers."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if os.path.isabs(path)]
    return {**os.environ, "PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(paths)}


def _stop(process: "subprocess.Popen[bytes]", log: IO[bytes], owner: int) -> None:
    if os.getpid() != owner:  # A fork of the owner is exiting.
        return
    assert process.stdin and process.stdout
    with log, process.stdout:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        try:
            process.wait(STOP_PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
