"""A GeoTIFF file's bands and coordinates."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from treefold_engine.errors import invalid, unreadable
from treefold_engine.settings import MIB
from treefold_workers.data.sources.cf.attributes import as_stored, numbers_in
from treefold_workers.data.sources.formats.container import Candidate, Container, StoredArray, require
from treefold_workers.data.sources.formats.geotiff.bands import Band, Masked
from treefold_workers.data.sources.formats.geotiff.images import Image, reading_pages
from treefold_workers.data.sources.formats.geotiff.meaning import NODATA_TAG, is_placed, meaning_of
from treefold_workers.data.sources.layouts.layout import InMemory, Layout
from treefold_workers.data.storage import Location, Stamp
from treefold_workers.data.storage.location import Denied

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PROJECTION = "spatial_ref"
_ALPHA = (1, 2)
_MOST_SIDECAR_BYTES = 16 * MIB


class GeoTiff(Container):
    title = format = "GeoTIFF"

    def __init__(self, candidate: Candidate, stamp: Stamp) -> None:
        super().__init__(candidate)
        with reading_pages(self.location, stamp) as pages:
            page, *others = (page for page in pages if not page.is_reduced)
            if not all(other.is_mask for other in others):
                raise unreadable(f"{self.location} holds several images. Write them as bands, or as files.")
            self._image = Image.of(page, self.location, stamp)
            self._meaning = meaning_of(page, self._image.dtype, self._sidecars(is_placed(page)))
            self._nodata_text = page.tags.valueof(NODATA_TAG)
            self._has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
            self._mask = Image.of(others[0], self.location, stamp) if others else self._mask_beside()
        self._bands = {f"band_{number + 1}": number for number in range(self._image.bands)}

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        if candidate.stamp is None or not candidate.head.startswith(_MAGIC):
            return None
        require("geo", candidate.location, "rasterio", "tifffile", "imagecodecs")
        return cls(candidate, candidate.stamp)

    def _beside(self, name: str) -> tuple[Location, Stamp] | None:
        location = self.location.parent.child(name)
        with suppress(Denied):  # As a server that lists nothing answers for a file that it lacks.
            if (stamp := location.stamp()) is not None and stamp.size:
                return location, stamp
        return None

    def _sidecars(self, is_placed: bool) -> dict[str, bytes]:
        names = {".tif.aux.xml": f"{self.location.name}.aux.xml"}
        if not is_placed:
            stem = self.location.name.rpartition(".")[0]
            names |= {suffix: stem + suffix for suffix in (".tfw", ".tifw", ".wld")}
        found = {suffix: self._beside(name) for suffix, name in names.items()}
        return {suffix: file[0].read(_MOST_SIDECAR_BYTES) for suffix, file in found.items() if file}

    def _mask_beside(self) -> Image | None:
        found = self._beside(f"{self.location.name}.msk")
        if found is None:
            return None
        with reading_pages(*found) as pages:
            return Image.of(pages[0], *found)

    def check_joins(self, first: Container) -> None:
        if not isinstance(first, GeoTiff):
            return
        ours, theirs = self._meaning, first._meaning
        if ours.crs != theirs.crs:
            difference = f"is in {_named(ours.crs)}, but {first.location} is in {_named(theirs.crs)}"
        elif "x" in self._coordinates and "x" in first._coordinates:
            return  # Those are compared as any coordinates are.
        elif (ours.transform, ours.control_points) != (theirs.transform, theirs.control_points):
            difference = f"lies on another grid than {first.location}"
        else:
            return
        raise invalid(f"The files do not fit together: {self.location} {difference}. Warp them to one grid.")

    def _read_attrs(self) -> dict[str, Any]:
        return self._meaning.attrs

    def _list_names(self) -> list[str]:
        return [*self._bands, *self._coordinates]

    def _read_array(self, name: str) -> StoredArray | None:
        if name not in self._bands:
            return self._coordinates.get(name)
        number, image = self._bands[name], self._image
        attrs = dict(self._meaning.bands[number])
        if _PROJECTION in self._coordinates:
            attrs |= {"grid_mapping": _PROJECTION, "coordinates": _PROJECTION}
        if self._nodata_text and image.dtype.name in ("int64", "uint64"):
            attrs["_FillValue"] = self._nodata_text  # rasterio rounds it to a float.
        (declared,) = numbers_in(attrs.get("_FillValue")) or [None]
        nodata = as_stored(declared, image.dtype, image.dtype, may_round=True)
        band = Band(image.layout(image.dtype.type() if nodata is None else nodata), number)
        layout: Layout = band
        if (mask := self._mask_of(number)) is not None:
            attrs["_FillValue"] = self._unused_value() if nodata is None else nodata
            layout = Masked(band, mask, attrs["_FillValue"])
        title = self.title_of(name)
        checked = partial(self._checked, layout)
        return StoredArray(title, band.shape, layout.dtype, checked, ("y", "x"), attrs, band.chunk_shape)

    def _checked(self, layout: Layout) -> Layout:
        self.check_chunk(str(self.location), layout.chunk_bytes)
        return layout

    def _mask_of(self, number: int) -> Band | None:
        """GDAL's rules: a mask, or else without nodata the last of 2 or 4 bands, if that is alpha."""
        image, mask = self._image, self._mask
        if mask is not None:
            if mask.shape[1:3] != image.shape[1:3] or mask.bands not in (1, image.bands):
                raise unreadable(f"The mask of {self.location} has another shape than its image.")
            return Band(mask.layout(mask.dtype.type()), number % mask.bands)
        is_alpha = self._has_alpha and image.bands in (2, 4) and image.dtype.name in ("uint8", "uint16")
        if is_alpha and number < image.bands - 1 and "_FillValue" not in self._meaning.bands[number]:
            return Band(image.layout(image.dtype.type()), image.bands - 1)
        return None

    def _unused_value(self) -> np.generic:
        """Any of an integer band's own values could be data, so it takes a wider integer."""
        dtype = self._image.dtype
        if dtype.kind in "iu":
            if dtype.itemsize == 8:
                raise unreadable(f"{self.location} has a mask on {dtype}. Give it a nodata value too.")
            dtype = np.dtype(f"i{2 * dtype.itemsize}")
        marker: np.generic = dtype.type(np.iinfo(dtype).min if dtype.kind == "i" else np.nan)
        return marker

    @cached_property
    def _coordinates(self) -> dict[str, StoredArray]:
        crs, transform = self._meaning.crs, self._meaning.transform
        coordinates, projection = {}, {}
        if transform is not None:
            projection["GeoTransform"] = " ".join(map(repr, transform))
            left, width, row_skew, top, column_skew, height = transform
            if row_skew == column_skew == 0:
                rows, columns = self._image.shape[1:3]
                coordinates["y"] = self._axis("y", top, height, rows)
                coordinates["x"] = self._axis("x", left, width, columns)
        if crs is not None:
            projection["crs_wkt"] = crs.to_wkt()
        if projection:
            layout = InMemory(np.zeros((), np.int64))
            title = self.title_of(_PROJECTION)
            coordinates[_PROJECTION] = StoredArray(title, (), layout.dtype, lambda: layout, (), projection)
        return coordinates

    def _axis(self, name: str, edge: float, step: float, length: int) -> StoredArray:
        def centres() -> InMemory:
            return InMemory(edge + step * (np.arange(length) + 0.5))

        crs, attrs = self._meaning.crs, {"axis": name.upper()}
        if crs is not None and crs.is_geographic:
            word, direction = ("longitude", "east") if name == "x" else ("latitude", "north")
            attrs |= {"standard_name": word, "units": f"degrees_{direction}"}
        elif crs is not None and crs.is_projected:
            attrs |= {"standard_name": f"projection_{name}_coordinate", "units": crs.linear_units}
        self.check_chunk(self.title_of(name), 8 * length)
        return StoredArray(self.title_of(name), (length,), np.dtype(np.float64), centres, (name,), attrs)


def _named(crs: Any) -> str:
    return "no projection" if crs is None else str(crs.to_string()[:200])
