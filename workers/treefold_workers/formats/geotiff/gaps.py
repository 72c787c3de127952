"""Which pixels GDAL takes as missing, and bands that hold a marker in those places."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import tee
from typing import Any

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import F32, Array, DType
from treefold_workers.formats.geotiff.bands import Band
from treefold_workers.formats.layouts.layout import FileOrigin, RawBlock

_NEAR = 1e-5
"""Relative to nodata. GDAL's tolerance is well inside this, and GDAL judges the values that are."""


@dataclass(frozen=True)
class Rules:
    """What GDAL goes by, in a file that has no mask of its own."""

    nodata: float | None = None
    nodata_values: str | None = None
    """One for each band. A pixel is missing if it has them all."""
    colours: tuple[Any, ...] = ()

    def valid(self, values: Array) -> Array:
        """For the first band, of bands, rows and columns."""
        with self._dataset(values.shape, values.dtype) as dataset:
            dataset.write(values)
            mask: Array = dataset.read_masks(1)
            return mask

    @contextmanager
    def _dataset(self, shape: tuple[int, ...], dtype: DType) -> Iterator[Any]:
        import rasterio

        size = dict(zip(("count", "height", "width"), shape, strict=True))
        name = (F32 if dtype.name == "float16" else dtype).name
        place = rasterio.Affine.scale(2)  # rasterio warns of an image that has none.
        with rasterio.open("", "w+", "MEM", **size, dtype=name, nodata=self.nodata, transform=place) as made:
            if self.colours:
                made.colorinterp = self.colours
            if self.nodata_values:
                made.update_tags(NODATA_VALUES=self.nodata_values)
            yield made


@lru_cache(maxsize=64)
def mask_flags(rules: Rules, dtype: DType) -> tuple[frozenset[str], ...]:
    """The rule that GDAL picks for each band, in rasterio's words."""
    with rules._dataset((len(rules.colours), 1, 1), dtype) as dataset:
        return tuple(frozenset(flag.name for flag in flags) for flags in dataset.mask_flag_enums)


@dataclass(frozen=True)
class Marked:
    """A band with `marker` in its gaps. The marker's dtype holds all of the band's values."""

    band: Band
    marker: np.generic
    masks: tuple[Band, ...] = ()
    """One that is zero in the gaps, or all bands of the image for `rules` to judge."""
    rules: Rules | None = None
    """Without `masks`, they judge the band's own values that are near its nodata."""

    @property
    def origin(self) -> FileOrigin | None:
        origins = [band.origin for band in (self.band, *self.masks)]
        known = [origin for origin in origins if origin]
        files = tuple(dict.fromkeys(file for origin in known for file in origin.files))
        place = (tuple(origin.place for origin in known), self.marker, repr(self.rules))
        return FileOrigin(files, place) if all(origins) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.band.shape

    @property
    def dtype(self) -> DType:
        return self.marker.dtype

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.band.chunk_shape

    @property
    def chunk_bytes(self) -> int:
        return sum(band.chunk_bytes for band in (self.band, *self.masks))

    def read(self, boxes: Iterable[Box]) -> Generator[RawBlock, None, None]:
        bands = (self.band, *self.masks)
        with ExitStack() as stack:
            readers = map(Band.read, bands, tee(boxes, len(bands)))
            opened = [stack.enter_context(closing(reader)) for reader in readers]
            for (values, absent), *masks in zip(*opened, strict=True):
                yield self._marked(values, [mask for mask, _ in masks]), absent

    def _marked(self, values: Array, masks: list[Array]) -> Array:
        if self.rules is None:
            return np.where(masks[0], values, self.marker)
        if masks:
            return np.where(self.rules.valid(np.stack(masks, dtype=masks[0].dtype.name)), values, self.marker)
        near = _near(values, self.marker)
        if not near.any():
            return values
        marked, doubtful = values.astype(self.dtype), values[near].astype(self.dtype)
        marked[near] = np.where(self.rules.valid(doubtful[None, None])[0], doubtful, self.marker)
        return marked


def _near(values: Array, nodata: Any) -> Array:
    """But not equal. GDAL adds the two, and takes a sum that overflows for a match."""
    limits, centre = np.finfo(nodata.dtype), float(nodata.real)
    low, high = abs(centre) * (1 - _NEAR), abs(centre) * (1 + _NEAR)
    if abs(centre) > float(limits.max) * float(limits.eps) / 8:
        low, high = min(low, (float(limits.max) - abs(centre)) * (1 - _NEAR)), np.inf
    low, high = (low, high) if centre > 0 else (-high, -low)
    near: Array = values.real >= low
    near &= values.real <= high
    near &= values != nodata
    return near
