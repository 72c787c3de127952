"""The formats that outputs can be downloaded in. Each is made in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import chain

from treefold_service.exports import as_csv, as_json, as_npy
from treefold_workers.results.stored_output import StoredOutput

FORMATS = {
    "npy": "application/octet-stream",
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "nc": "application/x-netcdf",
    "tif": "image/tiff",
    "png": "image/png",
}


def export(outputs: Sequence[StoredOutput], format: str, named: bool) -> Iterator[bytes]:
    """The file's bytes. The first are made now, so that an error can still become the response."""
    pieces = _pieces(outputs, format, named)
    return chain([next(pieces)], pieces)


def _pieces(outputs: Sequence[StoredOutput], format: str, named: bool) -> Iterator[bytes]:
    if format == "nc":
        from treefold_service.exports import as_netcdf

        return as_netcdf.stream(outputs)
    if format == "tif":
        from treefold_service.exports import as_geotiff

        return as_geotiff.stream(outputs)
    if format == "png":
        from treefold_service.exports import as_png

        return iter([as_png.draw(outputs)])
    if format == "json":
        return _gathered(as_json.stream_named(outputs) if named else as_json.stream(outputs[0].array))
    return _gathered(as_csv.stream(outputs) if format == "csv" else as_npy.stream(outputs))


def _gathered(pieces: Iterator[bytes], least: int = 2**16) -> Iterator[bytes]:
    """Join small pieces, so that a header is not sent before the first values have been read."""
    held = b""
    for piece in pieces:
        held += piece
        if len(held) >= least:
            yield held
            held = b""
    if held:
        yield held
