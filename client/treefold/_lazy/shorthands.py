"""xarray's further ways to select and relabel, in terms of the basic ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from treefold._lazy import labels, positions
from treefold._lazy.arguments import counts, named
from treefold._lazy.errors import Mistake, NotFound, OutOfRange, Unsupported, check_dims
from treefold._lazy.selecting import ByName, Selecting
from treefold._lazy.value import Value, along_itself, constant
from treefold_engine.errors import brief

T = TypeVar("T")


class Shorthands(Selecting[T]):
    @property
    def loc(self) -> Locator[T]:
        return Locator(self)

    def head(self, indexers: ByName | int = None, **keywords: int) -> T:
        return self._sliced(indexers, keywords, slice)

    def tail(self, indexers: ByName | int = None, **keywords: int) -> T:
        return self._sliced(indexers, keywords, lambda count: slice(-count, None) if count else slice(0))

    def thin(self, indexers: ByName | int = None, **keywords: int) -> T:
        return self._sliced(indexers, keywords, lambda count: slice(None, None, count))

    def _sliced(self, given: ByName | int, keywords: dict[str, int], cut: Callable[[int], slice]) -> T:
        dims = self._frame.dims
        given = 5 if given is None and not keywords else given
        chosen = dict.fromkeys(dims, given) if isinstance(given, int) else named(given, keywords)
        return self.isel({dim: cut(count) for dim, count in counts(chosen, dims, least=0).items()})

    def drop_sel(self, labels: ByName = None, **keywords: Any) -> T:
        kept = {}
        for dim, gone in named(labels, keywords).items():
            index, gone = self.get_index(dim), np.atleast_1d(np.asarray(gone))
            try:
                kept[dim] = np.flatnonzero(index.isin(index.drop(gone)))
            except KeyError:
                raise NotFound(f"Not all of {brief(gone.tolist())} are labels of {dim!r}.") from None
        return self.isel(kept)

    def reindex(self, indexers: ByName = None, **keywords: Any) -> T:
        """With exactly these labels, and missing where it lacks one. For the nearest, use `sel`."""
        chosen = named(indexers, keywords)
        check_dims(chosen, self.indexes)
        frames = [along_itself(dim, self._wanted(dim, given)) for dim, given in chosen.items()]

        def reindexed(value: Value) -> Value:
            for frame in frames:
                value = labels.reindexed(value, frame)
            return value

        return self._each(reindexed)

    def _wanted(self, dim: str, given: Any) -> Value:
        index = self.get_index(dim)
        if not index.is_unique:
            raise Mistake(f"Some labels of {dim!r} occur twice, so it cannot be reindexed.")
        return constant(np.asarray(given), [dim], self._frame.coords[dim].attrs)

    def swap_dims(self, dims_dict: ByName = None, **keywords: str) -> T:
        """Each dimension takes the name and the labels of a coordinate that lies along it."""
        swaps = named(dims_dict, keywords)
        check_dims(swaps, self._frame.dims)
        wanted = {old: self._named(new) for old, new in swaps.items()}
        for old, coordinate in wanted.items():
            if coordinate.dims != (old,) or coordinate.known is None:
                raise Mistake(f"{swaps[old]!r} is no coordinate along {old!r} alone.")

        def swapped(value: Value) -> Value:
            for old in (old for old in swaps if old in value.sizes):
                new, earlier = swaps[old], value.coords.get(old)
                value = positions.relabelled(positions.without(value, [new]), old, wanted[old])
                value = positions.renamed(value, old, new)
                if earlier is not None:
                    moved = replace(earlier, node=None, sizes={new: earlier.size})
                    value = replace(value, coords={**value.coords, old: moved})
            return value

        return self._each(swapped)

    def reset_coords(self, names: str | Iterable[str] | None = None, drop: bool = False) -> T:
        if not drop:
            raise Unsupported("Coordinates can only be dropped here. Give drop=True, or use .assign.")
        frame = self._frame
        return self.drop_vars(
            [name for name in frame.coords if name not in frame.sizes] if names is None else names
        )

    def chunk(self, *arguments: Any, **keywords: Any) -> T:
        """Changes nothing: the service chooses how to read."""
        return self.copy()

    def get_index(self, dim: str) -> Any:
        check_dims([dim], self._frame.dims)
        return self._frame.coordinate(dim).variable.to_index()


@dataclass(frozen=True)
class Locator(Generic[T]):
    """What `.loc` gives."""

    _owner: Shorthands[T]

    def __getitem__(self, key: Any) -> T:
        if isinstance(key, Mapping):
            return self._owner.sel(key)
        if self._owner._is_dataset:
            raise Unsupported("A dataset's .loc takes a dictionary of dimensions.")
        return self._owner.sel(by_position(key, self._owner._frame.dims))


def by_position(key: Any, dims: tuple[str, ...]) -> dict[str, Any]:
    """What stands between brackets, for each dimension."""
    parts = list(key) if isinstance(key, tuple) else [key]
    for place in [place for place, part in enumerate(parts) if part is ...][:1]:
        parts[place : place + 1] = [slice(None)] * (len(dims) + 1 - len(parts))
    if len(parts) > len(dims):
        raise OutOfRange(f"There are {len(parts)} indices for the dimensions {dims}.")
    return dict(zip(dims, parts, strict=False))


class Coordinates(MutableMapping[str, Any]):
    """What `.coords` gives. Setting one changes the array or dataset, as in xarray."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        if name in self._owner._variables:
            raise NotFound(f"{name!r} is a variable, not a coordinate.")
        return self._owner[name]

    def __setitem__(self, name: str, given: Any) -> None:
        self._owner._become(self._owner.assign_coords({name: given}))

    def __delitem__(self, name: str) -> None:
        self._owner._become(self._owner.drop_vars(self[name].name))

    def __contains__(self, name: object) -> bool:
        return name in self._owner._frame.coords

    def __iter__(self) -> Iterator[str]:
        yield from self._owner._frame.coords

    def __len__(self) -> int:
        return len(self._owner._frame.coords)

    def __repr__(self) -> str:
        return f"<treefold coordinates: {', '.join(self)}>"
