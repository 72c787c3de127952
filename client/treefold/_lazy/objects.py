"""The lazy array and the lazy dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from treefold._lazy import labels, running, showing
from treefold._lazy.arguments import named
from treefold._lazy.combining import Operand, frame_of
from treefold._lazy.computing import Computing
from treefold._lazy.date_accessor import Dates
from treefold._lazy.errors import Mistake, Unsupported, check_dims, not_computed
from treefold._lazy.methods import Dims
from treefold._lazy.operands import as_operand, described
from treefold._lazy.reducing import Op, is_end_of_calendar_dates
from treefold._lazy.shorthands import Coordinates, Shorthands, by_position
from treefold._lazy.value import Value, from_variable, from_xarray, within
from treefold._receiving.arrays import Array
from treefold_engine.errors import brief

if TYPE_CHECKING:
    from treefold._client import Client

ByName = Mapping[str, Any] | None


class LazyArray(Shorthands["LazyArray"], Computing["LazyArray"]):
    """One variable, with the methods of a DataArray. Nothing is read until `compute` or `submit`."""

    _is_dataset = False

    def __init__(self, client: Client, value: Value) -> None:
        self._client = client
        self._given = value
        self.name = value.name
        self.attrs = dict(value.attrs)
        """What is set here goes into the result."""

    @property
    def _frame(self) -> Value:
        if self.name != self._given.name or self.attrs != self._given.attrs:
            self._given = described(self._given, self.name, self.attrs)
        return self._given

    @property
    def _variables(self) -> dict[str, Value]:
        return {}

    @property
    def dims(self) -> tuple[str, ...]:
        return self._given.dims

    @property
    def shape(self) -> tuple[int, ...]:
        return self._given.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._given.dtype

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> int:
        return self._given.size

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def coords(self) -> MutableMapping[str, LazyArray]:
        return Coordinates(self)

    @property
    def dt(self) -> Dates[LazyArray, LazyDataset]:
        return Dates(self, partial(LazyDataset, self._client))

    @property
    def T(self) -> LazyArray:
        return self.transpose()

    @property
    def values(self) -> Array:
        """Only of labels, and of what follows from them alone: those are here already."""
        if self._given.known is None:
            raise not_computed("A NumPy array")
        return self._given.known.copy()

    data = values

    def to_numpy(self) -> Array:
        return self.values

    def item(self) -> Any:
        return self.values.item()

    def to_index(self) -> Any:
        return xr.Variable(self.dims, self.values).to_index().rename(self.name)

    def get_axis_num(self, dim: str) -> int:
        check_dims([dim], self.dims)
        return self.dims.index(dim)

    def compute(self, **fields: Any) -> xr.DataArray:
        """Run one job. `fields` are further ones, such as `deadline`."""
        return running.computed(self._client, [self._frame], fields)[0]

    def rename(self, new_name_or_name_dict: str | ByName = None, **names: str) -> LazyArray:
        if isinstance(new_name_or_name_dict, Mapping):
            return self._each(self._renamed(named(new_name_or_name_dict, names)))
        renamed = self._each(self._renamed(names))
        if new_name_or_name_dict is not None or not names:
            renamed.name = new_name_or_name_dict
        return renamed

    def assign_attrs(self, attrs: ByName = None, **keywords: Any) -> LazyArray:
        result = self.copy()
        result.attrs |= {**(attrs or {}), **keywords}
        return result

    def to_dataset(self, *, name: str | None = None) -> LazyDataset:
        title = name or self.name
        if title is None:
            raise Mistake("An array without a name makes no dataset. Give name=...")
        return LazyDataset(self._client, {title: self._frame})

    def __getitem__(self, key: Any) -> LazyArray:
        if isinstance(key, str):
            return LazyArray(self._client, self._named(key))
        if isinstance(key, Mapping):
            return self.isel(key)
        return self.isel(by_position(key, self.dims))

    def __setitem__(self, name: str, given: Any) -> None:
        if not isinstance(name, str):
            raise Unsupported("A lazy array's elements cannot be set. Use .where(keep, other).")
        self.coords[name] = given

    def _become(self, other: LazyArray) -> None:
        self._given = other._frame

    def __getattr__(self, name: str) -> Any:
        return _attribute(self, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.values, dtype)

    def __float__(self) -> float:
        return float(self.values)

    def __int__(self) -> int:
        return int(self.values)

    def __len__(self) -> int:
        if not self.dims:
            raise Unsupported("An array without dimensions has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[LazyArray]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return showing.text("LazyArray", self._frame, None, self.attrs)

    def _repr_html_(self) -> str:
        return showing.html("LazyArray", self._frame, None, self.attrs)

    def _outputs(self) -> dict[str, Value]:
        return {self.name or "result": self._frame}

    def _each(self, function: Callable[[Value], Value | None]) -> LazyArray:
        result = function(self._frame)
        assert result is not None
        return LazyArray(self._client, result)

    def _with(self, function: Callable[..., Value], *operands: Any) -> Any:
        wrapped = [self._wrap(each) for each in operands]
        for each in wrapped:
            if isinstance(each, LazyDataset):
                return each._with(function, *wrapped)
        return LazyArray(self._client, function(*map(self._operand, wrapped)))

    def _check(self, op: Op) -> None:
        if self.dtype.kind not in op.kinds and not is_end_of_calendar_dates(self._frame, op):
            raise Unsupported(f"{op.name} does not take {self.dtype} values.")

    def _reduce(self, op: Op, dim: Dims) -> LazyArray:
        result = super()._reduce(op, dim)
        if op.name.startswith("idx"):  # xarray names labels after their dimension.
            (result.name,) = set(self.dims) - set(result.dims)
        return result

    def _wrap(self, other: Any) -> Any:
        return _wrap(self._client, other)

    def _operand(self, other: Any) -> Operand:
        return _operand(self._client, other, self._given)


class LazyDataset(Shorthands["LazyDataset"], Computing["LazyDataset"]):
    """Variables on shared coordinates, with the methods of a Dataset. `client.open` gives one."""

    _is_dataset = True

    def __init__(self, client: Client, variables: Mapping[str, Value], attrs: ByName = None) -> None:
        self._client = client
        self.attrs = dict(attrs or {})
        self._hold(variables)

    def _hold(self, variables: Mapping[str, Value]) -> None:
        """Each variable gets all the coordinates that fit it, and gives way to one of its name."""
        self._shared = frame_of(list(variables.values()))
        coords = self._shared.coords
        self._arrays = {
            name: LazyArray(self._client, replace(value, name=name, coords=within(coords, value.dims)))
            for name, value in variables.items()
            if name not in coords
        }

    @property
    def _frame(self) -> Value:
        return self._shared

    @property
    def _variables(self) -> dict[str, Value]:
        return {name: array._frame for name, array in self._arrays.items()}

    @property
    def dims(self) -> Mapping[str, int]:
        return self.sizes

    @property
    def data_vars(self) -> Mapping[str, LazyArray]:
        return MappingProxyType(self._arrays)

    @property
    def coords(self) -> MutableMapping[str, LazyArray]:
        return Coordinates(self)

    @property
    def variables(self) -> Mapping[str, LazyArray]:
        return MappingProxyType({**self._arrays, **self.coords})

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.variables.values())

    def compute(self, **fields: Any) -> xr.Dataset:
        """Run one job for all the variables. `fields` are further ones, such as `deadline`."""
        return self._assembled(running.computed(self._client, list(self._variables.values()), fields))

    def assign(self, variables: ByName = None, **keywords: Any) -> LazyDataset:
        """A value may be a function of the dataset."""
        result = self.copy()
        for name, given in named(variables, keywords).items():
            result[name] = given(self) if callable(given) else given
        return result

    def assign_attrs(self, attrs: ByName = None, **keywords: Any) -> LazyDataset:
        return LazyDataset(self._client, self._variables, {**self.attrs, **(attrs or {}), **keywords})

    def rename(self, name_dict: ByName = None, **names: str) -> LazyDataset:
        given = named(name_dict, names)
        renamed = self._renamed(given)
        variables = {given.get(name, name): renamed(value) for name, value in self._variables.items()}
        return LazyDataset(self._client, variables, self.attrs)

    def rename_vars(self, name_dict: ByName = None, **names: str) -> LazyDataset:
        given = named(name_dict, names)
        for name in given.keys() & self.sizes.keys():
            raise Unsupported(f"{name!r} labels a dimension, and keeps its name. Use .rename for both.")
        return self.rename(given)

    def get(self, name: str, default: Any = None) -> Any:
        return self.variables.get(name, default)

    def map(self, func: Callable[..., Any], args: Iterable[Any] = (), **keywords: Any) -> LazyDataset:
        """With a function of lazy arrays applied to each variable."""
        return self._each(
            lambda value: self._value_of(func(LazyArray(self._client, value), *args, **keywords))
        )

    def keys(self) -> Iterable[str]:
        return self._arrays.keys()

    def values(self) -> Iterable[LazyArray]:
        return self._arrays.values()

    def items(self) -> Iterable[tuple[str, LazyArray]]:
        return self._arrays.items()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Mapping):
            return self.isel(key)
        if isinstance(key, list):
            return LazyDataset(self._client, {name: self._named(name) for name in key}, self.attrs)
        return self._arrays[key] if key in self._arrays else LazyArray(self._client, self._named(key))

    def __setitem__(self, name: str, given: Any) -> None:
        if name in self._shared.coords or name in self._shared.sizes:
            self.coords[name] = given
            return
        value = from_variable(xr.Variable(*given)) if isinstance(given, tuple) else self._value_of(given)
        value = labels.reindexed(value, self._shared)
        for dim in value.sizes.keys() & self._shared.sizes.keys():
            if value.sizes[dim] != self._shared.sizes[dim]:
                raise Mistake(f"{name!r} has length {value.sizes[dim]} along {dim!r}, not {self.sizes[dim]}.")
        coords = {**value.coords, **within(self._shared.coords, value.dims)}
        self._hold({**self._variables, name: replace(value, coords=coords)})

    def __delitem__(self, name: str) -> None:
        self._become(self.drop_vars(name))

    def _become(self, other: LazyDataset) -> None:
        self._hold(other._variables)

    def __getattr__(self, name: str) -> Any:
        return _attribute(self, name)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays or name in self._shared.coords

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return showing.text("LazyDataset", self._shared, self._variables, self.attrs)

    def _repr_html_(self) -> str:
        return showing.html("LazyDataset", self._shared, self._variables, self.attrs)

    def _assembled(self, arrays: list[xr.DataArray]) -> xr.Dataset:
        coords = {name: each.variable for array in arrays for name, each in array.coords.items()}
        variables = {name: array.variable for name, array in zip(self._arrays, arrays, strict=True)}
        return xr.Dataset(variables, coords, self.attrs)

    def _outputs(self) -> dict[str, Value]:
        return self._variables

    def _each(self, function: Callable[[Value], Value | None]) -> LazyDataset:
        results = {name: function(value) for name, value in self._variables.items()}
        return LazyDataset(self._client, {name: each for name, each in results.items() if each}, self.attrs)

    def _with(self, function: Callable[..., Value], *operands: Any) -> LazyDataset:
        wrapped = [self._wrap(each) for each in operands]
        datasets = [each for each in wrapped if isinstance(each, LazyDataset)]
        names = [name for name in datasets[0] if all(name in each._arrays for each in datasets)]
        if not names:
            raise Mistake(f"The datasets share no variable: {brief([list(each) for each in datasets], 200)}.")
        arrays = [each for each in wrapped if isinstance(each, LazyArray)]
        cut = labels.cut_to_shared([each._frame for each in datasets] + [each._frame for each in arrays])

        def result(name: str) -> Value:
            picked = (each[name] if isinstance(each, LazyDataset) else each for each in wrapped)
            chosen = map(self._operand, picked)
            return function(*(cut(each) if isinstance(each, Value) else each for each in chosen))

        return LazyDataset(self._client, {name: result(name) for name in names}, self.attrs)

    def _wrap(self, other: Any) -> Any:
        return _wrap(self._client, other)

    def _operand(self, other: Any) -> Operand:
        return _operand(self._client, other, None)


def _attribute(owner: LazyArray | LazyDataset, name: str) -> Any:
    if name.startswith("_"):
        raise owner._lacks(name)
    if name in owner._names():
        return owner[name]
    if name in owner.attrs:
        return owner.attrs[name]
    raise owner._lacks(name, owner._names())


def _wrap(client: Client, other: Any) -> Any:
    if isinstance(other, LazyArray | LazyDataset) and other._client.url != client.url:
        raise Mistake(
            f"One operand is on {client.url} and another on {other._client.url}. Compute one first."
        )
    if isinstance(other, xr.Dataset):
        variables = {str(name): from_xarray(each) for name, each in other.items()}
        return LazyDataset(client, variables, other.attrs)
    return LazyArray(client, from_xarray(other)) if isinstance(other, xr.DataArray) else other


def _operand(client: Client, other: Any, beside: Value | None) -> Operand:
    other = _wrap(client, other)
    if isinstance(other, LazyDataset):
        raise Unsupported(f"This takes one array, not a dataset. Pick one of: {brief(list(other), 200)}.")
    return other._frame if isinstance(other, LazyArray) else as_operand(other, beside)


def compute_all(lazies: tuple[Any, ...], fields: dict[str, Any]) -> tuple[Any, ...]:
    for each in lazies:
        if not isinstance(each, LazyArray | LazyDataset):
            raise Unsupported(f"treefold.compute takes lazy arrays and datasets, not {brief(each)}.")
        lazies[0]._wrap(each)
    if not lazies:
        return ()
    values = [value for each in lazies for value in each._outputs().values()]
    arrays = iter(running.computed(lazies[0]._client, values, fields))
    return tuple(
        each._assembled([next(arrays) for _ in each]) if isinstance(each, LazyDataset) else next(arrays)
        for each in lazies
    )
