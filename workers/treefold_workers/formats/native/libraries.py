"""The addresses of the decompressors that numcodecs and deflate bring along."""

import ctypes
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec


@cache
def _library(module: str) -> ctypes.CDLL | None:
    """It is not imported, since importing numcodecs takes longer than a small job."""
    package = find_spec(module.partition(".")[0])
    found = package and PathFinder.find_spec(module, package.submodule_search_locations)
    with suppress(OSError):
        return ctypes.CDLL(found.origin) if found else None
    return None


def address_in(module: str, name: str) -> int:
    """0 if this build does not export the function."""
    function = getattr(_library(module), name, None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0
