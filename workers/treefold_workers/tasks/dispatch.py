"""From a task's kind to the function that runs it."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from treefold_engine.dtypes import F32
from treefold_engine.planning import Task
from treefold_engine.planning.tasks import Kind
from treefold_engine.settings import DeviceName
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels import order, states
from treefold_workers.tasks import computing, counting, reducing, storing, tallying
from treefold_workers.tasks.prepared import Prepared
from treefold_workers.tasks.work import Lines, Partial, Work

RUNNERS: dict[Kind, Callable[..., Any]] = {
    "reduce": reducing.reduce_tile,
    "fold": reducing.fold_leaf,
    "merge": reducing.merge,
    "finish": reducing.finish,
    "refold": reducing.refold,
    "settle": reducing.settle,
    "patch": reducing.patch,
    "compute": computing.compute,
    "count": counting.count,
    "add": counting.add,
    "narrow": counting.narrow,
    "pick": counting.pick,
    "tally": tallying.tally,
    "pool": tallying.pool,
    "elect": tallying.elect,
    "describe": lambda work: storing.describe(work, work.task.detail),
    "clear": storing.clear,
}


def open_device(name: DeviceName) -> Device:
    if name == "cpu":
        return Cpu()
    from treefold_workers.compute.devices.cuda import Cuda

    return Cuda()


def run(
    prepared: Prepared,
    task: Task,
    location: str,
    inputs: Sequence[Partial],
    check_cancelled: Callable[[], None],
    devices: Callable[[DeviceName], Device] = open_device,
) -> Any:
    """Run a task. A scan's runs again if it meets doubts, since the elements before them are gone by then."""
    lines: Lines = {}
    while True:
        work = Work(prepared, task, location, devices(task.device), check_cancelled, exact_lines=lines)
        for each in inputs:
            work.take_over(each.report)
        with np.errstate(all="ignore"):
            outcome = RUNNERS[task.kind](work, *(each.value for each in inputs))
        if not work.doubtful_lines:
            return outcome
        for key, found in work.doubtful_lines.items():
            lines[key] = found | lines.get(key, False)


def warm_up() -> None:
    import_module("numcodecs")
    states.new_state(Cpu(), order.census(F32), (2,))
