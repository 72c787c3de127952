"""The loop nest as LLVM IR: for a CPU, for a GPU, and for a GPU's threads run one by one on a CPU."""

from collections.abc import Sequence

from treefold_workers.compute.compiler.fields import Fields
from treefold_workers.compute.compiler.function import Function
from treefold_workers.compute.compiler.instructions import Lanes
from treefold_workers.compute.compiler.loop import Loop, Variant, word_names
from treefold_workers.compute.compiler.rows import Rows, resting_fields


class _Nest:
    def __init__(self, loop: Loop, variant: Variant, align: bool) -> None:
        self.f = Function()
        self.loop, self._variant, self._aligned = loop, variant, align
        self._resting = resting_fields(loop)

    def table_row(self, table: str, row: str, columns: int) -> list[str]:
        base = self.f.let(f"inttoptr i64 %{table} to ptr")
        cells = (f"getelementptr [{columns} x i64], ptr {base}, i64 {row}, i64 {k}" for k in range(columns))
        return [self.f.let(f"load i64, ptr {self.f.let(cell)}") for cell in cells]

    def start_row(self, start: str) -> list[str]:
        return self.table_row("start_table", start, 1 + len(self.loop.views))

    def walk_lanes(self, width: int, start_row: list[str], lane: str) -> None:
        """All the work of `width` neighbouring lanes."""
        f, loop = self.f, self.loop
        fields = Fields(Lanes(f, width), loop, self._variant, self._aligned)
        count, *starts = start_row
        firsts = [f.plus(start, lane, fields.lane_stride(view)) for view, start in enumerate(starts)]
        state_at = firsts[min(len(loop.inputs), len(firsts) - 1)]
        rows = Rows(fields, self._resting)
        if loop.start is not None:
            rows.state.set(fields.values(loop.start, {}))
        elif loop.slot is None:
            rows.load(state_at)

        with f.count("0", "%panels") as panel:
            shifts = self.table_row("panel_table", panel, len(firsts))
            origins = [f.let(f"add i64 {a}, {b}") for a, b in zip(firsts, shifts, strict=True)]
            if loop.slot is None:
                rows.take(origins, count, state_at)
            else:
                rows.take_by_slot(origins, count, loop.slot)

        if loop.start is not None:
            emitted = fields.values(loop.emit, fields.scalars() | rows.state.get())
            fields.store(len(firsts) - 1, firsts[-1], emitted)
        elif loop.slot is None:
            rows.store(state_at)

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
    with nest.f.count("0", "%threads") as thread:
        nest.walk_thread(nest.table_row("order", thread, 1)[0])
    return nest.definition(f"void @{name}(ptr %words) nounwind")
