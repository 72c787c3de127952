"""Which variables the files of a source hold between them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.labels.variable import is_plain
from treefold_workers.formats.container import Candidate, Container, StoredArray
from treefold_workers.formats.layouts.prefetch import side_by_side
from treefold_workers.sources.file_variable import data_variables


class _Derived(Container):
    def __init__(self, first: Container) -> None:
        super().__init__(Candidate(first.location, None, b"", first.limits))
        self.first, self.format = first, first.format

    @classmethod
    def recognise(cls, candidate: Candidate) -> Self | None:
        return None

    def _read_attrs(self) -> dict[str, Any]:
        return self.first.attrs


class Holdings(_Derived):
    """Each array is that of the first file which has it. Other files are only asked once they have to be."""

    def __init__(self, files: Sequence[Container]) -> None:
        super().__init__(files[0])
        self._files, self.only = files, files[0].only

    @cached_property
    def _exemplars(self) -> list[Container]:
        """One of each kind of file."""
        if len(self._files) == 1 or self.only is not None:
            return [self.first]
        signatures = side_by_side(lambda file: file.signature, self._files, self.remote)
        kinds: dict[Hashable, Container] = {}
        for signature, file in zip(signatures, self._files, strict=True):
            kinds.setdefault(signature, file)
        return [file.exemplar for file in kinds.values()]

    @property
    def subject(self) -> str:
        others = len(self._files) - 1
        return f"{self.location}, with the {others:,} after it," if others else str(self.location)

    @property
    def aliases(self) -> list[str]:
        return self.first.aliases

    def holder(self, name: str) -> Container | None:
        if self.first.array(name) is not None:
            return self.first
        return next((file for file in self._exemplars if file.array(name) is not None), None)

    def attrs_of_group(self, path: str) -> dict[str, Any]:
        inside = (name for name in self.names if name.startswith(f"{path}/"))
        return (self.holder(next(inside, path)) or self.first).attrs_of_group(path)

    def _list_names(self) -> list[str]:
        names = list(self.first.names)
        for file in self._exemplars[1:]:
            with suppress(TreefoldError):  # Not every store can be listed.
                names += file.names
        return list(dict.fromkeys(names))

    def _read_array(self, name: str) -> StoredArray | None:
        holder = self.holder(name)
        return holder.array(name) if holder else None


class Renamed(_Derived):
    """A file whose one variable is called what `{variable}` found in its name."""

    def __init__(self, file: Container, name: str) -> None:
        super().__init__(file)
        if not is_plain(name):
            raise invalid(f"{brief(name)} in the name of {file.location} cannot be a variable's name.")
        self._name = name

    @property
    def signature(self) -> Hashable:
        return self._name, self.first.signature

    @cached_property
    def exemplar(self) -> Container:
        exemplar = self.first.exemplar
        return self if exemplar is self.first else Renamed(exemplar, self._name)

    @cached_property
    def _path(self) -> str:
        if self.first.only is not None:
            return self.first.only
        names = data_variables(self.first.exemplar)
        if self._name in names or len(names) == 1:
            return self._name if self._name in names else names[0]
        raise invalid(
            f"{{variable}} names a file's one variable, but {self.location} has {len(names)}, and none is "
            f"called {brief(self._name)}. Write * in its place."
        )

    def _list_names(self) -> list[str]:
        names = [self._path] if self.first.only is not None else self.first.names
        group = self._path.rpartition("/")[0]
        return [self._name if name == self._path else name.removeprefix(f"{group}/") for name in names]

    def _read_array(self, name: str) -> StoredArray | None:
        if name == self._name:
            return self.first.array(self._path)
        group = self._path.rpartition("/")[0]
        paths = [f"{group}/{name}", name] if group else [name]
        found = (self.first.array(path) for path in paths if path != self._path and self.first.only != "")
        return next(filter(None, found), None)
