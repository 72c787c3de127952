"""How many files and connections a process may hold. macOS starts one with 256."""

import resource
import threading
from contextlib import suppress
from functools import cache

_WANTED = 10_240
"""macOS may refuse more, whatever its hard limit says."""


@cache
def raise_limit() -> int:
    """As far as the hard limit allows. Gives the limit that then holds."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED)
    if soft == resource.RLIM_INFINITY or soft >= most:
        return most
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        return most
    return soft


def most_requests() -> int:
    """The rest is for idle connections, for files on a disk, and for Dask."""
    return raise_limit() // 4


def most_kept() -> int:
    """What one of several readers or clients may keep open for later."""
    return max(2, raise_limit() // 64)


_creating = threading.Lock()


def request_permit() -> threading.Semaphore:
    """Held for each request to a server. Its holder must not ask for a second."""
    with _creating:
        return _permits()


@cache
def _permits() -> threading.Semaphore:
    return threading.Semaphore(most_requests())
