"""Stepping one vector of states through rows: the inside of the loop nest."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, variables
from treefold_engine.reducers.reducer import BATCH_BITS, Batch, State
from treefold_workers.compute.compiler.fields import Fields
from treefold_workers.compute.compiler.instructions import Lanes, Registers
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.compiler.lowering import parts_of


def resting_fields(loop: Loop) -> frozenset[int]:
    """The state's fields that only rare branches read or change.

    They stay in memory. For an exact float32 mean that is over half of the state's traffic saved.
    """
    batch = loop.batch
    ways = [batch.meanwhile, batch.end, batch.again] if batch else [loop.step]
    steps = [(k, step) for way in ways for k, step in enumerate(way) if step is not loop.state[k]]
    busy = {k for k, step in steps if step.op != "usually" or step.args[1] is not loop.state[k]}
    resting = {k for k, _ in steps} - busy
    while resting and loop.start is None:
        read = variables([*loop.emit, *(step.args[0] if k in resting else step for k, step in steps)])
        if not (needed := {k for k in resting if loop.state[k].value in read}):
            return frozenset(resting)
        resting -= needed
    return frozenset()


class Rows:
    """`at` is where the state lies in its view, and `origins` where the first row lies in each."""

    def __init__(self, fields: Fields, resting: frozenset[int]) -> None:
        self._fields, self._resting = fields, resting
        self._f, self._loop = fields.lanes.f, fields.loop
        self._view = len(self._loop.inputs)
        self._moving = [k for k in range(len(self._loop.state)) if k not in resting]
        self.state = self._registers([self._loop.state[k] for k in self._moving])

    def load(self, at: str) -> None:
        self.state.set(self._fields.load(self._view, at, self._moving).values() if self._moving else ())

    def store(self, at: str) -> None:
        if self._moving:
            self._fields.store(self._view, at, list(self.state.get().values()), self._moving)

    def take(self, origins: Sequence[str], rows: str, at: str) -> None:
        with self._f.runs("0", rows, lambda first: self._run_end(first, rows)) as run:
            self._take_run(origins, run, at)

    def take_by_slot(self, origins: Sequence[str], rows: str, slot: Expr) -> None:
        """Every lane of a vector has the same slot, so the first lane's inputs give it."""
        f, fields = self._f, self._fields
        first_lane = Fields(Lanes(f, 1), self._loop, fields.variant, fields.aligned)

        def slot_at(row: str) -> str:
            known = first_lane.inputs(self._offsets(origins, row), only=variables([slot]))
            return first_lane.values([slot], known)[0]

        def run_end(first: str) -> str:
            if not fields.variant.has_runs:
                return f.let(f"add nsw i64 {first}, 1")
            number, limit = slot_at(first), self._run_end(first, rows)
            return f.first_after(first, limit, lambda row: f.let(f"icmp ne i64 {slot_at(row)}, {number}"))

        with f.runs("0", rows, run_end) as run:
            number = slot_at(run[0])
            with f.when(f.let(f"icmp ult i64 {number}, %slots")):
                at = f.plus(self._offsets(origins, run[0])[self._view], number, "%slot_stride")
                self.load(at)
                self._take_run(origins, run, at)
                self.store(at)

    def _run_end(self, first: str, rows: str) -> str:
        if self._loop.batch is None:
            return rows
        full = self._f.let(f"add nsw i64 {first}, {2**BATCH_BITS}")
        return self._f.call("llvm.smin.i64", "i64", ("i64", full), ("i64", rows))

    def _take_run(self, origins: Sequence[str], run: tuple[str, str], at: str) -> None:
        loop, fields = self._loop, self._fields
        if loop.batch:
            self._take_batch(loop.batch, origins, run, at)
            return
        with self._f.count(*run) as row:
            offsets = self._offsets(origins, row)
            known = fields.inputs(offsets) | self.state.get()
            if loop.emit and loop.start is None:
                fields.store(len(offsets) - 1, offsets[-1], fields.values(loop.emit, known))
            self._step(loop.step, known, at)

    def _take_batch(self, batch: Batch, origins: Sequence[str], run: tuple[str, str], at: str) -> None:
        f, fields = self._f, self._fields
        gathered = self._registers(batch.fields)
        gathered.set(fields.values(batch.start, {}))
        with f.count(*run) as row:
            known = fields.inputs(self._offsets(origins, row)) | self.state.get() | gathered.get()
            gathered.set(fields.values(batch.step, known))
            self._step(batch.meanwhile, known, at)

        ended = fields.inputs(self._offsets(origins, run[0]), only=variables(batch.steady)) | gathered.get()
        self._step(batch.end, ended | self.state.get(), at)
        if batch.holds:
            with fields.unless_all(reduce(and_, batch.holds), ended), f.count(*run) as row:
                known = fields.inputs(self._offsets(origins, row)) | self.state.get() | gathered.get()
                self._step(batch.again, known, at)

    def _step(self, steps: State, known: dict[Expr, str], at: str) -> None:
        """Resting fields are stepped where they lie, in one branch for each condition."""
        fields = self._fields
        changed = [k for k in sorted(self._resting) if steps[k] is not self._loop.state[k]]
        for condition in dict.fromkeys(steps[k].args[0] for k in changed):
            numbers = [k for k in changed if steps[k].args[0] is condition]
            with fields.unless_all(condition, known):
                rare = known | fields.load(self._view, at, numbers)
                stepped = fields.values((where(*steps[k].args) for k in numbers), rare)
                fields.store(self._view, at, stepped, numbers)
        self.state.set(fields.values((steps[k] for k in self._moving), known))

    def _offsets(self, origins: Sequence[str], row: str) -> list[str]:
        return [self._f.plus(origin, row, f"%row_stride{view}") for view, origin in enumerate(origins)]

    def _registers(self, exprs: Sequence[Expr]) -> Registers:
        return Registers(self._fields.lanes, (part for each in exprs for part in parts_of(each)))
