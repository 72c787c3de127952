"""One band of an image."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

from treefold_engine.chunking import Box
from treefold_engine.dtypes import DType
from treefold_workers.formats.layouts.layout import FileOrigin, Layout, RawBlock, origin_of


@dataclass(frozen=True)
class Band:
    image: Layout
    """Planes, rows, columns and samples."""
    number: int

    @property
    def origin(self) -> FileOrigin | None:
        origin = origin_of(self.image)
        return origin and FileOrigin(origin.files, (origin.place, self.number))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape[1:3]

    @property
    def dtype(self) -> DType:
        return self.image.dtype

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.image.chunk_shape[1:3]

    @property
    def chunk_bytes(self) -> int:
        return self.image.chunk_bytes

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        plane, sample = divmod(self.number, self.image.shape[-1])
        whole = ((range(plane, plane + 1), *box, range(sample, sample + 1)) for box in boxes)
        with closing(self.image.read(whole)) as stored:
            for values, absent in stored:
                yield values[0, :, :, 0], absent
