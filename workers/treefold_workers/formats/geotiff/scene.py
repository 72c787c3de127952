"""A GeoTIFF file's bands and coordinates."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from treefold_engine.dtypes import F64, DType
from treefold_engine.errors import invalid, unreadable
from treefold_engine.labels.cf_attributes import as_stored, numbers_in
from treefold_workers.formats.container import Candidate, Container, Extent, StoredArray, require
from treefold_workers.formats.geotiff.band_names import BandNames
from treefold_workers.formats.geotiff.bands import Band
from treefold_workers.formats.geotiff.gaps import Marked, Rules, mask_flags
from treefold_workers.formats.geotiff.images import Image, reading_pages
from treefold_workers.formats.geotiff.meaning import NODATA_TAG, is_placed, meaning_of
from treefold_workers.formats.geotiff.sidecars import beside, read_sidecars
from treefold_workers.formats.layouts.layout import InMemory, Layout
from treefold_workers.storage import Location, Stamp

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PROJECTION = "spatial_ref"


class GeoTiff(Container):
    title = format = "GeoTIFF"

    def __init__(self, candidate: Candidate, stamp: Stamp) -> None:
        super().__init__(candidate)
        with reading_pages(self.location, stamp) as pages:
            page, *others = (page for page in pages if not page.is_reduced)
            if not all(other.is_mask for other in others):
                raise unreadable(f"{self.location} holds several images. Write them as bands, or as files.")
            self._meaning = meaning_of(page, read_sidecars(self.location, is_placed(page)))
            self._image = Image.of(page, self._meaning, self.location, stamp)
            self._nodata_text = page.tags.valueof(NODATA_TAG)
            self._mask = _mask(others[0], self.location, stamp) if others else self._mask_beside()
        self._transform, self._shape = self._meaning.transform, self._image.shape[1:3]
        self._bands = BandNames(self.location, [band.get("long_name", "") for band in self._meaning.bands])

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.stamp is None or not candidate.head.startswith(_MAGIC):
            return None
        require("geo", candidate.location, "rasterio", "tifffile", "imagecodecs")
        return cls(candidate, candidate.stamp)

    def _mask_beside(self) -> Image | None:
        found = beside(self.location, self.location.name, ".msk")
        if found is None:
            return None
        with reading_pages(*found) as pages:
            return _mask(pages[0], *found)

    def check_joins(self, first: Container) -> None:
        if not isinstance(first, GeoTiff):
            return
        ours, theirs = self._meaning, first._meaning
        if ours.crs != theirs.crs:
            difference = f"is in {_named(ours.crs)}, but {first.location} is in {_named(theirs.crs)}"
        elif self.extent and first.extent:
            return  # Those are compared once all are known.
        elif (ours.transform, ours.control_points) != (theirs.transform, theirs.control_points):
            difference = f"lies on another grid than {first.location}"
        else:
            return
        raise invalid(f"The files do not fit together: {self.location} {difference}. Warp them to one grid.")

    def follow(self, first: Container) -> None:
        if isinstance(first, GeoTiff):
            self._bands.follow(first._bands)

    @property
    def extent(self) -> Extent | None:
        if self._transform is None:
            return None
        left, width, row_skew, top, column_skew, height = self._transform
        is_upright = row_skew == column_skew == 0
        return Extent((top, left), (height, width), self._shape) if is_upright else None

    def extend_to(self, union: Extent) -> None:
        (top, left), (height, width), self._shape = union
        self._transform = left, width, 0.0, top, 0.0, height

    @property
    def aliases(self) -> list[str]:
        return [name for name in self._bands.described if name not in self.names]

    @cached_property
    def signature(self) -> Hashable:
        return self._bands.signature, tuple(self._coordinates)

    def _read_attrs(self) -> dict[str, Any]:
        return self._meaning.attrs

    def _list_names(self) -> list[str]:
        return [*self._bands.names, *self._coordinates]

    def _read_array(self, name: str) -> StoredArray | None:
        if name in self._coordinates or (number := self._bands.find(name)) is None:
            return self._coordinates.get(name)
        image = self._image
        attrs = dict(self._meaning.bands[number])
        if _PROJECTION in self._coordinates:
            attrs |= {"grid_mapping": _PROJECTION, "coordinates": _PROJECTION}
        if self._nodata_text and image.dtype.name in ("int64", "uint64"):
            attrs["_FillValue"] = self._nodata_text  # rasterio rounds it to a float.
        (declared,) = numbers_in(attrs.get("_FillValue")) or [None]
        nodata = _as_pixel(declared, image.dtype)
        band = Band(image.layout(image.dtype.type() if nodata is None else nodata), number)
        layout = self._with_gaps(band, nodata)
        if isinstance(layout, Marked):
            attrs["_FillValue"] = layout.marker
        elif nodata is not None and image.dtype.kind in "iu":
            attrs["_FillValue"] = nodata
        title = self.title_of(name)
        checked = partial(self._checked, layout)
        return StoredArray(title, band.shape, layout.dtype, checked, ("y", "x"), attrs, band.chunk_shape)

    def _checked(self, layout: Layout) -> Layout:
        self.check_chunk(str(self.location), layout.chunk_bytes)
        return layout

    def _with_gaps(self, band: Band, nodata: Any) -> Band | Marked:
        image, mask = self._image, self._mask
        if mask is not None:
            if mask.shape[1:3] != image.shape[1:3] or mask.bands not in (1, image.bands):
                raise unreadable(f"The mask of {self.location} has another shape than its image.")
            own = Band(mask.layout(mask.dtype.type()), band.number % mask.bands)
            return Marked(band, self._unused_value(nodata), (own,))
        # Which rule GDAL picks depends on whether there is a nodata value, not on what it is.
        nodata_values = self._meaning.attrs.get("NODATA_VALUES")
        rules = Rules(None if nodata is None else 0, nodata_values, self._meaning.colours)
        flags = mask_flags(rules, image.dtype)[band.number]
        if "alpha" in flags:
            return Marked(band, self._unused_value(nodata), (Band(band.image, image.bands - 1),))
        if "per_dataset" in flags:
            every = tuple(Band(band.image, number) for number in range(image.bands))
            return Marked(band, self._unused_value(nodata), every, Rules(nodata_values=nodata_values))
        if nodata is not None and image.dtype.kind in "fc" and np.isfinite(nodata):
            return Marked(band, nodata, rules=Rules(float(nodata.real)))
        return band

    def _unused_value(self, nodata: np.generic | None) -> np.generic:
        """Under a mask any of an integer band's own values could be data, so it takes a wider integer."""
        dtype = self._image.dtype
        if dtype.kind in "iu":
            if dtype.itemsize == 8:
                if nodata is None:
                    raise unreadable(f"{self.location} has a mask on {dtype}. Give it a nodata value too.")
                return nodata
            dtype = np.dtype(f"i{2 * dtype.itemsize}")
        marker: np.generic = dtype.type(np.iinfo(dtype).min if dtype.kind == "i" else np.nan)
        return marker

    @cached_property
    def _coordinates(self) -> dict[str, StoredArray]:
        crs, transform = self._meaning.crs, self._transform
        coordinates, projection = {}, {}
        if transform is not None:
            projection["GeoTransform"] = " ".join(map(repr, transform))
        if extent := self.extent:
            for name, edge, spacing, length in zip("yx", *extent, strict=True):
                coordinates[name] = self._axis(name, edge, spacing, length)
        if crs is not None:
            projection["crs_wkt"] = crs.to_wkt()
        if projection:
            layout = InMemory(np.zeros((), np.int64))
            title = self.title_of(_PROJECTION)
            coordinates[_PROJECTION] = StoredArray(title, (), layout.dtype, lambda: layout, (), projection)
        return coordinates

    def _axis(self, name: str, edge: float, spacing: float, length: int) -> StoredArray:
        def centres() -> InMemory:
            return InMemory(edge + spacing * (np.arange(length) + 0.5))

        crs, attrs = self._meaning.crs, {"axis": name.upper()}
        if crs is not None and crs.is_geographic:
            word, direction = ("longitude", "east") if name == "x" else ("latitude", "north")
            attrs |= {"standard_name": word, "units": f"degrees_{direction}"}
        elif crs is not None and crs.is_projected:
            attrs |= {"standard_name": f"projection_{name}_coordinate", "units": crs.linear_units}
        self.check_chunk(self.title_of(name), 8 * length)
        digest = repr((edge, spacing, length, attrs)).encode()
        return StoredArray(self.title_of(name), (length,), F64, centres, (name,), attrs, digest=digest)


def _mask(page: Any, location: Location, stamp: Stamp) -> Image:
    return Image.of(page, meaning_of(page, {}), location, stamp)


def _as_pixel(nodata: float | None, dtype: DType) -> np.generic | None:
    if isinstance(nodata, float) and dtype.kind in "iu" and np.isfinite(nodata):
        nodata = int(nodata)  # As GDAL does.
    return as_stored(nodata, dtype, dtype, may_round=True)


def _named(crs: Any) -> str:
    return "no projection" if crs is None else str(crs.to_string()[:200])
