"""Bundles hold every task once, and their size changes no result."""

import numpy as np
import pytest
import zarr

from tests.support.synthetic import plan_for
from treefold_engine.chunking import box_of
from treefold_engine.job import parse_job
from treefold_engine.planning import bundled, next_stage
from treefold_engine.settings import PlanSettings
from treefold_workers import results
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare, run_task
from treefold_workers.tasks.bundles import BundleRun
from treefold_workers.tasks.thread_pool import shared_pool

VALUES = np.random.default_rng(0).normal(1, 0.001, (24_000, 2, 5))
JOBS = [
    {"op": ["mean", "std", "argmax"], "axis": 0},
    {"op": ["prod", "skew", "last"], "axis": 0},
    {"op": "sum"},
    {"op": "median", "axis": 2},
    {"op": "median"},
    {"op": "mean", "window": {"size": [5, 1, 1]}},
]


def prepared_for(job, folder):
    zarr.create_array(folder / "x.zarr", data=VALUES, chunks=(240, 1, 5), overwrite=True)
    settings = PlanSettings(leaf_bytes=40_000, task_memory=2**20)
    return prepare(parse_job({"source": "x.zarr"} | job), Access(roots=(str(folder),)), settings)


def run_bundled(prepared, location, workers, threads):
    def run(task, inputs, check_cancelled):
        return run_task(prepared, task, location, inputs, check_cancelled)

    stage = prepared.plan.outline.first_stage
    while stage:
        values, bundles = {}, bundled(stage.tasks, prepared.plan.outline, workers, threads)
        assert sorted(at for bundle in bundles for at in bundle.tasks) == list(range(len(stage.tasks)))
        for bundle in bundles:
            assert len({bundle.tasks[root].reports for root in bundle.roots}) == 1
            running = BundleRun(prepared.plan, bundle, values, run, lambda: None)
            running.start(shared_pool(3), [-at for at in bundle.tasks])
            assert running.wait(60)
            assert sorted(running.result()) == bundle.roots
            values |= running.result()
        reports = [values[at] for at, task in enumerate(stage.tasks) if task.reports]
        stage = next_stage(prepared.plan.outline, stage, reports)
    return [results.read_box(location, each, box_of(each.shape)).tobytes() for each in prepared.plan.outputs]


@pytest.mark.parametrize("job", JOBS, ids=str)
def test_the_cluster_s_size_changes_no_bit(job, tmp_path):
    prepared = prepared_for(job, tmp_path)
    assert prepared.plan.parallelism >= 4
    sizes = [(1000, 1), (1, 1), (3, 2), (1, 1000)]
    found = [run_bundled(prepared, f"{tmp_path}/{number}.zarr", *size) for number, size in enumerate(sizes)]
    assert all(each == found[0] for each in found)


def test_a_moderate_job_is_one_bundle(tmp_path):
    plan = prepared_for(JOBS[0], tmp_path).plan
    assert len(bundled(plan.outline.first_stage.tasks, plan.outline, 1, 32)) == 1


def test_bundles_grow_with_the_cluster_so_that_as_few_end_each_second():
    outline = plan_for((80_000, 7200, 14400), (24, 180, 360), op="mean").outline
    tasks = outline.first_stage.tasks
    counts = [sum(each.reads for each in bundled(tasks, outline, workers, 1)) for workers in (100, 400)]
    assert counts[0] > 2 * counts[1] > 2 * 4 * 400


def test_a_failure_ends_the_bundle_with_its_own_error(tmp_path):
    plan, started = prepared_for(JOBS[0], tmp_path).plan, []

    def run(task, inputs, check_cancelled):
        started.append(task)
        raise OSError("the first")

    (bundle,) = bundled(plan.outline.first_stage.tasks, plan.outline, 1, 32)
    running = BundleRun(plan, bundle, {}, run, lambda: None)
    running.start(shared_pool(1), [0] * len(bundle.tasks))
    assert running.wait(60)
    with pytest.raises(OSError, match="the first"):
        running.result()
    assert len(started) == 1
