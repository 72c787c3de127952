"""The loop nest as LLVM IR: for a CPU, for a GPU, and for a GPU's threads run one by one on a CPU."""

from collections.abc import Sequence

from treefold_engine.dtypes import I64, DType
from treefold_engine.expr.nodes import Expr, var, variables
from treefold_engine.reducers.reducer import State
from treefold_workers.compiler.instructions import Function, Lanes, type_of
from treefold_workers.compiler.loop import Loop, Variant, is_index, word_names
from treefold_workers.compiler.lowering import Parts, lower, pack, parts_of, stored_as, unpack


def _flat(values: Sequence[Parts]) -> list[Expr]:
    return [part for value in values for part in value]


class _Nest:
    def __init__(self, loop: Loop, variant: Variant, align: bool) -> None:
        self.f = Function()
        self.loop, self.variant, self._aligned = loop, variant, align
        self._state = _flat([parts_of(field) for field in loop.state])
        self._step, self._start = _flat(lower(loop.step)), _flat(lower(loop.start or ()))
        self._emit = _flat(
            [pack(parts, e.dtype) for parts, e in zip(lower(loop.emit), loop.emit, strict=True)]
        )
        self._state_view, self._emit_view = len(loop.inputs), len(loop.views) - 1

    def table_row(self, table: str, row: str, columns: int) -> list[str]:
        base = self.f.let(f"inttoptr i64 %{table} to ptr")
        cells = (f"getelementptr [{columns} x i64], ptr {base}, i64 {row}, i64 {k}" for k in range(columns))
        return [self.f.let(f"load i64, ptr {self.f.let(cell)}") for cell in cells]

    def start_row(self, start: str) -> list[str]:
        return self.table_row("start_table", start, 1 + len(self.loop.views))

    def _lane_stride(self, view: int) -> str | int:
        fixed = self.variant.lane_strides[view]
        return f"%lane_stride{view}" if fixed is None else fixed

    def _places(self, view: int, offset: str) -> list[tuple[str, DType, str | int]]:
        """The address, stored dtype and lane stride of each part of each field of a view."""
        places = []
        for number, field in enumerate(self.loop.views[view]):
            dtypes, stride = stored_as(field.dtype), self._lane_stride(view)
            base = self.f.let(f"inttoptr i64 %address{view}_{number} to ptr")
            stride = (
                stride * len(dtypes) if isinstance(stride, int) else self.f.plus("0", stride, len(dtypes))
            )
            for k, dtype in enumerate(dtypes):
                element = f"[{len(dtypes)} x {type_of(dtype)}]"
                places.append(
                    (self.f.let(f"getelementptr {element}, ptr {base}, i64 {offset}, i64 {k}"), dtype, stride)
                )
        return places

    def _bind(self, lanes: Lanes, fields: State, stored: list[str], known: dict[Expr, str]) -> None:
        values = iter(stored)
        for field in fields:
            raw = tuple(var(f"stored{k}", dtype) for k, dtype in enumerate(stored_as(field.dtype)))
            held = lanes.compute(unpack(raw, field.dtype), {part: next(values) for part in raw})
            known.update(zip(parts_of(field), held, strict=True))

    def _load(self, lanes: Lanes, view: int, offset: str, known: dict[Expr, str]) -> None:
        fields = self.loop.views[view]
        if is_index(fields):
            stored = [
                lanes.ramp(self.f.let(f"add i64 %address{view}_0, {offset}"), self._lane_stride(view), I64)
            ]
        else:
            stored = []
            for address, dtype, stride in self._places(view, offset):
                self._prefetch(lanes, view, address, dtype, stride)
                value = lanes.load(address, dtype, stride, dtype.itemsize if self._aligned else 1)
                stored.append(lanes.swap_bytes(value, dtype) if self.variant.swapped[view] else value)
        self._bind(lanes, fields, stored, known)

    def _store(self, lanes: Lanes, view: int, offset: str, values: list[str]) -> None:
        for value, (address, dtype, stride) in zip(values, self._places(view, offset), strict=True):
            if view == self._emit_view and self.loop.emit:
                self._prefetch(lanes, view, address, dtype, stride)
            lanes.store(value, address, dtype, stride)

    def _prefetch(self, lanes: Lanes, view: int, address: str, dtype: DType, stride: str | int) -> None:
        if lanes.width > 1 and isinstance(stride, int):
            lanes.prefetch(address, dtype, stride, self.f.plus("0", f"%ahead{view}", dtype.itemsize))

    def _store_state(self, lanes: Lanes, offset: str, values: list[str]) -> None:
        stored = _flat([pack(parts_of(field), field.dtype) for field in self.loop.state])
        self._store(
            lanes,
            self._state_view,
            offset,
            lanes.compute(stored, dict(zip(self._state, values, strict=True))),
        )

    def _scalars(self, lanes: Lanes) -> dict[Expr, str]:
        known: dict[Expr, str] = {}
        for number, scalar in enumerate(self.loop.scalars):
            (dtype,), value = stored_as(scalar.dtype), f"%scalar{number}"
            if dtype.itemsize < 8:
                value = self.f.let(f"trunc i64 {value} to i{8 * dtype.itemsize}")
            value = self.f.let(f"bitcast i{8 * dtype.itemsize} {value} to {type_of(dtype)}")
            self._bind(lanes, (scalar,), [lanes.broadcast(value, dtype)], known)
        return known

    def _read_row(self, lanes: Lanes, offsets: list[str], only: set[str] | None = None) -> dict[Expr, str]:
        known = self._scalars(lanes)
        for view, fields in enumerate(self.loop.inputs):
            if only is None or any(field.value in only for field in fields):
                self._load(lanes, view, offsets[view], known)
        return known

    def _row_into_slot(self, lanes: Lanes, offsets: list[str], slot: Expr) -> None:
        """Every lane of a vector has the same slot, so the first lane's inputs give it."""
        first = Lanes(self.f, 1)
        (number,) = first.compute(lower([slot])[0], self._read_row(first, offsets, variables([slot])))
        with self.f.when(self.f.let(f"icmp ult i64 {number}, %slots")):
            known, offset = (
                self._read_row(lanes, offsets),
                self.f.plus(offsets[self._state_view], number, "%slot_stride"),
            )
            self._load(lanes, self._state_view, offset, known)
            self._store_state(lanes, offset, lanes.compute(self._step, known))

    def walk_lanes(self, width: int, start_row: list[str], lane: str) -> None:
        """All the work of `width` neighbouring lanes."""
        f, loop, lanes = self.f, self.loop, Lanes(self.f, width)
        rows, *starts = start_row
        firsts = [f.plus(start, lane, self._lane_stride(view)) for view, start in enumerate(starts)]
        carried = [(part, lanes.type(part.dtype)) for part in self._state if loop.slot is None]
        registers = [f.variable(type_) for _, type_ in carried]

        def keep(values: list[str]) -> None:
            for (_, type_), register, value in zip(carried, registers, values, strict=True):
                f.do(f"store {type_} {value}, ptr {register}")

        def kept() -> dict[Expr, str]:
            return {
                part: f.let(f"load {t}, ptr {at}") for (part, t), at in zip(carried, registers, strict=True)
            }

        if loop.start is not None:
            keep(lanes.compute(self._start, {}))
        elif carried:
            loaded: dict[Expr, str] = {}
            self._load(lanes, self._state_view, firsts[self._state_view], loaded)
            keep([loaded[part] for part in self._state])

        with f.count("0", "%panels") as panel:
            shifts = self.table_row("panel_table", panel, len(firsts))
            origins = [
                f.let(f"add i64 {first}, {shift}") for first, shift in zip(firsts, shifts, strict=True)
            ]
            with f.count("0", rows) as row:
                offsets = [f.plus(origin, row, f"%row_stride{view}") for view, origin in enumerate(origins)]
                if loop.slot is not None:
                    self._row_into_slot(lanes, offsets, loop.slot)
                else:
                    known = self._read_row(lanes, offsets) | kept()
                    if loop.emit and loop.start is None:
                        self._store(lanes, self._emit_view, offsets[-1], lanes.compute(self._emit, known))
                    keep(lanes.compute(self._step, known))

        if loop.start is not None:
            self._store(
                lanes, self._emit_view, firsts[-1], lanes.compute(self._emit, self._scalars(lanes) | kept())
            )
        elif carried:
            self._store_state(lanes, firsts[self._state_view], list(kept().values()))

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
