"""One try at a job: its stages in turn, less whatever has been saved of them."""

import itertools
import math
import time
from collections.abc import Callable, Sequence

from treefold_engine import planning
from treefold_service.cluster.link import LinkLostError
from treefold_service.cluster.remote import Preparation
from treefold_service.jobs.executor import (
    LARGEST_SLICE,
    Cluster,
    DaskExecutor,
    WorkerLeftError,
    offload_if,
)
from treefold_service.jobs.record import JobRecord
from treefold_workers.errors import LostRecordError
from treefold_workers.saving.checkpoints import Checkpoints

MOST_LOST_RECORDS = 20


class Attempt:
    def __init__(
        self,
        cluster: Cluster,
        job: JobRecord,
        preparation: Preparation,
        checkpoints: Checkpoints,
        on_progress: Callable[[int, int], None],
        setbacks: int,
    ) -> None:
        """`setbacks`: how many earlier attempts lost every worker."""
        self._setbacks = setbacks
        self.done = 0
        self._running = cluster.share.running(job.caller)
        self._executor = DaskExecutor(cluster, job.caller, preparation, job.staging)
        self._outline = preparation.outline
        self._checkpoints = checkpoints
        self._can_save = preparation.outline.tasks > 1
        self._has_past = job.attempt > 0 or checkpoints.earlier is not None
        self._on_progress = on_progress

    async def run(self) -> list[planning.Report]:
        reports: list[planning.Report] = []
        try:
            with self._running:
                stage: planning.Stage | None = self._outline.first_stage
                while stage is not None:
                    latest = await self._run_stage(stage.tasks)
                    reports += latest
                    self._checkpoints = self._checkpoints.after(latest)
                    is_long = len(latest) > LARGEST_SLICE or any(report.further for report in latest)
                    stage = await offload_if(is_long, planning.next_stage, self._outline, stage, latest)
        finally:
            self._executor.close()
        return reports

    async def _run_stage(self, tasks: Sequence[planning.Task]) -> list[planning.Report]:
        """When a worker leaves, Dask would compute all that it held again. So the stage is recalled instead.

        That resets Dask's count of the deaths under a task. It is therefore done ever more rarely, so that a
        job that kills its workers is still found out.
        """
        before, total = self.done, max(self._outline.tasks, self.done + len(tasks))
        reports: dict[int, planning.Report] = {}
        left = dict(enumerate(tasks))
        lost_records = 0

        def advance(news: int) -> None:
            self.done += news
            self._on_progress(self.done, total)

        def note(number: int, report: planning.Report) -> None:
            reports[positions[number]] = report

        for tries in itertools.count():
            if (tries or self._has_past) and self._can_save:
                restored, left = await self._executor.recall(tasks, set(reports), self._checkpoints)
                reports |= restored
            positions, remaining, self.done = list(left), list(left.values()), before
            advance(len(tasks) - len(left))
            soonest = time.time() + 2 ** (self._setbacks + tries) - 1 if self._can_save else math.inf
            minds_losses_from = max(self._checkpoints.saves_from, soonest)
            try:
                await self._executor.run(remaining, self._checkpoints, note, advance, minds_losses_from)
                break
            except WorkerLeftError:
                continue
            except LostRecordError as error:
                lost_records += 1
                if lost_records == MOST_LOST_RECORDS:
                    raise LinkLostError("its saved states keep vanishing") from error
        return [reports[position] for position in sorted(reports)]
