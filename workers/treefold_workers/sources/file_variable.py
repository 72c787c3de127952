"""The variables of one file or store."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from math import prod
from typing import Any

from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import DType, is_supported
from treefold_engine.errors import TreefoldError, brief, invalid, suggest, too_large, unreadable
from treefold_engine.job.sources import Decode
from treefold_engine.labels.variable import Variable, is_plain
from treefold_workers.formats.container import Container, StoredArray, parsing
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources import cf
from treefold_workers.storage.location import forbidden

AS_DECLARED = Decode()
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping")
"""Attributes that name variables which only describe others."""


class FileVariable(Variable):
    def __init__(
        self,
        container: Container,
        path: str,
        array: StoredArray,
        decode: Decode,
        is_referred_to: bool = False,
    ) -> None:
        self._given, self._is_referred_to = decode.overrides_for(path), is_referred_to
        self._container, self._path, self._array, self._decode = container, path, array, decode
        self.title, self.shape, self.dims = array.title, array.shape, array.dims
        self.name = path.rpartition("/")[2] or None
        self.attrs = {
            name: value
            for name, value in array.attrs.items()
            if name != "treefold_dtype" and not (decode.decode and cf.is_used_up(name))
        }
        if decode.decode and cf.holds_booleans(array.attrs, array.dtype):
            del self.attrs["dtype"]
        if (units := self._given.units) and cf.unit_conversion(array, units):
            self.attrs["units"] = units
        self.warnings = []
        self.remote = container.remote
        self.digest = array.digest if decode.decode and not self._given.fields else None
        self._found: dict[str, FileVariable | None] = {}

    @property
    def stored_dtype(self) -> DType:
        return self._array.dtype

    @cached_property
    def source(self) -> Source:
        most = self._container.limits.max_rank
        if len(self.shape) > most:
            raise too_large(f"{self.title} has {len(self.shape)} axes; the limit is {most}.")
        if prod(filter(None, self.shape)) >= 2**63:
            raise too_large(f"{self.title} has the shape {self.shape}; the limit is 2**63 elements.")
        with parsing(self.title, self._container.format):
            return cf.source_for(self._array, self._decode.decode, self._given, self._role, self.warnings)

    @property
    def _role(self) -> cf.Role:
        if self.dims == (self.name,):
            return cf.Role.DIMENSION
        if self._is_referred_to:
            return cf.Role.AUXILIARY
        # Only a fill of zero makes it worth reading every other array's attributes.
        if self._array.fill_is_missing and self._array.fill == 0 and self._container.only != self._path:
            with suppress(TreefoldError):  # Not every store can be listed.
                if self._path not in data_variables(self._container):
                    return cf.Role.AUXILIARY
        return cf.Role.DATA

    @property
    def history(self) -> str:
        found = self._container.attrs.get("history")
        return found if isinstance(found, str) else ""

    @property
    def _listed(self) -> list[str]:
        return _words(self._array.attrs, ["coordinates"]) + _words(self._container.attrs, ["coordinates"])

    def label_paths(self, also: Iterable[str]) -> list[str]:
        """Every place where its coordinates, their bounds and the names in `also` may lie."""
        names = [*self.coordinate_names(), *filter(self._readable, also)]
        axes = [each for each in map(self.sibling, names) if len(each.shape) < 2]
        bounds = [word for each in axes for word in _words(each.attrs, ["bounds"])]
        paths = (self._paths_for(name) for name in (*names, *filter(self._readable, bounds)))
        return list(dict.fromkeys(chain.from_iterable(paths)))

    def coordinate_names(self) -> list[str]:
        dims, listed = self.dims or (), self._listed
        side_by_side(self._readable, [*dims, *listed], self.remote)  # The container keeps what this reads.
        names = [dim for dim in dims if (found := self._readable(dim)) and found.dims == (dim,)]
        for name in listed:
            found = self._readable(name)
            if (
                found
                and found.dims is not None
                and found._path != self._path
                and set(found.dims) <= set(dims)
            ):
                names.append(name)
        return [name for name in dict.fromkeys(names) if self._fits(self.sibling(name))]

    def _readable(self, name: str) -> FileVariable | None:
        """A name that the file itself gives may be anything."""
        return self.find(name) if is_plain(name.removeprefix("/")) else None

    def _fits(self, coordinate: Variable) -> bool:
        lengths = dict(zip(self.dims or (), self.shape, strict=False))
        return tuple(lengths[dim] for dim in coordinate.dims or ()) == coordinate.shape

    def sibling_names(self) -> list[str]:
        group = self._path.removesuffix(self.name or "")
        return [name.removeprefix(group) for name in self._container.names if name]

    def find(self, name: str) -> FileVariable | None:
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def _find(self, name: str) -> FileVariable | None:
        for path in self._paths_for(name):
            if (array := self._container.array(path)) is not None:
                is_referred_to = name in (*self._listed, *_words(self._array.attrs, _REFERENCES))
                return FileVariable(self._container, path, array, self._decode_of_siblings, is_referred_to)
        return None

    @property
    def _decode_of_siblings(self) -> Decode:
        if not self._decode.named_variables:
            return AS_DECLARED
        return self._decode.only_by_name().model_copy(update={"decode": True})

    def _paths_for(self, name: str) -> list[str]:
        """As in NetCDF, a name is looked for in the variable's group, then in those above it."""
        groups = [] if name.startswith("/") else self._path.split("/")[:-1]
        return ["/".join([*groups[:depth], _checked(name)]) for depth in range(len(groups), -1, -1)]


