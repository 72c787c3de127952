"""Taking many surveys at once. h5py has one lock for a whole process, so threads alone gain nothing.

The processes are started by hand: Dask's own workers are daemons, which multiprocessing allows no children.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from treefold_engine.settings import Limits
from treefold_workers.formats.layouts.prefetch import AHEAD_REQUESTS, side_by_side
from treefold_workers.sources.surveys.survey import Wanted, take_survey
from treefold_workers.storage import Location

FILES_FOR_A_PROCESS = 100
"""It takes as long to start as this many files take to open."""
_MOST_PROCESSES = 8
_BATCH = 32
_PATIENCE = 3600
"""Seconds for a batch, after which a process that hangs in a library ends, though its parent be gone."""

OnSurveyed: TypeAlias = Callable[[Location, bytes | None], None]


def survey_all(locations: Sequence[Location], limits: Limits, wanted: Wanted, report: OnSurveyed) -> None:
    """A file that crashes its process is not reported."""
    batches = SimpleQueue[Sequence[Location]]()
    size = 2 * AHEAD_REQUESTS if locations and locations[0].remote else _BATCH
    for start in range(0, len(locations), size):
        batches.put(locations[start : start + size])

    def work(survey: Callable[[Sequence[Location]], list[bytes | None]]) -> None:
        with suppress(Empty):
            while batch := batches.get_nowait():
                for location, found in zip(batch, survey(batch), strict=True):
                    report(location, found)

    def delegate() -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        with (
            suppress(EOFError, BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
        ):
            work(lambda batch: _ask(child, (batch, limits, wanted)))

    processes = min(_cores(), _MOST_PROCESSES, len(locations) // FILES_FOR_A_PROCESS)
    with ThreadPoolExecutor(_MOST_PROCESSES) as threads:
        others = [threads.submit(delegate) for _ in range(processes - 1)]
        work(lambda batch: _surveys(batch, limits, wanted))
        for other in others:
            other.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _surveys(batch: Sequence[Location], limits: Limits, wanted: Wanted) -> list[bytes | None]:
    return side_by_side(lambda location: take_survey(location, limits, wanted), batch, batch[0].remote)


def _ask(child: "subprocess.Popen[bytes]", question: object) -> list[bytes | None]:
    assert child.stdin and child.stdout
    pickle.dump(question, child.stdin)
    child.stdin.flush()
    return list(pickle.load(child.stdout))


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not land in an answer.
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while question := pickle.load(sys.stdin.buffer):
            signal.alarm(_PATIENCE)
            pickle.dump(_surveys(*question), answers)
            answers.flush()
            signal.alarm(0)
    os._exit(0)
