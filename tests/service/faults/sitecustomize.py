"""Faults for real worker processes. Python imports this file when its folder is on PYTHONPATH.

The name of a job's first output chooses the fault, and the rest of the job runs as usual:

    crash_open, hang_open   opening the source kills the process, or never returns
    long_open, long_plan    opening many files, or planning, takes 3.5 seconds
    crash, hog, freeze      a task kills the process, outgrows its memory, or holds the GIL for good
    bug, disk_full          a task raises an unexpected error, or writes to a full disk
    bottomless, awkward     a task fails with a traceback, or a cause, that cannot be pickled
    slow                    each task takes a tenth of a second more
    gate...                 each task notes itself in FAULTS/<name>.running, and waits for FAULTS/<name>.open
    late...                 the same, for the tasks after the first pass
    last...                 the same, for the last eighth of large.zarr. No task ends in the first second
    where                   each task fails with its process's id
"""

import builtins
import ctypes
import os
import signal
import sys
import threading
import time
import uuid
from pathlib import Path


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hog():
    held = b"x" * 2**29
    time.sleep(30)
    return held


def bottomless():
    bottomless()


def awkward():
    from treefold_engine.errors import TreefoldError

    raise TreefoldError("storage_failed", "Its cause cannot travel.") from OSError(threading.Lock())


def wait_at_gate(name, check_cancelled):
    folder = Path(os.environ["FAULTS"])
    note = folder / f"{name}.running" / f"{os.getpid()}-{uuid.uuid4().hex}"
    note.parent.mkdir(exist_ok=True)
    note.touch()
    try:
        while not (folder / f"{name}.open").exists():
            check_cancelled()
            time.sleep(0.01)
    finally:
        note.unlink()


def open_slowly():
    from treefold_engine.arrays.progress import counting_files

    with counting_files(35) as count_one:
        for _ in range(35):
            time.sleep(0.1)
            count_one()


def install():
    from treefold_engine.errors import TreefoldError
    from treefold_workers import tasks
    from treefold_workers.tasks import prepared as preparing

    real_prepare, real_run_task, real_open = tasks.prepare, tasks.run_task, builtins.open
    real_plan, full_folders, first_met = preparing.plan_products, set(), {}

    def plan_products(products, *arguments):
        time.sleep(3.5 if products[0].name == "long_plan" else 0)
        return real_plan(products, *arguments)

    def prepare(job, access, settings):
        faults = {"crash_open": die, "hang_open": threading.Event().wait, "long_open": open_slowly}
        faults.get(job.ops[0].as_ if job.ops else None, lambda: None)()
        return real_prepare(job, access, settings)

    def run_task(prepared, task, location, inputs, check_cancelled):
        name = prepared.plan.outputs[0].name
        if name.startswith("gate") or (name.startswith("late") and task.part):
            wait_at_gate(name, check_cancelled)
        if name.startswith("last"):
            time.sleep(max(0.05, first_met.setdefault(name, time.time()) + 1 - time.time()))
            if task.reads and task.reads[0].start >= 7 * 2**16:
                wait_at_gate(name, check_cancelled)
        if name == "where":
            raise TreefoldError("where", str(os.getpid()))
        {
            "crash": die,
            "hog": hog,
            "bottomless": bottomless,
            "awkward": awkward,
            "freeze": lambda: ctypes.PyDLL(None).sleep(600),
            "bug": lambda: {}["a secret of the worker's"],
            "disk_full": lambda: full_folders.add(location),
            "slow": lambda: time.sleep(0.1),
        }.get(name, lambda: None)()
        return real_run_task(prepared, task, location, inputs, check_cancelled)

    def open_unless_full(file, mode="r", *arguments, **options):
        if "r" not in mode and str(file).startswith(tuple(full_folders)):
            return real_open("/dev/full", "wb")
        return real_open(file, mode, *arguments, **options)

    tasks.prepare, tasks.run_task, builtins.open = prepare, run_task, open_unless_full
    preparing.plan_products = plan_products


if version := os.environ.get("FAULT_VERSION"):
    import treefold_engine

    treefold_engine.__version__ = version

if os.environ.get("FAULT_GPUS"):
    from treefold_workers.compute import devices

    devices.gpu_problem = lambda: None
    devices.gpu_count = lambda: int(os.environ["FAULT_GPUS"])

if sys.orig_argv[-1].startswith(("treefold_service.cluster.", "treefold_workers.child_process")):
    install()
