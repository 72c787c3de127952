"""What a refresh saves, what a kill loses, and what saving costs a long job."""

import shutil
import tempfile
import time
from pathlib import Path

import h5netcdf
import numpy as np
import zarr

import treefold
from benchmarks.measure import heading, row
from tests.support.saving import SavingJob
from tests.support.servers import ServiceProcess
from treefold_engine.errors import human_bytes
from treefold_workers import tasks
from treefold_workers.saving import saver

DAYS, GRID = 3650, (180, 360)
CLIMATOLOGY = {"op": "mean", "groupby": "time.month"}
LONG_JOBS = {
    "Mean and std of everything": {"of": "sin(x)", "op": ["mean", "std"]},
    "Mean and std over time": {"of": "sin(x)", "op": ["mean", "std"], "axis": 0},
    "Maximum of blocks": {"of": "sin(x)", "op": "max", "window": {"size": [16, 1, 1], "stride": [16, 1, 1]}},
}


def write_day(folder, day, random):
    with h5netcdf.File(folder / f"{day:05}.nc", "w") as file:
        file.dimensions = {"time": 1, "lat": GRID[0], "lon": GRID[1]}
        file.create_variable("time", ("time",), data=[day]).attrs["units"] = "days since 2001-01-01"
        file.create_variable(
            "t2m", ("time", "lat", "lon"), data=random.normal(280, 10, (1, *GRID)).astype("f4")
        )


def refreshing(folder):
    random, source = np.random.default_rng(0), {"uri": f"{folder}/*.nc", "variable": "t2m"}
    for day in range(DAYS):
        write_day(folder, day, random)
    title = f"A monthly climatology of {DAYS:,} daily NetCDF files of {GRID[0]} x {GRID[1]}"
    heading(title, "Job", "Read", "Of the archive", "Seconds", "Of those, opening", "States", "Bits")

    def timed(name, start, fresh=None):
        started = time.perf_counter()
        job = start()
        opening = time.perf_counter() - started
        job.wait()
        seconds = time.perf_counter() - started
        plan, mean = job.plan, job.result()["mean"]
        read, whole = plan["counted"]["bytes_read"], plan["bytes_read"] + plan.get("bytes_reused", 0)
        bits = fresh and ("as fresh" if mean.tobytes() == fresh()["mean"].tobytes() else "DIFFERENT")
        states = human_bytes(job.record["storage_bytes"] - mean.nbytes)
        row(name, human_bytes(read), f"{read / whole:.2%}", seconds, opening, states, bits or "")
        return job

    with treefold.local() as client:

        def fresh():
            return client.reduce(source, **CLIMATOLOGY)

        timed("Plain, opening each file for the first time", lambda: client.submit(source, **CLIMATOLOGY))
        timed("Plain", lambda: client.submit(source, **CLIMATOLOGY))
        job = timed("Refreshable", lambda: client.submit(source, **CLIMATOLOGY, refreshable=True), fresh)
        for name, day in (("Refreshed after one more day", DAYS), ("After one is replaced", DAYS // 2)):
            write_day(folder, day, random)
            job = timed(name, job.refresh, fresh)


def write_long_source(folder):
    """16 GiB, of which the disk holds one chunk."""
    store = zarr.create_array(folder / "x.zarr", shape=(16384, 512, 512), chunks=(4, 512, 512), dtype="f4")
    store[:4] = np.random.default_rng(0).normal(280, 10, (4, 512, 512))
    for chunk in range(1, store.nchunks):
        (folder / f"x.zarr/c/{chunk}/0").mkdir(parents=True)
        (folder / f"x.zarr/c/{chunk}/0/0").hardlink_to(folder / "x.zarr/c/0/0/0")


def timing(owner, name):
    """From now on, the seconds of each call are added to the list."""
    function, seconds = getattr(owner, name), []

    def call(*arguments):
        started = time.perf_counter()
        outcome = function(*arguments)
        seconds.append(time.perf_counter() - started)
        return outcome

    setattr(owner, name, call)
    return seconds


def saving(folder):
    """The parts of a task are timed, since a difference of two runs would be lost in their noise."""
    write_long_source(folder)
    heading("Saving progress, on 16 GiB of Zarr", "Job", "Seconds of tasks", "Saves", "Saving's share")
    whole, saves = timing(saver.Saver, "run"), timing(saver.Saver, "_save")
    runs, syncs = timing(tasks, "run_task"), timing(saver, "sync")
    for name, fields in LONG_JOBS.items():
        for each in (whole, saves, runs, syncs):
            each.clear()
        SavingJob({"inputs": {"x": "x.zarr"}, **fields}, folder, folder / "storage").run()
        work = sum(runs) + sum(syncs)
        row(name, work, len(saves), f"{1 - work / sum(whole):.2%}")
        shutil.rmtree(folder / "storage")


def resuming(folder):
    write_long_source(folder)
    heading("The service is killed at about 80%", "Job", "Tasks done", "Read after the restart")
    with ServiceProcess(folder / "service", root=[folder]) as service:
        for name, fields in LONG_JOBS.items():
            job = service.ready().submit(inputs={"x": "x.zarr"}, **fields)
            while (share := job["progress"]["done"] / job["progress"]["total"]) < 0.8:
                job = service.job(job, wait=0.05)
            service.kill()
            service.start()
            plan = service.ready().job(job, wait=80)["plan"]
            row(name, f"{share:.0%}", f"{plan['counted']['bytes_read'] / plan['bytes_read']:.0%}")
            service.http.delete(f"/v1/jobs/{job['id']}")


def main():
    for suite in (refreshing, resuming, saving):
        with tempfile.TemporaryDirectory() as folder:
            suite(Path(folder))
