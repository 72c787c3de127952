"""What GDAL makes of a file's tags and sidecars: its place on Earth, nodata, scales and offsets.

GDAL is shown a copy of one pixel, in memory. Given the file itself, it would look for others by itself,
outside the roots.
"""

import io
import threading
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

import numpy as np

from treefold_engine.dtypes import DType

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


def is_placed(page: Any) -> bool:
    return any(code in page.tags for code in _PLACING_TAGS)


def meaning_of(page: Any, dtype: DType, sidecars: Mapping[str, bytes]) -> Meaning:
    """`sidecars` are by what follows the name's stem, if the file were called `.tif`."""
    import tifffile

    tags = [page.tags[code] for code in _TAGS if code in page.tags]
    copy = io.BytesIO()
    tifffile.imwrite(
        copy,
        np.zeros((1, 1, page.samplesperpixel), dtype),
        photometric="minisblack",
        planarconfig="contig" if page.samplesperpixel > 1 else None,
        byteorder=page.parent.byteorder,
        metadata=None,
        software=False,
        extratags=[tag.astuple() for tag in tags],
    )
    with _one_at_a_time:
        return _ask_gdal(copy.getvalue(), tuple(sidecars.items()))


@lru_cache(maxsize=16)  # The scenes of a stack often have the very same tags.
def _ask_gdal(content: bytes, sidecars: tuple[tuple[str, bytes], ...]) -> Meaning:
    from rasterio.errors import NotGeoreferencedWarning
    from rasterio.io import MemoryFile

    folder = uuid4().hex
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning))
        for suffix, sidecar in sidecars:
            stack.enter_context(MemoryFile(sidecar, dirname=folder, filename=f"scene{suffix}"))
        file = stack.enter_context(MemoryFile(content, dirname=folder, filename="scene.tif"))
        dataset = stack.enter_context(file.open(driver="GTiff"))
        transform = dataset.transform.to_gdal()
        return Meaning(
            dataset.crs or None,
            None if transform == _IDENTITY else transform,
            tuple((point.row, point.col, point.x, point.y) for point in dataset.gcps[0]),
            dataset.tags(),
            tuple(_band_attrs(dataset)),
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
