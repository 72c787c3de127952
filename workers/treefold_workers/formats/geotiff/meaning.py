"""What GDAL makes of a file's tags and sidecars: its bands, its place on Earth, nodata and scales."""

import threading
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from treefold_engine.dtypes import DType
from treefold_workers.formats.geotiff.page_encoding import PageEncoding

NODATA_TAG = 42113
_PLACING_TAGS = (33550, 33922, 34264)
_TAGS = (*_PLACING_TAGS, 34735, 34736, 34737, 42112, NODATA_TAG)
_IDENTITY = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_one_at_a_time = threading.Lock()
"""Silencing a warning changes the whole process."""


@dataclass(frozen=True)
class Meaning:
    crs: Any
    """rasterio's, or None."""
    transform: tuple[float, ...] | None
    """In GDAL's order."""
    control_points: tuple[tuple[float, ...], ...]
    attrs: dict[str, str]
    bands: tuple[dict[str, Any], ...]
    """Each one's CF attributes."""
    dtype: DType
    colours: tuple[Any, ...]
    """Each band's `ColorInterp`."""
    is_converted: bool
    """GDAL gives red, green and blue for colours that are stored otherwise."""


def is_placed(page: Any) -> bool:
    return any(code in page.tags for code in _PLACING_TAGS)


def meaning_of(page: Any, sidecars: Mapping[str, bytes]) -> Meaning:
    encoding = PageEncoding.of(page, _TAGS)
    with _one_at_a_time:
        return _ask_gdal(encoding, tuple(sidecars.items()))


@lru_cache(maxsize=16)  # The scenes of a stack often have the very same tags.
def _ask_gdal(encoding: PageEncoding, sidecars: tuple[tuple[str, bytes], ...]) -> Meaning:
    from rasterio.errors import NotGeoreferencedWarning

    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        encoding.without_pixels(dict(sidecars)) as dataset,
    ):
        transform = dataset.transform.to_gdal()
        return Meaning(
            dataset.crs or None,
            None if transform == _IDENTITY else transform,
            tuple((point.row, point.col, point.x, point.y) for point in dataset.gcps[0]),
            dataset.tags(),
            tuple(_band_attrs(dataset)),
            np.dtype(dataset.dtypes[0].replace("complex_int16", "complex64")),
            tuple(dataset.colorinterp),
            "SOURCE_COLOR_SPACE" in dataset.tags(ns="IMAGE_STRUCTURE"),
        )


def _band_attrs(dataset: Any) -> list[dict[str, Any]]:
    bands = []
    properties = (dataset.nodatavals, dataset.scales, dataset.offsets, dataset.units, dataset.descriptions)
    for nodata, scale, offset, units, description in zip(*properties, strict=True):
        attrs = {"_FillValue": nodata, "units": units, "long_name": description}
        if (scale, offset) != (1, 0):
            attrs |= {"scale_factor": scale, "add_offset": offset}
        bands.append({name: value for name, value in attrs.items() if value is not None})
    return bands
