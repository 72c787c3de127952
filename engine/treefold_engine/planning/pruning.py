"""What is left of a stage once some of its work is known to be done."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from treefold_engine.planning.tasks import MERGES, Task


def pruned(tasks: Sequence[Task], done: Container[int], leaves: Mapping[int, Task | None]) -> dict[int, Task]:
    """The tasks that are still needed, by their positions. Their inputs count among those that are left.

    `done` has tasks that report. `leaves` has a task to stand in for a leaf, or None where another's stand-in
    holds this leaf too. A merge of one state is left out, so the tree above keeps its shape.
    """
    stand_in: dict[int, int] = {}
    kept: dict[int, Task] = {}
    for position, original in enumerate(tasks):
        task = leaves.get(position, original)
        if task is None:
            continue
        inputs = tuple(stand_in[used] for used in task.inputs if used in stand_in)
        if task.kind not in MERGES or len(inputs) > 1:
            stand_in[position], kept[position] = position, replace(task, inputs=inputs)
        elif inputs:
            stand_in[position] = inputs[0]
    needed = {position for position, task in kept.items() if task.reports and position not in done}
    for position in reversed(kept):
        needed.update(kept[position].inputs if position in needed else ())
    numbers = {position: number for number, position in enumerate(sorted(needed))}
    return {at: replace(kept[at], inputs=tuple(map(numbers.__getitem__, kept[at].inputs))) for at in numbers}
