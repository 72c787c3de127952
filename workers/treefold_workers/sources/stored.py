"""One array in one place, as a source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

from treefold_engine.arrays.source import Block, TakesSteps
from treefold_engine.chunking import AxisChunks, Box
from treefold_engine.dtypes import Array, DType, native
from treefold_engine.errors import invalid
from treefold_engine.inputs import ArrayInfo, Decoding
from treefold_workers.formats.layouts.chunked import Chunked
from treefold_workers.formats.layouts.layout import Layout
from treefold_workers.formats.layouts.places import InFiles, in_files
from treefold_workers.sources.suspects import Suspect
from treefold_workers.storage import RealPaths


@dataclass(frozen=True, eq=False)
class ArraySource(TakesSteps):
    layout: Layout
    decoding: Decoding
    seen_as: DType | None = None
    """What the stored bits mean, if not what the layout says: integers of the other sign, or bfloat16."""
    declares_missing: bool = False
    skipna: bool = False
    suspects: tuple[Suspect, ...] = ()

    @cached_property
    def info(self) -> ArrayInfo:
        layout = self.layout
        chunks = tuple(map(AxisChunks.regular, layout.shape, layout.chunk_shape))
        return ArrayInfo(
            layout.shape,
            self.decoding.dtype,
            chunks,
            layout.dtype.itemsize,
            layout.chunk_bytes,
            self.declares_missing,
            self.skipna,
            cursor_bytes=layout.cursor_bytes if isinstance(layout, Chunked) else None,
        )

    def blocks(self, boxes: Iterable[Box]) -> Generator[Block, None, None]:
        with closing(self.layout.read(map(self._checked, boxes))) as stored:
            for values, absent in stored:
                seen = self._seen(values)
                for suspect in self.suspects:
                    if suspect.is_in(seen):
                        raise invalid(suspect.refusal)
                yield Block(seen, self.decoding, absent)

    def in_files(self, boxes: Iterable[Box], paths: RealPaths) -> Iterator[InFiles]:
        """Suspects are looked for in Python, so a source that has some is not read natively."""
        dtype = self.layout.dtype
        if self.suspects or not (self.seen_as is None or dtype.isnative or self.seen_as.kind in "iu"):
            return
        if self.seen_as is not None:
            dtype = self.seen_as if dtype.isnative else self.seen_as.newbyteorder()
        for block in in_files(self.layout, map(self._checked, boxes), paths):
            yield block._replace(dtype=dtype, decoding=self.decoding)

    def _checked(self, box: Box) -> Box:
        for axis, length in zip(box, self.layout.shape, strict=True):
            if not axis or axis.step < 1 or axis.start < 0 or axis[-1] >= length:
                raise IndexError(f"{box} is empty or outside an array of shape {self.layout.shape}")
        return box

    def _seen(self, values: Array) -> Array:
        if self.seen_as is None:
            return values
        if values.dtype.isnative:
            return values.view(self.seen_as)
        if self.seen_as.kind in "iu":
            return values.view(self.seen_as.newbyteorder())
        return values.astype(native(values.dtype)).view(self.seen_as)
