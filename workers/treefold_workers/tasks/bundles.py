"""Running a bundle's tasks on a worker's threads, each as soon as its inputs are there."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from treefold_engine.planning import Bundle, Plan, Task
from treefold_workers.tasks.thread_pool import ThreadPool


class AbandonedError(Exception):
    """Another task of the bundle has failed."""


class BundleRun:
    """Where the order of merging changes no bit, a leaf goes on from a state that waits under the same root.
    There are then as many states to fill and merge as threads, and not as leaves. A root's value is always
    that of its whole subtree."""

    def __init__(
        self,
        plan: Plan,
        bundle: Bundle,
        inputs: Mapping[int, Any],
        run: Callable[[Task, Sequence[Any], Callable[[], None]], Any],
        check_cancelled: Callable[[], None],
    ) -> None:
        """`run` takes a task, its inputs' values, and what to call between blocks."""
        self.done = 0
        self._plan, self._tasks, self._run, self._outer_checkpoint = plan, bundle.tasks, run, check_cancelled
        self._given = {position: inputs[position] for position in bundle.inputs}
        self._values: dict[int, Any] = {}
        self._user = {used: at for at, task in self._tasks.items() for used in task.inputs}
        self._lacking = {at: sum(used in self._tasks for used in t.inputs) for at, t in self._tasks.items()}
        self._root: dict[int, int] = {}
        for position in reversed(list(self._tasks)):
            self._root[position] = self._root[self._user[position]] if position in self._user else position
        self._spare: dict[int, set[int]] = defaultdict(set)
        """By root, the tasks whose states wait."""
        self._running = 0
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def start(self, pool: ThreadPool, priorities: Sequence[float]) -> None:
        """There is a priority for each task."""
        self._pool, self._priority = pool, dict(zip(self._tasks, priorities, strict=True))
        for position in [position for position, lacking in self._lacking.items() if not lacking]:
            self._submit(position)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended. After a failure, that is once none of its tasks is running."""
        with self._changed:
            if self._changed.wait_for(self._has_ended, seconds):
                return True
        try:
            self._outer_checkpoint()  # Its tasks may all be waiting behind those of other jobs.
        except Exception as error:
            self._error = self._error or error
        return False

    def result(self) -> dict[int, Any]:
        """The values of its roots."""
        if self._error is not None:
            self._values.clear()
            raise self._error
        return self._values

    def _has_ended(self) -> bool:
        return self.done == len(self._tasks) or (self._error is not None and not self._running)

    def _check_cancelled(self) -> None:
        if self._error is not None:
            raise AbandonedError
        self._outer_checkpoint()

    def _submit(self, position: int) -> None:
        self._pool.submit(self._priority[position], partial(self._work, position))

    def _work(self, position: int) -> None:
        with self._changed:
            if self._error is not None:
                return
            self._running += 1
            inputs = self._take_inputs(position)
        try:
            self._check_cancelled()
            task = self._tasks[position]
            was_handed_on = task.inputs and not inputs
            value = None if was_handed_on else self._run(task, inputs, self._check_cancelled)
            with self._changed:
                self._keep(position, value)
        except BaseException as error:
            self._error = self._error or error
        with self._changed:
            self._running -= 1
            if self._has_ended():
                self._changed.notify_all()

    def _take_inputs(self, position: int) -> list[Any]:
        task, spare = self._tasks[position], self._spare[self._root[position]]
        if task.kind == "fold" and spare and self._plan.passes[task.part].is_order_free:
            return [self._values.pop(spare.pop())]
        spare.difference_update(task.inputs)
        values = (self._given.get(used) or self._values.pop(used, None) for used in task.inputs)
        return [value for value in values if value is not None]

    def _keep(self, position: int, value: Any) -> None:
        self.done += 1
        if value is not None:
            self._values[position] = value
        if position not in self._user:
            return
        if value is not None:
            self._spare[self._root[position]].add(position)
        user = self._user[position]
        self._lacking[user] -= 1
        if not self._lacking[user]:
            self._submit(user)
