"""A command that reads files runs in a fork of this process, which only waits.

A damaged file can crash or hang the library that reads it. The waiting process then says so, and tidies up.
"""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from treefold_engine.errors import TreefoldError, unreadable
from treefold_service import process_tuning

STOP_SECONDS = 5
"""How long the command has to tidy up after a signal."""
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_HANDED_OVER = "_TREEFOLD_GUARD"

_is_guarded = False


def run_guarded(command: Callable[[], int]) -> NoReturn:
    """Exit with the command's status. Raises if it crashed."""
    heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    if handed_over := os.environ.pop(_HANDED_OVER, None):
        descriptor, _, folder = handed_over.partition(":")
        _work(command, folder, int(descriptor), heeded)
    folder = tempfile.mkdtemp(prefix="treefold-")
    watched, held = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, heeded)  # Until each process has its handlers.
    child = os.fork()
    if not child:
        os.close(held)
        if sys.platform == "darwin":
            _start_afresh(folder, watched)
        _work(command, folder, watched, heeded)
    status, stopped_by = _wait(child, heeded)
    shutil.rmtree(folder, ignore_errors=True)
    if stopped_by and status:
        os._exit(128 + stopped_by)
    if status < 0:
        raise _crash(signal.Signals(-status))
    os._exit(status)


def _start_afresh(folder: str, watched: int) -> NoReturn:
    """Apple's libraries, which look up proxies, hosts and certificates, may crash in a mere fork."""
    os.set_inheritable(watched, True)
    command = [sys.executable, "-P", "-m", "treefold", *sys.argv[1:]]
    os.execve(sys.executable, command, os.environ | {_HANDED_OVER: f"{watched}:{folder}"})


def _wait(child: int, heeded: list[signal.Signals]) -> tuple[int, int]:
    """Its exit status, and the signal that told it to stop."""
    received = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL if number == signal.SIGALRM else number)
        signal.alarm(STOP_SECONDS)

    for number in (*heeded, signal.SIGALRM):
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, heeded)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number in (*heeded, signal.SIGALRM):
        signal.signal(number, signal.SIG_IGN)
    return status, received[0] if received else 0


def _work(command: Callable[[], int], folder: str, watched: int, heeded: list[signal.Signals]) -> NoReturn:
    global _is_guarded
    _is_guarded, tempfile.tempdir = True, folder

    def interrupt(*_: object) -> None:
        for number in heeded:  # A terminal's Ctrl-C arrives twice: directly, and passed on.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    def end_with_parent() -> None:
        os.read(watched, 1)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    for number in heeded:
        signal.signal(number, interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, heeded)
    process_tuning.apply_here()
    status = command()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):
            stream.flush()
    os._exit(status)  # The interpreter's own clean-up takes longer than a small job.


def _crash(cause: signal.Signals) -> TreefoldError:
    if cause == signal.SIGALRM:
        return unreadable(
            "Opening the source stood still for too long. A file may be damaged or its storage stalled. "
            "If it is only slow, raise TREEFOLD_OPEN_TIMEOUT."
        )
    if cause == signal.SIGKILL:
        remedy = "If it ran out of memory, lower TREEFOLD_TASK_MEMORY or --threads."
        return TreefoldError("worker_lost", f"The system killed the job. {remedy}")
    return unreadable(
        f"Reading the source crashed the library that reads it ({cause.name}). The file is probably "
        "damaged: check it with another tool, or copy it again."
    )


@contextmanager
def ending_if_still(seconds: float, ticks: Callable[[], int]) -> Iterator[None]:
    """End a guarded command if `ticks` does not rise for so long. The timer works without the GIL."""
    if not _is_guarded:
        yield
        return
    ended = threading.Event()

    def wind_up() -> None:
        seen = ticks()
        while not ended.wait(seconds / 4):
            if seen != (seen := ticks()):
                signal.setitimer(signal.ITIMER_REAL, seconds)

    signal.setitimer(signal.ITIMER_REAL, seconds)
    winder = threading.Thread(target=wind_up, daemon=True)
    winder.start()
    try:
        yield
    finally:
        ended.set()
        winder.join()
        signal.setitimer(signal.ITIMER_REAL, 0)
