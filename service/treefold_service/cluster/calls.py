"""What surrounds every call on a worker: its code is loaded first, and its failure can travel back."""

import functools
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from typing import ParamSpec, TypeVar

from distributed import Reschedule

from treefold_engine.errors import TreefoldError
from treefold_service.cluster.fitness import UnfitWorkerError
from treefold_workers import open_files
from treefold_workers.child_process import CrashError
from treefold_workers.errors import LostRecordError

P = ParamSpec("P")
T = TypeVar("T")

_FRAMES_KEPT = 40
_loading = threading.Lock()


class WorkerError(Exception):
    """An unexpected error on a worker, with its traceback as text."""


@functools.cache
def load_code() -> None:
    """Unpickling imports a module before its package. Two threads that do so to one package can each be
    handed a half-made module, so one thread loads the packages before any call begins."""
    open_files.raise_limit()
    with _loading:
        import_module("treefold_workers.tasks")
        import_module("treefold_workers.formats").load_formats()


def on_worker(function: Callable[P, T]) -> Callable[P, T]:
    """Dask pickles an error with its causes and tracebacks, and never answers if that fails. So the error
    that leaves is a new one, which holds only text."""

    @functools.wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            load_code()
            return function(*arguments, **options)
        except Reschedule:
            raise
        except BaseException as error:
            failure = _plain(error)
        raise failure  # Outside the handler, or the first error would come along as its context.

    return call


def _plain(error: BaseException) -> Exception:
    if isinstance(error, TreefoldError):
        return TreefoldError(error.code, error.detail, error.field)
    for kind in (MemoryError, UnfitWorkerError, CrashError, LostRecordError):
        if isinstance(error, kind):
            return kind(str(error))
    return WorkerError("".join(traceback.format_exception(error, limit=-_FRAMES_KEPT)))
