"""Bundles: the tasks that a worker is handed at once, since each handing over costs Dask milliseconds.

They follow the cluster's size, which a plan may not. So they decide where a task runs, not what it gives.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from treefold_engine.planning.tasks import Outline, Task
from treefold_engine.planning.tuning import LEAST_LOAD, LOAD_PER_THREAD


@dataclass(frozen=True)
class Bundle:
    """Whole subtrees, or merges above them. Either all of its roots report, or none does."""

    tasks: Mapping[int, Task]
    """By position in their stage, inputs first."""

    @property
    def inputs(self) -> list[int]:
        """The tasks of other bundles that it needs."""
        return [used for task in self.tasks.values() for used in task.inputs if used not in self.tasks]

    @property
    def roots(self) -> list[int]:
        used = {used for task in self.tasks.values() for used in task.inputs}
        return [position for position in self.tasks if position not in used]

    @property
    def last(self) -> Task:
        return self.tasks[max(self.tasks)]


def bundled(tasks: Sequence[Task], outline: Outline, workers: int, threads: int) -> list[Bundle]:
    """A stage's tasks, for workers with `threads` each. A bundle comes after those that it needs."""
    loads: list[float] = []
    for task in tasks:
        own = 0 if task.inputs else max(LEAST_LOAD, outline.load_of(task))
        loads.append(own + sum(loads[used] for used in task.inputs))
    total = sum(load for load, task in zip(loads, tasks, strict=True) if not task.inputs)
    share = total if workers == 1 else total / (2 * workers)
    most = min(threads * LOAD_PER_THREAD, share) * 1.001
    # Dask counts the tasks that share a GPU, so each of those travels alone.
    is_whole: list[bool] = []
    for task, load in zip(tasks, loads, strict=True):
        is_whole.append(load <= most and task.device == "cpu" and all(is_whole[used] for used in task.inputs))
    return [Bundle({at: tasks[at] for at in each}) for each in _packed(tasks, loads, is_whole, most)]


def _packed(
    tasks: Sequence[Task], loads: list[float], is_whole: list[bool], most: float
) -> Iterator[list[int]]:
    """Subtrees are put together up to the `most` load. The merges that wait for them follow as one bundle."""
    inner = {used for task, whole in zip(tasks, is_whole, strict=True) if whole for used in task.inputs}
    subtrees: list[int] = []
    merges: list[int] = []
    load = 0.0
    for position, task in enumerate(tasks):
        if position in inner:
            continue
        if task.inputs and not is_whole[position]:
            merges.append(position)
        else:
            is_unlike = subtrees and tasks[subtrees[-1]].reports != task.reports
            if load + loads[position] > most or is_unlike or not is_whole[position]:
                yield from filter(None, (subtrees, merges))
                subtrees, merges, load = [], [], 0
            subtrees += _subtree(tasks, position)
            load += loads[position] if is_whole[position] else most
        if task.reports and merges:
            yield from filter(None, (subtrees, merges))
            subtrees, merges, load = [], [], 0
    yield from filter(None, (subtrees, merges))


def _subtree(tasks: Sequence[Task], root: int) -> list[int]:
    return [*(position for used in tasks[root].inputs for position in _subtree(tasks, used)), root]
