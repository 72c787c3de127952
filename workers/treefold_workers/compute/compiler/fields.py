"""Moving a loop's fields between memory and registers, for one vector of lanes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from treefold_engine.dtypes import I64, DType
from treefold_engine.expr.nodes import Expr, var
from treefold_workers.compute.compiler.instructions import Lanes, type_of
from treefold_workers.compute.compiler.loop import Loop, Variant, is_index
from treefold_workers.compute.compiler.lowering import held_as, lower, pack, parts_of, stored_as, unpack


@dataclass(frozen=True)
class Fields:
    """Values are IR names, one per lowered part. `numbers` picks some of a view's fields."""

    lanes: Lanes
    loop: Loop
    variant: Variant
    aligned: bool
    """A GPU needs to be told that elements are aligned, and a CPU must cope when they are not."""

    def lane_stride(self, view: int) -> str | int:
        fixed = self.variant.lane_strides[view]
        return f"%lane_stride{view}" if fixed is None else fixed

    def values(self, exprs: Iterable[Expr], known: dict[Expr, str]) -> list[str]:
        return self.lanes.compute((part for parts in lower(exprs) for part in parts), known)

    def unless_all(self, condition: Expr, known: dict[Expr, str]) -> AbstractContextManager[None]:
        return self.lanes.unless_all(self.values([condition], known)[0])

    def scalars(self) -> dict[Expr, str]:
        f, known = self.lanes.f, dict[Expr, str]()
        for number, scalar in enumerate(self.loop.scalars):
            (dtype,), value = stored_as(scalar.dtype), f"%scalar{number}"
            if dtype.itemsize < 8:
                value = f.let(f"trunc i64 {value} to i{8 * dtype.itemsize}")
            value = f.let(f"bitcast i{8 * dtype.itemsize} {value} to {type_of(dtype)}")
            known |= self._unpacked(scalar, [self.lanes.broadcast(value, dtype)])
        return known

    def inputs(self, offsets: Sequence[str], only: set[str] | None = None) -> dict[Expr, str]:
        """The scalars and one row of the inputs, or of those that have `only` these variables."""
        known = self.scalars()
        for view, fields in enumerate(self.loop.inputs):
            if only is None or any(field.value in only for field in fields):
                known |= self.load(view, offsets[view])
        return known

    def load(self, view: int, offset: str, numbers: Sequence[int] | None = None) -> dict[Expr, str]:
        lanes, fields = self.lanes, self.loop.views[view]
        if is_index(fields):
            first = lanes.f.let(f"add i64 %address{view}_0, {offset}")
            return self._unpacked(fields[0], [lanes.ramp(first, self.lane_stride(view), I64)])
        known: dict[Expr, str] = {}
        for number in range(len(fields)) if numbers is None else numbers:
            stored = []
            for address, dtype, stride in self._places(view, number, offset, prefetch=True):
                value = lanes.load(address, dtype, stride, dtype.itemsize if self.aligned else 1)
                stored.append(lanes.swap_bytes(value, dtype) if self.variant.swapped[view] else value)
            known |= self._unpacked(fields[number], stored)
        return known

    def store(
        self, view: int, offset: str, values: Iterable[str], numbers: Sequence[int] | None = None
    ) -> None:
        fields, remaining = self.loop.views[view], iter(values)
        for number in range(len(fields)) if numbers is None else numbers:
            dtype = fields[number].dtype
            held = {var(f"held{k}", part): next(remaining) for k, part in enumerate(held_as(dtype))}
            stored = self.lanes.compute(pack(tuple(held), dtype), held)
            places = self._places(view, number, offset, prefetch=fields is self.loop.emit)
            for value, place in zip(stored, places, strict=True):
                self.lanes.store(value, *place)

    def _unpacked(self, field: Expr, stored: Sequence[str]) -> dict[Expr, str]:
        raw = tuple(var(f"stored{k}", dtype) for k, dtype in enumerate(stored_as(field.dtype)))
        held = self.lanes.compute(unpack(raw, field.dtype), dict(zip(raw, stored, strict=True)))
        return dict(zip(parts_of(field), held, strict=True))

    def _places(
        self, view: int, number: int, offset: str, prefetch: bool
    ) -> Iterator[tuple[str, DType, str | int]]:
        """The address, stored dtype and lane stride of each part of a field."""
        f = self.lanes.f
        dtypes = stored_as(self.loop.views[view][number].dtype)
        stride = self.lane_stride(view)
        base = f.let(f"inttoptr i64 %address{view}_{number} to ptr")
        stride = stride * len(dtypes) if isinstance(stride, int) else f.plus("0", stride, len(dtypes))
        for k, dtype in enumerate(dtypes):
            address = f.let(
                f"getelementptr [{len(dtypes)} x {type_of(dtype)}], ptr {base}, i64 {offset}, i64 {k}"
            )
            if (
                prefetch
                and self.loop.prefetches
                and k == 0
                and self.lanes.width > 1
                and isinstance(stride, int)
            ):
                self.lanes.prefetch(
                    address, dtype, stride, f.plus("0", f"%ahead{view}", len(dtypes) * dtype.itemsize)
                )
            yield address, dtype, stride
