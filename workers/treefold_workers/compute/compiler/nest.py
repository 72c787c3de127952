"""The loop nest as LLVM IR: for a CPU, for a GPU, and for a GPU's threads run one by one on a CPU."""

from collections.abc import Sequence

from treefold_engine.expr.functions import where
from treefold_engine.expr.nodes import Expr, variables
from treefold_workers.compute.compiler.fields import Fields
from treefold_workers.compute.compiler.function import Function
from treefold_workers.compute.compiler.instructions import Lanes, Registers
from treefold_workers.compute.compiler.loop import Loop, Variant, word_names
from treefold_workers.compute.compiler.lowering import parts_of


def _resting_fields(loop: Loop) -> dict[Expr, list[int]]:
    """The state's fields that only a rare branch reads or changes, by its condition.

    They stay in memory. For an exact float32 mean that is over half of the state's traffic saved.
    """
    steps = dict(enumerate(loop.step))
    resting = {k for k, step in steps.items() if step.op == "usually" and step.args[1] is loop.state[k]}
    while resting and loop.start is None:
        read = variables([*loop.emit, *(step.args[0] if k in resting else step for k, step in steps.items())])
        if not (needed := {k for k in resting if loop.state[k].value in read}):
            conditions = dict.fromkeys(steps[k].args[0] for k in sorted(resting))
            return {each: [k for k in sorted(resting) if steps[k].args[0] is each] for each in conditions}
        resting -= needed
    return {}


class _Nest:
    def __init__(self, loop: Loop, variant: Variant, align: bool) -> None:
        self.f = Function()
        self.loop, self._variant, self._aligned = loop, variant, align
        self._state_view = len(loop.inputs)
        self._resting = _resting_fields(loop)
        self._moving = [
            k for k in range(len(loop.state)) if not any(k in ks for ks in self._resting.values())
        ]

    def table_row(self, table: str, row: str, columns: int) -> list[str]:
        base = self.f.let(f"inttoptr i64 %{table} to ptr")
        cells = (f"getelementptr [{columns} x i64], ptr {base}, i64 {row}, i64 {k}" for k in range(columns))
        return [self.f.let(f"load i64, ptr {self.f.let(cell)}") for cell in cells]

    def start_row(self, start: str) -> list[str]:
        return self.table_row("start_table", start, 1 + len(self.loop.views))

    def _fields(self, width: int) -> Fields:
        return Fields(Lanes(self.f, width), self.loop, self._variant, self._aligned)

    def _step(self, fields: Fields, known: dict[Expr, str], state_offset: str) -> list[str]:
        """Step the resting fields where they lie, and give the next values of the others."""
        for condition, numbers in self._resting.items():
            with fields.lanes.unless_all(*fields.values([condition], known)):
                rare = known | fields.load(self._state_view, state_offset, numbers)
                stepped = fields.values((where(*self.loop.step[k].args) for k in numbers), rare)
                fields.store(self._state_view, state_offset, stepped, numbers)
        return fields.values((self.loop.step[k] for k in self._moving), known)

    def _row_into_slot(self, fields: Fields, offsets: list[str], slot: Expr) -> None:
        """Every lane of a vector has the same slot, so the first lane's inputs give it."""
        first = self._fields(1)
        (number,) = first.values([slot], first.inputs(offsets, only=variables([slot])))
        with self.f.when(self.f.let(f"icmp ult i64 {number}, %slots")):
            offset = self.f.plus(offsets[self._state_view], number, "%slot_stride")
            known = fields.inputs(offsets) | fields.load(self._state_view, offset, self._moving)
            if self.loop.emit:
                fields.store(len(offsets) - 1, offsets[-1], fields.values(self.loop.emit, known))
            fields.store(self._state_view, offset, self._step(fields, known, offset), self._moving)

    def walk_lanes(self, width: int, start_row: list[str], lane: str) -> None:
        """All the work of `width` neighbouring lanes."""
        f = self.f
        loop = self.loop
        fields = self._fields(width)
        rows, *starts = start_row
        firsts = [f.plus(start, lane, fields.lane_stride(view)) for view, start in enumerate(starts)]
        state_offset = firsts[min(self._state_view, len(firsts) - 1)]
        last_view = len(firsts) - 1
        carried = self._moving if loop.slot is None else []
        state = Registers(fields.lanes, (part for k in carried for part in parts_of(loop.state[k])))
        if loop.start is None:
            state.set(fields.load(self._state_view, state_offset, carried).values() if carried else ())
        else:
            state.set(fields.values(loop.start, {}))

        with f.count("0", "%panels") as panel:
            shifts = self.table_row("panel_table", panel, len(firsts))
            origins = [f.let(f"add i64 {a}, {b}") for a, b in zip(firsts, shifts, strict=True)]
            with f.count("0", rows) as row:
                offsets = [f.plus(origin, row, f"%row_stride{view}") for view, origin in enumerate(origins)]
                if loop.slot is not None:
                    self._row_into_slot(fields, offsets, loop.slot)
                else:
                    known = fields.inputs(offsets) | state.get()
                    if loop.emit and loop.start is None:
                        fields.store(last_view, offsets[-1], fields.values(loop.emit, known))
                    state.set(self._step(fields, known, state_offset))

        if loop.start is not None:
            fields.store(last_view, firsts[-1], fields.values(loop.emit, fields.scalars() | state.get()))
        elif carried:
            fields.store(self._state_view, state_offset, list(state.get().values()), carried)

    def walk_thread(self, thread: str) -> None:
        """What one GPU thread does: a single lane. Neighbouring threads read neighbouring elements."""
        start = self.f.let(f"udiv i64 {thread}, %lanes")
        with self.f.when(self.f.let(f"icmp ult i64 {start}, %starts")):
            self.walk_lanes(1, self.start_row(start), self.f.let(f"urem i64 {thread}, %lanes"))

    def read_words(self, names: Sequence[str]) -> None:
        for number, name in enumerate(names):
            self.f.do(f"%{name} = load i64, ptr {self.f.let(f'getelementptr i64, ptr %words, i64 {number}')}")

    def definition(self, signature: str) -> list[str]:
        return [*self.f.declarations, f"define {signature} {{\n{self.f.body}\n}}"]


