"""Calling functions in a process of their own, by pickles over a pipe.

It is started by hand: Dask's own workers are daemons, which multiprocessing allows no children.
"""

import os
import pickle
import selectors
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import psutil

_MEMORY_CHECK_SECONDS = 0.02


class CrashError(Exception):
    """The function ended its process."""


def private_memory(process: "psutil.Process") -> int:
    """Without mapped files, which the system can take back. Only Linux tells them apart."""
    usage = process.memory_info()
    return usage.rss - getattr(usage, "shared", 0)


class ChildProcess:
    def __init__(self, memory_limit: int = 0) -> None:
        """A call that outgrows the limit ends the process, and raises MemoryError. 0 is no limit."""
        self._memory_limit = memory_limit
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, seconds: float, function: Callable[..., Any], *arguments: Any) -> Any:
        """After `seconds` the process ends, though it hang in a library and its parent be gone."""
        process = self._process
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(seconds) + pickle.dumps((function, arguments)))
            process.stdin.flush()
            if self._memory_limit:
                self._watch_memory(process.stdout.fileno())
            result, error = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError):
            status = process.wait()
            raise CrashError("it hung" if status == -signal.SIGALRM else f"exit status {status}") from None
        if error:
            raise error
        return result

    def _watch_memory(self, answers: int) -> None:
        """Until it answers or ends. macOS has no limit that the system would keep it to."""
        import psutil

        with selectors.DefaultSelector() as selector, suppress(psutil.NoSuchProcess):
            selector.register(answers, selectors.EVENT_READ)
            watched = psutil.Process(self._process.pid)
            while not selector.select(_MEMORY_CHECK_SECONDS):
                if private_memory(watched) > self._memory_limit:
                    self._process.kill()
                    raise MemoryError

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.__exit__(None, None, None)


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not land in an answer.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            signal.setitimer(signal.ITIMER_REAL, pickle.load(sys.stdin.buffer))
            function, arguments = pickle.load(sys.stdin.buffer)
            outcome: tuple[Any, Exception | None]
            try:
                outcome = function(*arguments), None
            except Exception as error:
                outcome = None, error
            signal.setitimer(signal.ITIMER_REAL, 0)
            answers.write(pickle.dumps(outcome))
            answers.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
