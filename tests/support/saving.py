"""Run a job in this process as the service does: in bundles that save, with kills, recalls and refreshes."""

import itertools
import math
import pickle
import uuid
from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path

from tests.support.results import served
from treefold_engine.chunking import box_of
from treefold_engine.job import parse_job
from treefold_engine.planning import bundled, next_stage, warnings_from
from treefold_engine.settings import PlanSettings
from treefold_workers.saving.checkpoints import Checkpoints, Earlier
from treefold_workers.saving.recall import recall
from treefold_workers.saving.record_store import RecordStore
from treefold_workers.saving.reuse import with_states
from treefold_workers.saving.saver import Saver
from treefold_workers.storage import Access
from treefold_workers.storage.opened import pinning_snapshots
from treefold_workers.tasks import prepare
from treefold_workers.tasks.bundles import BundleRun
from treefold_workers.tasks.thread_pool import shared_pool


class Killed(Exception):
    pass


@dataclass
class Ending:
    bits: dict[str, tuple]
    """Each output's shape and bytes."""
    warnings: list[str]
    plan: dict
    bytes_read: int
    tasks_run: int


class SavingJob:
    """Its records and results lie in a new folder under `storage`."""

    def __init__(self, request: dict, root: Path, storage, earlier=None, **settings) -> None:
        self.request, self.root, self.storage, self.settings = request, root, storage, settings
        self.folder = f"{storage}/{uuid.uuid4().hex}"
        self.snapshots = {}
        checkpoints = (RecordStore(f"{self.folder}/{name}", "secret") for name in ("progress", "states"))
        self.checkpoints = Checkpoints(*checkpoints, earlier)
        self._attempts = itertools.count()

    def refresh(self) -> "SavingJob":
        earlier = Earlier(self.checkpoints.states, self.snapshots)
        return SavingJob(self.request, self.root, self.storage, earlier, **self.settings)

    def killed_after(self, tasks: int) -> None:
        """Unless it has fewer left."""
        try:
            self.run(tasks)
        except Killed:
            return

    def run(self, most_tasks: float = math.inf) -> Ending:
        """One attempt, from opening the sources on."""
        job, location = parse_job(self.request), f"{self.folder}/attempt-{next(self._attempts)}"
        with pinning_snapshots(self.snapshots) as self.snapshots:
            prepared = prepare(job, Access(roots=(str(self.root),)), PlanSettings(**self.settings))
        payload, plan = pickle.dumps(prepared), prepared.plan.summary()
        plan = with_states(plan, prepared, self.checkpoints.earlier) if job.refreshable else plan
        prepared, checkpoints, every = pickle.loads(payload), self.checkpoints, []
        self._started, self._most_tasks = itertools.count(1), most_tasks
        stage = prepared.plan.outline.first_stage
        while stage:
            reports, left = recall(prepared, stage.tasks, (), location, checkpoints, lambda: None)
            values = self._run_tasks(prepared, list(left.values()), location, checkpoints)
            reports |= {at: values[number] for number, at in enumerate(left) if left[at].reports}
            latest = [reports[at] for at in sorted(reports)]
            checkpoints = checkpoints.after(latest)
            every += latest
            stage = next_stage(prepared.plan.outline, stage, latest)
        outputs = served(location).outputs
        bits = {
            name: (each.shape, each.dtype, each.array.read(box_of(each.shape)).tobytes())
            for name, each in outputs.items()
        }
        bytes_read = sum(report.bytes_read for report in every)
        return Ending(bits, warnings_from(every), plan, bytes_read, next(self._started) - 1)

    def _run_tasks(self, prepared, tasks, location, checkpoints) -> dict:
        values = ChainMap()
        for bundle in bundled(tasks, prepared.plan.outline, workers=2, threads=2):
            saver = Saver(prepared, location, checkpoints)

            def run(*arguments, saver=saver):
                if next(self._started) > self._most_tasks:
                    raise Killed
                return saver.run(*arguments)

            running = BundleRun(prepared.plan, bundle, values, run, lambda: None)
            running.start(shared_pool(2), range(0, -len(bundle.tasks), -1))
            assert running.wait(120)
            values.update(running.result())
        return values