def cpu_function(name: str, loop: Loop, variant: Variant, width: int) -> list[str]:
    """Whole vectors, then the other lanes one by one. Lanes are independent, so bits never show the width."""
    nest = _Nest(loop, variant, align=False)
    f = nest.f
    nest.read_words(word_names(loop))
    whole = f.let(f"and i64 %lanes, {-width if width > 1 else 0}")
    with f.count("0", "%starts") as start:
        row = nest.start_row(start)
        for first, stop, step in [("0", whole, width), (whole, "%lanes", 1)][width == 1 :]:
            with f.when(f.let(f"icmp slt i64 {first}, {stop}")), f.count(first, stop, step) as lane:
                nest.walk_lanes(step, row, lane)
    return nest.definition(f'void @{name}(ptr %words) nounwind "min-legal-vector-width"="512"')


def gpu_function(name: str, loop: Loop, variant: Variant) -> list[str]:
    nest = _Nest(loop, variant, align=True)
    block, size, within = (
        nest.f.let(f"zext i32 {nest.f.call(f'llvm.nvvm.read.ptx.sreg.{register}.x', 'i32')} to i64")
        for register in ("ctaid", "ntid", "tid")
    )
    nest.walk_thread(nest.f.plus(within, block, size))
    return nest.definition(
        f"ptx_kernel void @{name}({', '.join(f'i64 %{word}' for word in word_names(loop))})"
    )


def threads_on_cpu_function(name: str, loop: Loop, variant: Variant) -> list[str]:
    """The GPU's kernel with its threads as a loop. Two more words give their count and order."""
    nest = _Nest(loop, variant, align=True)
    nest.read_words([*word_names(loop), "threads", "order"])
    with nest.f.count("0", "%threads") as turn:
        nest.walk_thread(nest.table_row("order", turn, 1)[0])
    return nest.definition(f"void @{name}(ptr %words) nounwind")