def choose_variable(container: Container, name: str | None, decode: Decode = AS_DECLARED) -> FileVariable:
    if container.only == "" and name:
        raise invalid(f"{container.location} holds one array with no name. Leave `variable` out.")
    path = _checked(name) if name else only_variable(container)
    array = container.array(path) if container.only in (None, path) else None
    if array is None:
        known = [container.only] if container.only else container.names
        raise invalid(f"{container.subject} has no variable {brief(name)}. {suggest(path, known)}")
    return FileVariable(container, path, array, decode)


def readable_variable(
    container: Container, name: str | None, decode: Decode, allow_text: bool
) -> FileVariable:
    variable = choose_variable(container, name, decode)
    check_dtype(variable.title, variable.stored_dtype, allow_text)
    variable.source  # noqa: B018 (whatever metadata can reveal is refused now)
    return variable


def check_dtype(title: str, dtype: DType, allow_text: bool) -> None:
    if is_supported(dtype) or (allow_text and dtype.kind in "SUO"):
        return
    what = {"O": "dtype object", "S": "text", "U": "text"}.get(dtype.kind, f"dtype {dtype}")
    raise unreadable(
        f"Cannot reduce {title}: it holds {'a structured dtype' if dtype.names else what}. "
        "Store booleans, integers, floats or complex numbers of up to 64 bits a part, or dates."
    )


def data_variables(container: Container) -> list[str]:
    """The arrays that are there for their own sake, not to describe others."""
    arrays: dict[str, StoredArray | None] = {}
    for name in container.names:
        arrays[name] = None
        with suppress(TreefoldError):  # It is still a candidate, and choosing it gives the reason.
            arrays[name] = container.array(name)
    describing = set(_words(container.attrs, ["coordinates"]))
    for array in filter(None, arrays.values()):
        describing.update(array.dims or (), _words(array.attrs, _REFERENCES))
    return [
        name
        for name, array in arrays.items()
        if name.rpartition("/")[2] not in describing and (array is None or is_supported(array.dtype))
    ]


def ranks_of(container: Container, names: Iterable[str]) -> dict[str, int]:
    """Of those that it holds and that can be read."""
    ranks: dict[str, int] = {}
    for name in names:
        with suppress(TreefoldError):
            ranks |= {name: len(array.shape)} if (array := container.array(name)) else {}
    return ranks


def leading_variable(container: Container) -> str | None:
    ranks = ranks_of(container, data_variables(container))
    return max(ranks, key=ranks.__getitem__, default=None)


def only_variable(container: Container) -> str:
    if container.only is not None:
        return container.only
    names = container.names if len(container.names) < 2 else data_variables(container) or container.names
    if len(names) == 1:
        return names[0]
    if not names:
        raise invalid(f"{container.location} holds no arrays.")
    listing = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    raise invalid(f"{container.subject} has {len(names)} variables. Set `variable` to one of: {listing}.")


def _words(attrs: dict[str, Any], names: Iterable[str]) -> list[str]:
    texts = (attrs[name] for name in names if isinstance(attrs.get(name), str))
    return [word for text in texts for word in text.replace(":", " ").split()]


def _checked(name: str) -> str:
    path = name.strip("/")
    if ".." in path.split("/"):
        raise forbidden(f"The variable {brief(name)} leads out of its file. Write it as `group/name`.")
    if not is_plain(path) or len(path) > 1024:
        raise invalid(f"{brief(name)} cannot be a variable's name. Write it as `name` or `group/name`.")
    return path
