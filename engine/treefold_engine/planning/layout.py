"""From a tile's cells to the axes of the outputs that users see."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from treefold_engine.chunking import Box, ceil_div
from treefold_engine.dtypes import Array, DType
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.outputs import Collapsed, Groups, Kept, Origin, Output, Quantiles
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.tiles import Shape
from treefold_engine.settings import MIB, Limits

RESULT_CHUNK_BYTES = 16 * MIB


@dataclass(frozen=True)
class Layout:
    cells: Shape
    order: tuple[int, ...]
    """The axes of the cells that outputs have, in their order. The others have length 1."""
    dims: tuple[str, ...]
    origins: tuple[Origin, ...]

    @classmethod
    def of_reduction(cls, reading: Reading, keepdims: bool) -> Layout:
        grouping = reading.inputs.grouping
        axes: list[tuple[int, str, Origin]] = []
        for axis, name in enumerate(reading.inputs.dimensions.remaining):
            if grouping and axis in grouping.axes:
                axes += [(0, grouping.name, Groups())] if axis == grouping.axes[0] else []
            elif axis not in reading.axes or keepdims:
                axes.append((axis + 1, name, Collapsed(axis) if axis in reading.axes else Kept(axis)))
        order, dims, origins = zip(*axes, strict=True) if axes else ((), (), ())
        if grouping and dims.count(grouping.name) > 1:
            raise invalid(f"The groups and a kept dimension are both named {grouping.name!r}.", "groupby")
        return cls(reading.cells, order, dims, origins)

    def output(self, name: str, op: str, dtype: DType, unit_power: int | None, tile: Shape) -> Output:
        shape = tuple(self.cells[axis] for axis in self.order)
        chunks = _stored_chunks(shape, [tile[axis] for axis in self.order], dtype.itemsize)
        return Output(name, op, dtype, shape, self.dims, self.origins, chunks, unit_power)

    def place(self, tile: Box, values: Array) -> tuple[Box, Array]:
        """A tile's box and values in an output. Axes that come before the cells' stay whole and first."""
        extra = values.ndim - len(tile)
        box = (*map(range, values.shape[:extra]), *(tile[axis] for axis in self.order))
        dropped = (axis for axis in range(len(tile)) if axis not in self.order)
        moved = values.transpose(*range(extra), *(axis + extra for axis in (*self.order, *dropped)))
        return box, moved.reshape(tuple(map(len, box)))


def with_quantile_axis(output: Output, q: tuple[float, ...], dim: str) -> Output:
    return Output(
        output.name,
        output.op,
        output.dtype,
        (len(q), *output.shape),
        (dim, *output.dims),
        (Quantiles(q), *output.origins),
        (
            max(1, min(len(q), RESULT_CHUNK_BYTES // (math.prod(output.chunks) * output.dtype.itemsize))),
            *output.chunks,
        ),
        output.unit_power,
    )


def _stored_chunks(shape: Shape, tile: list[int], itemsize: int) -> Shape:
    """Chunks of a handy size that never straddle two tiles."""
    chunks = list(tile)
    for axis, size in enumerate(tile):
        parts = ceil_div(math.prod(chunks) * itemsize, RESULT_CHUNK_BYTES)
        if size < shape[axis]:
            parts = next(
                (k for k in range(parts, min(size, 64 * parts)) if size % k == 0),
                size if size <= 64 * parts else 1,
            )
        chunks[axis] = ceil_div(size, max(1, parts))
    return tuple(chunks)


def check_outputs(outputs: Sequence[Output], limits: Limits) -> None:
    names = [output.name for output in outputs]
    dims = {dim for output in outputs for dim in output.dims}
    folded = [name.casefold() for name in names]  # Each is a folder, and some disks ignore case.
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise invalid(f"Two outputs are named {brief(name)}. Rename one with 'as'.", "op")
        if name in dims:
            raise invalid(
                f"An output and a dimension are both named {brief(name)}. Rename it with 'as'.", "op"
            )
        is_reserved = (
            name.startswith((".", "__")) or name == "zarr.json" or len(name.encode(errors="replace")) > 200
        )
        if is_reserved or not name.isprintable() or set(name) & set("/\\"):
            raise invalid(
                f"An output cannot be named {brief(name)}: names are printable, up to 200 bytes, "
                "have no slashes, and do not start with '.' or '__'.",
                "op",
            )
    # An empty axis counts as 1, since the others still have coordinates.
    size = sum(math.prod(filter(None, output.shape)) * output.dtype.itemsize for output in outputs)
    if size > limits.max_result_bytes:
        raise too_large(
            f"The result would take {size:,} bytes; the limit is {limits.max_result_bytes:,}. "
            "Select less, or raise the setting max_result_bytes."
        )
