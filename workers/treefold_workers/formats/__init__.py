"""The file formats, told apart by content. To add one, write its `Container` and list it here."""

from collections.abc import Iterator
from pkgutil import resolve_name

from treefold_engine.errors import invalid, unreadable
from treefold_engine.settings import Limits
from treefold_workers.formats.container import Candidate, Container, Revision, parsing
from treefold_workers.storage import Access, Location
from treefold_workers.storage.seekable import Seekable

FORMATS = (
    "zarr:Zarr",
    "npy:Npy",
    "zipped_zarr:ZippedZarr",
    "npz:Npz",
    "netcdf3:NetCdf3",
    "hdf5:Hdf5",
    "geotiff:GeoTiff",
    "grib:Grib",
    "kerchunk:Kerchunk",
    "icechunk:Icechunk",
    "csv_file:Csv",
)
"""Each is imported only when those before it have passed, so the common ones need no other's libraries."""

_HEAD_BYTES = 4096 + 8
_UNSUPPORTED = {
    b"\x0e\x03\x13\x01": "an HDF4 file (convert it with `h4tonccf_nc4`, `h4toh5` or `gdal_translate`)",
    b"PAR1": "a Parquet file (for Kerchunk references, name their folder)",
    b"SIMPLE  =": "a FITS file",
    b"\x1f\x8b": "compressed with gzip (unpack it with `gunzip`)",
    b"BZh": "compressed with bzip2 (unpack it with `bunzip2`)",
    b"BUFR": "a BUFR file",
    b"\x80\x04": "a pickle",
    b"\x80\x05": "a pickle",
    b"version https://git-lfs": "a Git LFS pointer",
}


def _formats() -> Iterator[type[Container]]:
    return (resolve_name(f"{__name__}.{name}") for name in FORMATS)


def load_formats() -> None:
    """Import them all. None loads its library until it meets a file of its own."""
    list(_formats())


def open_container(
    location: Location,
    limits: Limits,
    strict: bool = False,
    access: Access | None = None,
    revision: Revision | None = None,
) -> Container:
    """Without `access`, no reference to another file is followed."""
    stamp, head = location.stamp(), b""
    if stamp is not None:
        with location.open(stamp) as file:
            head = Seekable(file, location.remote).read(_HEAD_BYTES)  # The parser will want the same page.
    candidate = Candidate(location, stamp, head, limits, strict, access or Access(()), revision)
    for format in _formats():
        with parsing(location, format.title):
            container = format.recognise(candidate)
        if container is None:
            continue
        if revision is not None and not container.has_history:
            raise invalid(
                f"{location} is {container.format}, which has no history. Leave `{revision.kind}` out."
            )
        return container
    if stamp is None and not location.is_dir():
        raise location.missing()
    known = ", ".join(format.title for format in _formats())
    raise unreadable(f"{location} is {_what_else(candidate)}. Treefold reads {known}.")


def _what_else(candidate: Candidate) -> str:
    if candidate.stamp is None:
        return "a folder with no Zarr metadata (to join the files in it, use a glob)"
    if not candidate.head:
        return "empty"
    unknown = f"in an unknown format (it starts with {candidate.head[:8]!r})"
    return next((name for magic, name in _UNSUPPORTED.items() if candidate.head.startswith(magic)), unknown)
