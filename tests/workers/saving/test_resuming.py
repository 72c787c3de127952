"""A job that was killed goes on from what it had finished, and never from anything stale."""

import math
from pathlib import Path

import numpy as np
import pytest
import zarr

from tests.support.days import DailyFiles, DailyStore
from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.saving import SavingJob

SMALL_LEAVES = {"leaf_bytes": 700}
BASE = {"of": "v", "op": "mean", "axis": "time"}
ANOMALY = "v - base"
JOBS = {
    "moments": {"of": "v", "op": ["mean", "var", "argmax"], "axis": "time"},
    "product": {"of": "float64(v) / 280", "op": "prod"},
    "two passes": {"steps": {"base": BASE, "most": {"of": ANOMALY, "op": "max", "axis": "time"}}},
    "anomalies": {"steps": {"base": BASE, "all": ANOMALY}},
    "window": {"of": "v", "op": "mean", "window": {"size": {"time": 3}}},
    "gaps": {"of": "int16(v)", "op": "max", "groupby": "time.dayofyear"},
}


def job_in(tmp_path, source, fields, storage=None, **settings):
    request = {"inputs": {"v": source}, **fields}
    return SavingJob(request, tmp_path, storage or tmp_path / "storage", **SMALL_LEAVES | settings)


def resumes(make):
    calm, job = make().run(), make()
    job.killed_after(calm.tasks_run * 3 // 4)
    ending = job.run()
    assert (ending.bits, ending.warnings) == (calm.bits, calm.warnings)
    assert ending.bytes_read < calm.bytes_read / 2
    return calm


@pytest.mark.parametrize("name", JOBS)
def test_every_kind_of_job_goes_on(tmp_path, name):
    DailyStore(tmp_path / "days.zarr", np.random.default_rng(0), 140)
    resumes(lambda: job_in(tmp_path, {"uri": "days.zarr", "variable": "v"}, JOBS[name]))


@pytest.mark.parametrize(
    ("fields", "chunks", "sign"),
    [
        ({"op": "median"}, (8, 512), lambda plan: plan["bytes_read"] > 2**20),
        ({"op": "mode"}, (8, 512), lambda plan: plan["leaves"] > 8),
        ({"op": "median", "axis": 0}, (1, 512), lambda plan: plan["bytes_written"]),
        ({"op": "sum", "scan": 0}, (512, 16), lambda plan: plan["tiles"] > 8),
    ],
    ids=["counting", "tallying", "staging", "scan"],
)
def test_quantiles_and_scans_go_on(tmp_path, fields, chunks, sign):
    values = np.random.default_rng(0).normal(size=(256, 512)).round(2).astype("f4")
    zarr.create_array(tmp_path / "a.zarr", data=values, chunks=chunks)
    settings = {"leaf_bytes": 2**15, "task_memory": 2**18}
    assert sign(resumes(lambda: job_in(tmp_path, "a.zarr", {"of": "v", **fields}, **settings)).plan)


@pytest.mark.parametrize("refreshable", [False, True])
def test_doubts_are_settled_whenever_the_kill_comes(tmp_path, refreshable):
    small, vast = np.random.default_rng(0).normal(size=(2, 4, 30, 3)) * [[[[1]]], [[[1e40]]]]
    for number, values in enumerate([*vast, *small, *-vast]):
        np.save(tmp_path / f"{number:02}.npy", values)
    fields = {"of": "v", "op": "sum", "axis": 0, "refreshable": refreshable}
    calm = job_in(tmp_path, "*.npy", fields).run()
    assert calm.bits["sum"][2] == np.array(list(map(math.fsum, small.reshape(-1, 3).T))).tobytes()
    assert calm.tasks_run > calm.plan["tasks"]
    for lost in (1, 2, 5):
        job = job_in(tmp_path, "*.npy", fields)
        job.killed_after(calm.tasks_run - lost)
        ending = job.run()
        assert ending.bits == calm.bits and ending.bytes_read < calm.bytes_read / 4
    assert (job.refresh().run().bytes_read == 0) == refreshable


def test_it_goes_on_from_a_bucket(tmp_path, s3):  # noqa: F811
    DailyStore(tmp_path / "days.zarr", np.random.default_rng(0), 70)
    source, bucket = {"uri": "days.zarr", "variable": "v"}, s3.new_bucket()
    resumes(lambda: job_in(tmp_path, source, JOBS["anomalies"], bucket))


def damage(folder: str, random: np.random.Generator) -> None:
    """Records, scratch files and tiles alike."""
    for file in sorted(path for path in Path(folder).rglob("*") if path.is_file()):
        if random.random() < 0.15 and (content := bytearray(file.read_bytes())):
            at = random.integers(len(content))
            content[at] ^= 1
            file.unlink()  # It may be a link to another job's.
            if (way := random.integers(3)) < 2:
                file.write_bytes(content[:at] if way else content)


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_kills_damage_and_refreshes(tmp_path, seed):
    random, path = np.random.default_rng(seed), tmp_path / "days.zarr"
    if seed % 3:
        files = DailyFiles(tmp_path / "days", random, 40)
        source, append, write = files.source, files.append, files.write
        edits = [write, write, lambda day: files.file(day).unlink(missing_ok=True), lambda day: append(day)]
    else:
        store, source = DailyStore(path, random, 40), {"uri": "days.zarr", "variable": "v"}
        edits = [lambda day: store.write(path, day)] * 3 + [lambda day: store.append(path, day)]
    fields = list(JOBS.values())[seed % len(JOBS)] | {"refreshable": seed % 6 not in (1, 4)}
    job = job_in(tmp_path, source, fields)
    for _ in range(3):
        for _ in range(random.integers(1, 3)):
            job.killed_after(random.integers(40))
            if random.random() < 0.6:
                edits[random.integers(4)](int(random.integers(1, 40)))
            if random.random() < 0.5:
                damage(job.folder, random)
        assert job.run().bits == job_in(tmp_path, source, fields).run().bits
        job = job.refresh()
