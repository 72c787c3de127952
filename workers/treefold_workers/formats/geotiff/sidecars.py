"""The files beside a GeoTIFF that belong to it, in whatever letter case."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from treefold_engine.settings import MIB
from treefold_workers.storage import Location, Stamp
from treefold_workers.storage.local import LocalPath
from treefold_workers.storage.location import Denied

_MOST_BYTES = 16 * MIB


def read_sidecars(image: Location, is_placed: bool) -> dict[str, bytes]:
    """Those that GDAL interprets, by what would follow the name's stem if the image were a `.tif`."""
    found = {".tif.aux.xml": beside(image, image.name, ".aux.xml")}
    if not is_placed:
        stem, extension = os.path.splitext(image.name)
        long = f"{extension.lower()}w"
        suffixes = {".tfw": long[:2] + long[-2:], ".tifw": long, ".wld": ".wld", ".tab": ".tab"}
        if len(extension) < 3:  # GDAL derives no name from so little.
            del suffixes[".tfw"], suffixes[".tifw"]
        found |= {usual: beside(image, stem, suffix) for usual, suffix in suffixes.items()}
    return {suffix: file[0].read(_MOST_BYTES) for suffix, file in found.items() if file}


def beside(image: Location, stem: str, suffix: str) -> tuple[Location, Stamp] | None:
    folder = image.parent
    spellings = _spellings(folder)
    others = spellings.get((stem + suffix).casefold(), [])
    if len(spellings.get(image.name.casefold(), [])) > 1:  # `A.tif` must not take what is `a.tif`'s.
        others = [name for name in others if name.startswith(stem)]
    for name in dict.fromkeys([stem + suffix, stem + suffix.upper(), *others]):
        location = folder.child(name)
        with suppress(Denied):  # As a server that lists nothing answers for a file that it lacks.
            if (stamp := location.stamp()) is not None and stamp.size:
                return location, stamp
    return None


def _spellings(folder: Location) -> dict[str, list[str]]:
    """Only on a disk. Listing a bucket's folder can take minutes."""
    if isinstance(folder, LocalPath):
        with suppress(OSError):
            return _names_in(folder.path, os.stat(folder.path).st_ctime_ns)
    return {}


@lru_cache(maxsize=8)  # A stack's scenes share a folder.
def _names_in(path: str, changed: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name in sorted(os.listdir(path)):
        names[name.casefold()].append(name)
    return dict(names)
