"""A stage's bundles, and how far each has got."""

import uuid
from collections import Counter
from collections.abc import Sequence

from treefold_engine.planning import Outline, Task, bundled


class StageRun:
    def __init__(self, tasks: Sequence[Task], outline: Outline, workers: int, threads: int) -> None:
        # Dask keeps the old task of a key that it has seen, and never forgets what comes before the hex.
        self.name = f"bundle-{uuid.uuid4().hex}"
        self.bundles = bundled(tasks, outline, workers, threads)
        holder = {position: number for number, each in enumerate(self.bundles) for position in each.tasks}
        self.needs = [sorted({holder[position] for position in each.inputs}) for each in self.bundles]
        self.users = Counter(number for needed in self.needs for number in needed)
        """How many bundles that are still to be sent need each."""
        self.sent = 0
        self.backlog = 0
        """Tasks that have been sent and are not done."""
        self.readers = 0
        """Bundles with leaves that have been sent and have not finished."""
        self._done: Counter[int] = Counter()

    def note_sent(self, numbers: range) -> list[int]:
        """Gives the bundles that these need."""
        self.sent = numbers.stop
        self.backlog += sum(len(self.bundles[number].tasks) for number in numbers)
        self.readers += sum(self.bundles[number].reads for number in numbers)
        needed = [each for number in numbers for each in self.needs[number]]
        self.users.subtract(needed)
        return needed

    def note_finished(self, number: int) -> None:
        self.readers -= self.bundles[number].reads

    def advance(self, number: int, done: int) -> int:
        """How many of a bundle's `done` tasks are news. One that runs again counts from nothing again."""
        more = max(0, done - self._done[number])
        self._done[number] += more
        self.backlog -= more
        return more
