"""Inflating into a given buffer, which the `deflate` package's library can do but its Python API cannot."""

import ctypes
from functools import cache
from typing import Literal

from treefold_engine.dtypes import Array

_FAILURES = {
    1: "its compressed data or checksum is damaged",
    2: "it decodes to fewer bytes than a chunk holds",
    3: "it decodes to more bytes than a chunk holds",
}


@cache
def _library() -> ctypes.CDLL | None:
    from deflate import _deflate

    try:
        library = ctypes.CDLL(_deflate.__file__)
        pointer, size = ctypes.c_void_p, ctypes.c_size_t
        library.libdeflate_alloc_decompressor.restype = pointer
        library.libdeflate_free_decompressor.argtypes = [pointer]
        for function in (library.libdeflate_zlib_decompress, library.libdeflate_gzip_decompress):
            function.argtypes = [pointer, pointer, size, pointer, size, pointer]
    except (OSError, AttributeError):
        return None  # This build does not export its symbols.
    return library


def inflate(wrapper: Literal["zlib", "gzip"], data: Array, out: Array) -> None:
    """Fill `out` exactly and verify the checksum, with the GIL released; or raise ValueError."""
    library = _library()
    if library is None:
        _inflate_and_copy(wrapper, data, out)
        return
    decompress = getattr(library, f"libdeflate_{wrapper}_decompress")
    decompressor = library.libdeflate_alloc_decompressor()
    if not decompressor:
        raise MemoryError
    try:
        status = decompress(decompressor, data.ctypes.data, len(data), out.ctypes.data, len(out), None)
    finally:
        library.libdeflate_free_decompressor(decompressor)
    if status:
        raise ValueError(_FAILURES[status])


def _inflate_and_copy(wrapper: str, data: Array, out: Array) -> None:
    import deflate

    try:
        content = getattr(deflate, f"{wrapper}_decompress")(data, len(out))
    except deflate.DeflateError as error:
        raise ValueError(_FAILURES[1]) from error
    if len(content) != len(out):
        raise ValueError(_FAILURES[2])
    out.data[:] = content
