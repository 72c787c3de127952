"""Outputs saved as local files, streamed, and whole or not at all."""

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path
from urllib.parse import quote

from treefold._result import Result
from treefold_engine.errors import TreefoldError, invalid

FORMATS = ("npy", "nc", "zarr", "csv", "json", "png")
ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")


def check_destination(path: Path, overwrite: bool) -> str:
    """The format that the path asks for. Call this before a job runs, so that no work is wasted."""
    format = path.suffix.lower().lstrip(".")
    if format not in FORMATS:
        raise invalid(f"Cannot tell a format from {path.name!r}. End it with one of: .{', .'.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise invalid(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise TreefoldError("forbidden", f"Cannot write {path}: you may not write in {path.parent}.")
    if format == "zarr" and path.exists():
        if not any((path / mark).exists() for mark in ZARR_MARKS):
            raise TreefoldError("conflict", f"{path} exists and is not a Zarr store, so it is left alone.")
        if not overwrite:
            raise TreefoldError("conflict", f"{path} exists. Choose another name, or ask to overwrite it.")
    elif path.is_dir():
        raise TreefoldError("conflict", f"Cannot write {path}: it is a folder.")
    return format


def save_outputs(result: Result, path: Path, name: str | None, overwrite: bool) -> list[Path]:
    format = check_destination(path, overwrite)
    if format == "npy" and name is None and len(result) > 1:
        files: dict[str | None, Path] = {
            n: path.with_suffix(f".{_file_name(n)}{path.suffix}") for n in result
        }
    else:
        files = {name: path}
    for output, file in files.items():
        with _staged(file) as staging:
            if format == "zarr":
                _download(result, output, "nc", staging.with_suffix(".nc"))
                _netcdf_to_zarr(staging.with_suffix(".nc"), staging)
            else:
                _download(result, output, format, staging)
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


def _download(result: Result, name: str | None, format: str, file: Path) -> None:
    route = "" if name is None else f"/{quote(name, safe='')}"
    result.job._client._transport.send(
        "GET",
        f"/v1/jobs/{result.job.id}/outputs{route}",
        functools.partial(_copy, file),
        query={"format": format},
    )


def _copy(file: Path, response: HTTPResponse) -> None:
    try:
        with file.open("wb") as target:
            shutil.copyfileobj(response, target, 2**20)
    except (ConnectionError, TimeoutError):
        raise
    except OSError as error:  # The disk's fault, which the transport must not take for the network's.
        raise _unwritable(file.parent, error) from None
    if response.length:
        raise IncompleteRead(b"", response.length)


def _netcdf_to_zarr(source: Path, store: Path) -> None:
    """The service streams no Zarr, which is a folder. Its NetCDF holds the same values and labels."""
    import warnings

    import xarray

    with (
        xarray.open_dataset(source, engine="h5netcdf", decode_cf=False, chunks="auto") as dataset,
        warnings.catch_warnings(action="ignore"),  # Zarr warns about its own format for text.
    ):
        dataset.drop_encoding().to_zarr(store, write_empty_chunks=True)
