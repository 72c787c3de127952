"""From a task's kind to the function that runs it."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from treefold_engine.dtypes import F32
from treefold_engine.planning import Report, Task
from treefold_engine.planning.tasks import Graph, Kind
from treefold_engine.planning.tiles import tiles_of
from treefold_engine.settings import DeviceName
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels import order, states
from treefold_workers.formats.native import reading as native_reading
from treefold_workers.tasks import computing, counting, reducing, stacking, storing, tallying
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
    "stack": stacking.reduce_stack,
    "spill": stacking.spill,
    "gather": stacking.gather,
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
    if task.kind == "series":
        return _run_series(Work(prepared, task, location, devices("cpu"), check_cancelled), devices)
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


def _run_series(work: Work, devices: Callable[[DeviceName], Device]) -> Report:
    """Run the trees of several tiles, task by task."""
    further = Graph()
    for tile in tiles_of(work.task.tile, work.part.tile):
        tree = Graph()
        work.part.add_tasks(tree, work.task.part, tile)
        last_users = {used: position for position, task in enumerate(tree.tasks) for used in task.inputs}
        values: dict[int, Any] = {}
        for position, task in enumerate(tree.tasks):
            inputs = [
                values.pop(used) if last_users[used] == position else values[used] for used in task.inputs
            ]
            values[position] = run(work.prepared, task, work.location, inputs, work.check_cancelled, devices)
        for report in values.values():
            work.take_over(report)
            further.extend(report.further)
    return work.report(further.tasks)


def warm_up() -> None:
    states.new_state(Cpu(), order.census(F32), (2,))
    if native_reading.is_available():
        native_reading.warm_up()
    for library in "h5py", "numcodecs":
        import_module(library)
