"""The share of a warm worker's CPU time in which Python holds the GIL, as py-spy samples it."""

import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

import treefold
from benchmarks import datasets
from benchmarks.analyses import analyses
from benchmarks.measure import heading, row
from benchmarks.workloads import workloads

SAMPLES_PER_SECOND = 500
SECONDS = 3
PY_SPY = shutil.which("py-spy", path=Path(sys.executable).parent)


def jobs():
    daily = f"{datasets.small_days().name}/*.nc"
    return [
        *((each.name, each.path.name, each.job) for each in (*workloads(), *analyses())),
        ("Monthly normals of 1,000 daily files", daily, {"op": "mean", "groupby": "time.month"}),
    ]


def the_worker():
    children = psutil.Process().children(recursive=True)
    (worker,) = (each for each in children if "treefold_service.cluster.worker" in each.cmdline())
    return worker


def sampled(worker, work):
    """For one job: the worker's CPU seconds, and the seconds in which one of its threads held the GIL."""
    with tempfile.NamedTemporaryFile("r") as stacks:
        flags = f"--gil --nonblocking --format raw --rate {SAMPLES_PER_SECOND} --pid {worker.pid}".split()
        command = [PY_SPY, "record", *flags, "--output", stacks.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
            if "Sampling" not in spy.stdout.readline():
                raise PermissionError("py-spy may not look into the worker. Run this suite as root.")
            before, end, runs = sum(worker.cpu_times()[:2]), time.monotonic() + SECONDS, 0
            while time.monotonic() < end:
                work()
                runs += 1
            used = sum(worker.cpu_times()[:2]) - before
            spy.send_signal(signal.SIGINT)
            # A stack that changed while it was read is counted as an error, and its thread did hold the GIL.
            errors = int(re.search(r"Errors: (\d+)", spy.communicate()[0])[1])
        samples = errors + sum(int(line.rpartition(" ")[2]) for line in stacks)
    return used / runs, samples / SAMPLES_PER_SECOND / runs


def main():
    heading("The GIL in a warm worker", "Job", "CPU (s)", "With the GIL (s)", "Share", "Cores that can help")
    with treefold.local(roots=[datasets.FOLDER], workers=1) as client:
        for name, source, job in jobs():
            reduce = partial(client.reduce, source, **job)
            reduce()
            used, held = sampled(the_worker(), reduce)
            row(name, used, held, f"{held / used:.0%}", round(used / held))
