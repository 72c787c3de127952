"""What a file format provides: a container of named arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from treefold_engine.dtypes import DType
from treefold_engine.errors import TreefoldError, human_bytes, invalid, too_large, unreadable
from treefold_engine.settings import Limits
from treefold_workers.formats.causes import cause_of
from treefold_workers.formats.layouts.layout import Layout
from treefold_workers.storage import Access, Location, Stamp


@dataclass(frozen=True)
class StoredArray:
    """An array's metadata. Text appears as an array of strings, however it is stored."""

    title: str
    """What messages call it."""
    shape: tuple[int, ...]
    dtype: DType
    layout: Callable[[], Layout]
    """Called only for arrays that are read, so that one unsupported array does not spoil the others."""
    dims: tuple[str, ...] | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    chunks: tuple[int, ...] | None = None
    is_netcdf: bool = False
    default_fill: np.generic | None = None
    """Marks missing cells where no `_FillValue` does."""
    fill: np.generic | None = None
    """What the format itself says that absent chunks hold."""
    fill_is_missing: bool = False
    """Whether its writer meant `fill` as a `_FillValue` too."""
    digest: bytes | None = None
    """Of its values and attributes, if they have been read."""


class Extent(NamedTuple):
    """Where an image lies, along its rows and then its columns."""

    corner: tuple[float, ...]
    pixel: tuple[float, ...]
    shape: tuple[int, ...]


class Revision(NamedTuple):
    """One state of a store that keeps its history."""

    kind: str
    """`branch`, `tag` or `snapshot`."""
    name: str


@dataclass(frozen=True)
class Candidate:
    """What is at a location, for each format to recognise."""

    location: Location
    stamp: Stamp | None
    """None for a folder."""
    head: bytes
    """A file's first bytes."""
    limits: Limits
    strict: bool = False
    access: Access = field(default_factory=lambda: Access(()))
    """Where the references in it may lead."""
    revision: Revision | None = None


class Container(ABC):
    """One opened file or store. It keeps nothing open between calls, since a job may join thousands."""

    title: ClassVar[str]
    """The format's name, for the list of those that are known."""
    format: str
    """The name and version of this one's format."""

    only: str | None = None
    """The array that the location itself names, if it names one."""
    append_only = False
    """Its source promises that it only grows. Zarr alone has a use for that."""
    has_history: ClassVar[bool] = False
    stands_alone: ClassVar[bool] = False
    """It is one file that leads to no other, so what was learned of it holds for as long as its stamp."""

    def __init__(self, candidate: Candidate) -> None:
        self.location = candidate.location
        self.remote = candidate.location.remote
        self.limits = candidate.limits
        self._arrays: dict[str, StoredArray | None] = {}

    @classmethod
    @abstractmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        """Open the candidate if it is of this format."""

    @abstractmethod
    def _list_names(self) -> list[str]: ...

    @abstractmethod
    def _read_array(self, name: str) -> StoredArray | None: ...

    def _read_attrs(self) -> dict[str, Any]:
        return {}

    def some_attrs(self, names: Collection[str]) -> dict[str, Any]:
        return {name: self.attrs[name] for name in names if name in self.attrs}

    def attrs_of_group(self, path: str) -> dict[str, Any]:
        return {}

    def check_joins(self, first: Container) -> None:  # noqa: B027
        """Raise if this cannot be joined to `first`, for a reason that their coordinates would not show."""

    def follow(self, first: Container) -> None:  # noqa: B027
        """From now on, a name means here what it means in `first`. No array has been asked for yet."""

    @property
    def extent(self) -> Extent | None:
        """Of an image that can be placed among others."""
        return None

    def extend_to(self, union: Extent) -> None:
        """Take the coordinates of a larger `extent`, before any array is asked for."""
        raise NotImplementedError

    @property
    def aliases(self) -> list[str]:
        """Further names that people know its arrays by."""
        return []

    @cached_property
    def signature(self) -> Hashable:
        """Files with the same one hold the same arrays."""
        with suppress(TreefoldError):  # Not every store can be listed.
            return tuple(self.names)
        return None

    @property
    def exemplar(self) -> Container:
        """A file with its signature, which can be asked about every array at little cost."""
        return self

    def index_by(self, name: str) -> None:
        """Make a table's column its dimension. It comes before any array is asked for."""
        raise invalid(f"{self.location} is {self.format}, and `index` is for CSV files. Leave it out.")

    @cached_property
    def names(self) -> list[str]:
        """Every array, as `group/name`."""
        with parsing(self.location, self.format):
            return self._list_names()

    @cached_property
    def attrs(self) -> dict[str, Any]:
        with parsing(self.location, self.format):
            return self._read_attrs()

    def array(self, name: str) -> StoredArray | None:
        if name not in self._arrays:
            with parsing(self.location, self.format):
                self._arrays[name] = self._read_array(name)
        return self._arrays[name]

    @property
    def subject(self) -> str:
        """What messages call it."""
        return str(self.location)

    def title_of(self, name: str) -> str:
        return f"{name!r} in {self.location}"

    def check_chunk(self, title: str, chunk_bytes: int) -> None:
        if chunk_bytes > self.limits.max_chunk_bytes:
            raise too_large(
                f"A chunk of {title} takes {human_bytes(chunk_bytes)}; the limit is "
                f"{human_bytes(self.limits.max_chunk_bytes)}. Write it with smaller chunks."
            )


def require(extra: str, location: Location, *modules: str) -> None:
    """Raise unless the libraries of an optional format are installed."""
    if absent := [module for module in modules if find_spec(module) is None]:
        raise unreadable(
            f"Reading {location} needs {' and '.join(absent)}. "
            f'Run `pip install ".[{extra}]"` in a clone of Treefold, for the service and its workers.'
        )


@contextmanager
def parsing(what: object, format: str) -> Iterator[None]:
    """Damaged metadata can make a parser raise anything."""
    try:
        yield
    except TreefoldError:
        raise
    except Exception as error:
        cause = cause_of(error)
        raise unreadable(f"{what} is truncated, corrupt or not valid {format} ({cause}).") from error
