"""Bundles: the tasks that a worker is handed at once, since each handing over costs Dask milliseconds.

They follow the cluster's size, which a plan may not. So they decide where a task runs, not what it gives.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from treefold_engine.planning.tasks import Outline, Task
from treefold_engine.planning.tuning import LEAST_LOAD, LOAD_PER_THREAD, LOAD_PER_WORKER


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
    def reads(self) -> bool:
        """Whether it has leaves."""
        return any(task.reads or not task.inputs for task in self.tasks.values())

    @property
    def last(self) -> Task:
        return self.tasks[max(self.tasks)]


def bundled(tasks: Sequence[Task], outline: Outline, workers: int, threads: int) -> list[Bundle]:
    """A stage's tasks, for workers with `threads` each. A bundle comes after those that it needs."""
    users = Counter(used for task in tasks for used in task.inputs)
    # A task that several use, as every leaf does a round's search, is the root of a tree of its own.
    branches = [[used for used in task.inputs if users[used] == 1] for task in tasks]
    loads: list[float] = []
    for task, own in zip(tasks, branches, strict=True):
        loads.append(sum(loads[used] for used in own) if own else max(LEAST_LOAD, outline.load_of(task)))
    total = sum(load for load, own in zip(loads, branches, strict=True) if not own)
    share = total if workers == 1 else total / (2 * workers)
    in_a_crowd = min(threads * workers * LOAD_PER_WORKER, share / 2)
    most = min(max(threads * LOAD_PER_THREAD, in_a_crowd), share) * 1.001
    # Dask counts the tasks that share a GPU, so each of those travels alone.
    is_whole: list[bool] = []
    for task, own, load in zip(tasks, branches, loads, strict=True):
        is_whole.append(load <= most and task.device == "cpu" and all(is_whole[used] for used in own))
    inner = {used for own, whole in zip(branches, is_whole, strict=True) if whole for used in own}

    def subtree(root: int) -> list[int]:
        return [*(position for used in branches[root] for position in subtree(used)), root]

    packer = _Packer(tasks, most)
    for position, task in enumerate(tasks):
        if position in inner:
            continue
        is_merge = bool(branches[position]) and not is_whole[position]
        if is_merge:
            packer.add_merge(position)
        else:
            packer.add_subtree(subtree(position), loads[position] if is_whole[position] else 2 * most)
        if users[position] > 1 or (is_merge and task.reports):
            packer.close()
    packer.close()
    return packer.bundles


class _Packer:
    """Subtrees are put together up to the `most` load. The merges that wait for them follow as one bundle."""

    def __init__(self, tasks: Sequence[Task], most: float) -> None:
        self.bundles: list[Bundle] = []
        self._tasks, self._most = tasks, most
        self._subtrees: list[int] = []
        self._merges: list[int] = []
        self._load = 0.0

    def add_subtree(self, positions: list[int], load: float) -> None:
        reports = {self._tasks[root].reports for root in (*self._subtrees[-1:], positions[-1])}
        if self._load + load > self._most or len(reports) > 1:
            self.close()
        self._subtrees += positions
        self._load += load

    def add_merge(self, position: int) -> None:
        self._merges.append(position)

    def close(self) -> None:
        for positions in filter(None, (self._subtrees, self._merges)):
            self.bundles.append(Bundle({position: self._tasks[position] for position in positions}))
        self._subtrees, self._merges, self._load = [], [], 0.0
