"""Outputs saved as local files, streamed, and whole or not at all."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from treefold_engine.errors import TreefoldError, invalid

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

FORMATS = ("npy", "nc", "zarr", "csv", "json", "tif", "png")
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")

Download: TypeAlias = Callable[[str | None, str, Callable[["BaseHTTPResponse"], None]], None]
"""Hands one output, or all, in a format to a reader."""
Sources: TypeAlias = Callable[[], list[str]]
"""Asks the service what the job reads."""


def check_destination(path: Path, overwrite: bool, sources: Sources) -> None:
    """Call this before a job runs too, so that no work is wasted."""
    format = _format_of(path)
    try:
        if not path.parent.is_dir():
            raise invalid(f"Cannot write {path}: there is no folder {path.parent}.")
        if not os.access(path.parent, os.W_OK):
            raise TreefoldError("forbidden", f"Cannot write {path}: you may not write in {path.parent}.")
        if format != "zarr" and path.is_dir():
            raise TreefoldError("conflict", f"Cannot write {path}: it is a folder.")
        real = Path(os.path.realpath(path))
        if not (real.exists() or _is_in_a_store(real)):
            return
    except OSError as error:
        raise _unwritable(path, error) from None
    from treefold_workers.results import check_apart, check_target
    from treefold_workers.storage import locate

    check_apart(str(path), sources())
    if format == "zarr":
        check_target(locate(real), overwrite)


def _format_of(path: Path) -> str:
    format = path.suffix.lower().lstrip(".").replace("tiff", "tif")
    if format not in FORMATS:
        raise invalid(f"Cannot tell a format from {path.name!r}. End it with one of: .{', .'.join(FORMATS)}.")
    return format


def _is_in_a_store(path: Path) -> bool:
    return any(os.path.exists(folder / mark) for folder in path.parents for mark in ZARR_MARKS)


def save_outputs(
    download: Download, sources: Sources, names: list[str], path: Path, name: str | None, overwrite: bool
) -> list[Path]:
    format = _format_of(path)
    files: dict[str | None, Path] = {name: path}
    if format == "npy" and name is None and len(names) > 1:
        files = {each: path.with_suffix(f".{_file_name(each)}{path.suffix}") for each in names}
    sources = functools.cache(sources)
    for file in files.values():
        check_destination(file, overwrite, sources)
    for output, file in files.items():
        with _staged(file) as staging:
            if format == "zarr":
                download(output, "nc", functools.partial(_copy, staging.with_suffix(".nc")))
                _netcdf_to_zarr(staging.with_suffix(".nc"), staging)
            else:
                download(output, format, functools.partial(_copy, staging))
    return list(files.values())


def _file_name(output: str) -> str:
    return re.sub(r"[^\w-]", lambda match: "%" + match[0].encode().hex().upper(), output)


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """A place beside `path` to write to, which becomes `path` if all goes well."""
    path = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".treefold-", dir=path.parent) as folder:
            new, old = Path(folder, "new"), Path(folder, "old")
            yield new
            if new.is_dir() and path.is_dir():  # No rename replaces a folder in one step.
                path.rename(old)
            try:
                new.replace(path)
            except BaseException:
                if old.exists():
                    old.rename(path)
                raise
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> TreefoldError:
    return TreefoldError("storage_failed", f"Cannot write in {path.parent}: {error.strerror or error}.")


def _copy(file: Path, response: BaseHTTPResponse) -> None:
    try:
        with file.open("wb") as target:
            shutil.copyfileobj(response, target, 2**20)
    except OSError as error:  # The disk's fault: urllib3 raises the network's as its own.
        raise _unwritable(file.parent, error) from None


def _netcdf_to_zarr(source: Path, store: Path) -> None:
    """The service streams no Zarr, which is a folder. Its NetCDF holds the same values and labels."""
    import warnings

    import xarray

    with (
        xarray.open_dataset(source, engine="h5netcdf", decode_cf=False, chunks="auto") as dataset,
        warnings.catch_warnings(action="ignore"),  # Zarr warns about its own format for text.
    ):
        dataset.drop_encoding().to_zarr(store, write_empty_chunks=True)
