"""The methods that pick, move and relabel elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from types import EllipsisType
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from treefold._lazy import elementwise, labels, positions, reducing
from treefold._lazy.arguments import counts, named
from treefold._lazy.base import Base
from treefold._lazy.errors import Mistake, Unsupported, check_dims, not_computed
from treefold._lazy.methods import Dims
from treefold._lazy.scopes import chosen_dims
from treefold._lazy.value import Value, constant, from_variable, is_same
from treefold_engine.errors import brief, suggest

T = TypeVar("T")
ByName = Mapping[str, Any] | None


class Selecting(Base[T]):
    def isel(self, indexers: ByName = None, drop: bool = False, **keywords: Any) -> T:
        chosen = named(indexers, keywords)
        check_dims(chosen, self._frame.dims)
        return self._select(labels.isel, chosen, drop)

    def sel(
        self,
        indexers: ByName = None,
        method: str | None = None,
        tolerance: Any = None,
        drop: bool = False,
        **keywords: Any,
    ) -> T:
        chosen, frame = named(indexers, keywords), self._frame
        along_one = [name for name, each in frame.coords.items() if len(each.dims) == 1]
        check_dims(chosen, dict.fromkeys([*frame.dims, *along_one]))
        return self._select(partial(labels.sel, how=method, tolerance=tolerance), chosen, drop)

    def _select(self, select: Callable[[Value, str, Any], Value], chosen: dict[str, Any], drop: bool) -> T:
        indexers = {dim: self._indexer(given) for dim, given in chosen.items()}

        def selected(value: Value) -> Value:
            before = value.coords
            for dim, indexer in indexers.items():
                value = select(value, dim, indexer)
            gone = [
                name
                for name, each in value.coords.items()
                if drop and name in before and before[name].dims and not each.dims
            ]
            return positions.without(value, gone)

        return self._each(selected)

    def _indexer(self, given: Any) -> Any:
        if isinstance(given, slice):
            return slice(self._end(given.start), self._end(given.stop), given.step)
        return self._value_of(given) if isinstance(given, Base | xr.DataArray) else given

    def _end(self, given: Any) -> Any:
        end = self._indexer(given)
        if isinstance(end, Value) and end.known is None:
            raise not_computed("The end of a slice")
        return end.variable.values[()] if isinstance(end, Value) else end

    def squeeze(self, dim: Dims = None, drop: bool = False) -> T:
        sizes = self._frame.sizes
        dims = chosen_dims(dim, sizes, [name for name in sizes if sizes[name] == 1])
        for name in dims:
            if sizes[name] != 1:
                raise Mistake(
                    f"{name!r} has length {sizes[name]}, and only a length of 1 can be squeezed out."
                )
        return self.isel(dict.fromkeys(dims, 0), drop)

    def sortby(self, variables: Any, ascending: bool = True) -> T:
        given = variables if isinstance(variables, list) else [variables]
        keys = [self._named(each) if isinstance(each, str) else self._value_of(each) for each in given]
        if any(key.known is None or len(key.dims) != 1 for key in keys):
            raise Unsupported("sortby takes coordinates that lie along one dimension.")
        orders = {
            dim: np.lexsort([key.variable.values for key in reversed(keys) if key.dims == (dim,)])
            for dim in dict.fromkeys(key.dims[0] for key in keys)
        }
        return self.isel({dim: order if ascending else order[::-1] for dim, order in orders.items()})

    def shift(self, shifts: ByName = None, fill_value: Any = None, **keywords: int) -> T:
        moves = counts(named(shifts, keywords), self._frame.dims)

        def shifted(value: Value) -> Value:
            dims = [dim for dim in moves if dim in value.sizes]
            result = elementwise.with_gaps(value) if dims and fill_value is None else value
            for dim in dims:
                result = positions.shifted(result, dim, moves[dim])
                if fill_value is not None:
                    came_from = np.arange(value.sizes[dim]) - moves[dim]
                    is_inside = constant((came_from >= 0) & (came_from < value.sizes[dim]), [dim])
                    result = elementwise.choose(is_inside, result, elementwise.cast(fill_value, value.dtype))
            return elementwise.like(value, result)

        return self._each(shifted)

    def roll(self, shifts: ByName = None, roll_coords: bool = False, **keywords: int) -> T:
        frame = self._frame
        moves = counts(named(shifts, keywords), frame.dims)
        orders = {dim: np.roll(np.arange(frame.sizes[dim]), count) for dim, count in moves.items()}

        def rolled(value: Value) -> Value:
            result = value
            for dim, order in orders.items():
                result = positions.take(result, dim, order)
                if not roll_coords and value.labels(dim) is not None:
                    result = positions.relabelled(result, dim, value.coords[dim])
            return result if roll_coords else replace(result, coords=value.coords)

        return self._each(rolled)

    def diff(self, dim: str, n: int = 1, *, label: str = "upper") -> T:
        counts({dim: n}, self._frame.dims, least=0)
        if label not in ("upper", "lower"):
            raise Mistake(f"label is 'upper' or 'lower', not {brief(label)}.")

        def differences(value: Value) -> Value:
            for _ in range(n):
                value = reducing.differences(value, dim, label == "lower")
            return value

        return self._each(differences)

    def transpose(self, *dims: str | EllipsisType) -> T:
        known = self._frame.dims
        listed = [dim for dim in dims if dim is not ...]
        check_dims(listed, known)
        rest = [dim for dim in known if dim not in listed]
        if dims and rest and ... not in dims:
            raise Mistake(f"transpose needs every dimension. Add {rest}, or an ellipsis.")

        def transposed(value: Value) -> Value:
            others = [dim for dim in value.dims if dim not in listed]
            order = [each for dim in dims for each in (others if dim is ... else [dim])]
            return positions.spelled_in_order(positions.transposed(value, order or list(value.dims[::-1])))

        return self._each(transposed)

    def broadcast_like(self, other: Any) -> T:
        frame = self._wrap(other)._frame
        return self._each(lambda value: reducing.in_order_of(elementwise.broadcast(value, frame), frame.dims))

    def assign_coords(self, coords: ByName = None, **keywords: Any) -> T:
        """New labels for a dimension, or a further coordinate."""
        given = {name: self._coordinate(name, each) for name, each in named(coords, keywords).items()}

        def assigned(value: Value) -> Value:
            for name, coordinate in given.items():
                if name in value.sizes:
                    is_there = name in value.coords and is_same(value.coords[name], coordinate)
                    value = value if is_there else positions.relabelled(value, name, coordinate)
                elif set(coordinate.dims) <= set(value.dims):
                    value = replace(value, coords={**value.coords, name: coordinate.as_coordinate()})
            return value

        return self._each(assigned)

    def _coordinate(self, name: str, given: Any) -> Value:
        given = given(self) if callable(given) else given
        sizes = self._frame.sizes
        if isinstance(given, Base | xr.DataArray):
            coordinate = self._value_of(given)
        elif isinstance(given, tuple):
            coordinate = from_variable(xr.Variable(*given))
        else:
            coordinate = from_variable(xr.Variable([name][: np.ndim(given)], given))
        check_dims(coordinate.dims, sizes)
        has_other_size = any(sizes[dim] != size for dim, size in coordinate.sizes.items())
        if has_other_size or (name in sizes and coordinate.dims != (name,)):
            raise Mistake(f"{name!r} has the sizes {dict(coordinate.sizes)}, which do not fit {dict(sizes)}.")
        if name in sizes and coordinate.known is None:
            raise not_computed(f"Labelling {name!r}")
        return coordinate

    def drop_vars(self, names: str | Iterable[str], *, errors: str = "raise") -> T:
        gone = [names] if isinstance(names, str) else list(names)
        for name in gone if errors == "raise" else ():
            self._named(name)
        variables = self._variables
        return self._each(
            lambda value: (
                None if value.name in gone and value.name in variables else positions.without(value, gone)
            )
        )

    def _renamed(self, names: Mapping[str, str]) -> Callable[[Value], Value]:
        """What gives a variable's dimensions and coordinates their new names."""
        known = self._names()
        for old, new in names.items():
            if old not in known:
                raise Mistake(f"There is nothing called {brief(old)} to rename. {suggest(old, known)}")
            if (new in known and new not in names) or list(names.values()).count(new) > 1:
                raise Mistake(f"The name {new!r} is taken. Choose another.")
        is_swapping = any(new != old and new in names for old, new in names.items())
        if is_swapping:
            turns = [{old: f"{old} " for old in names}, {f"{old} ": new for old, new in names.items()}]
        else:
            turns = [dict(names)]

        def renamed(value: Value) -> Value:
            for turn in turns:
                for old, new in turn.items():
                    value = positions.renamed(value, old, new)
            return value

        return renamed
