"""From a step's kind to the function that runs it."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from treefold_engine.dtypes import F32
from treefold_engine.planning import Step
from treefold_engine.planning.steps import Kind
from treefold_engine.settings import DeviceName
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels import order, states
from treefold_workers.tasks import folding, ranking, windowing
from treefold_workers.tasks.prepared import Prepared
from treefold_workers.tasks.task import Partial, Task

STEPS: dict[Kind, Callable[..., Any]] = {
    "describe": lambda task: task.write({}),
    "reduce": folding.reduce_tile,
    "fold": folding.fold_leaf,
    "merge": folding.merge,
    "finish": folding.finish,
    "settle": folding.settle,
    "patch": folding.patch,
    "window": windowing.window,
    "sort": ranking.sort,
    "count": ranking.count,
    "add": ranking.add,
    "narrow": ranking.narrow,
    "pick": ranking.pick,
}


def open_device(name: DeviceName) -> Device:
    if name == "cpu":
        return Cpu()
    from treefold_workers.compute.devices.cuda import Cuda

    return Cuda()


def run(
    prepared: Prepared,
    step: Step,
    location: str,
    inputs: Sequence[Partial],
    checkpoint: Callable[[], None],
    devices: Callable[[DeviceName], Device] = open_device,
) -> Any:
    task = Task(prepared.bound, prepared.plan, step, location, devices(step.device), checkpoint)
    for each in inputs:
        task.note_absent(each.absent)
    with np.errstate(all="ignore"):
        return STEPS[step.kind](task, *(each.value for each in inputs))


def warm_up() -> None:
    import_module("numcodecs")
    states.new_state(Cpu(), order.census(F32), (2,))
