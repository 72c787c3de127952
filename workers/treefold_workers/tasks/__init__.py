"""The two things that a worker is asked to do: prepare a job, and run one of its tasks."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from treefold_engine.planning import Task
from treefold_workers.tasks.prepared import Prepared, prepare

__all__ = ["Prepared", "prepare", "run_task", "warm_up"]


def run_task(
    prepared: Prepared, task: Task, location: str, inputs: Sequence[Any], check_cancelled: Callable[[], None]
) -> Any:
    """Run a task, given the values of its inputs. `check_cancelled` runs between blocks, and may raise."""
    # The service imports this module to name the function, and must not load LLVM by doing so.
    from treefold_workers.tasks.dispatch import run

    return run(prepared, task, location, inputs, check_cancelled)


def warm_up() -> None:
    """Load the compiler before the first job needs it."""
    import_module("treefold_workers.tasks.dispatch").warm_up()
