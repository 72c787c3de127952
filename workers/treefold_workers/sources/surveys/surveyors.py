"""Taking many surveys at once. h5py has one lock for a whole process, so threads alone gain nothing."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from treefold_engine.settings import Limits
from treefold_workers.child_process import ChildProcess, CrashError
from treefold_workers.formats.layouts.prefetch import AHEAD_REQUESTS, side_by_side
from treefold_workers.sources.surveys.survey import Wanted, take_survey
from treefold_workers.storage import Location

FILES_FOR_A_PROCESS = 100
"""It takes as long to start as this many files take to open."""
_MOST_PROCESSES = 8
_BATCH = 32
_SECONDS_FOR_A_BATCH = 3600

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
        with suppress(CrashError), closing(ChildProcess()) as child:
            work(lambda batch: child.call(_SECONDS_FOR_A_BATCH, _surveys, batch, limits, wanted))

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
