"""What a lazy array and a lazy dataset share: their names, their operands, and running them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from treefold._lazy import running
from treefold._lazy.combining import Operand
from treefold._lazy.dates import date_part
from treefold._lazy.errors import Lacking, NotFound, not_computed
from treefold._lazy.methods import Reductions
from treefold._lazy.operators import Operators
from treefold._lazy.reducing import Op
from treefold._lazy.value import Value
from treefold_engine.errors import brief, suggest

if TYPE_CHECKING:
    from treefold._client import Client
    from treefold._job import Job
    from treefold._plan import Plan

T = TypeVar("T")


class Base(Reductions[T], Operators[T]):
    """`T` is the class itself."""

    _client: Client
    _is_dataset: bool

    @property
    @abstractmethod
    def _frame(self) -> Value:
        """Its sizes and coordinates."""

    @property
    @abstractmethod
    def _variables(self) -> dict[str, Value]:
        """A dataset's variables. An array has none."""

    @abstractmethod
    def _outputs(self) -> dict[str, Value]: ...

    @abstractmethod
    def _each(self, function: Callable[[Value], Value | None]) -> T:
        """With `function` applied to each variable. A dataset leaves out those that give None."""

    @abstractmethod
    def _with(self, function: Callable[..., Value], *operands: Any) -> T:
        """With `function` applied to operands that are lazy or not, variable by variable."""

    @abstractmethod
    def _wrap(self, other: Any) -> Any:
        """xarray's objects as lazy ones. Anything else stays as it is."""

    @abstractmethod
    def _operand(self, other: Any) -> Operand: ...

    def _check(self, op: Op) -> None:
        """Refuse an op that cannot take it."""

    @property
    def sizes(self) -> Mapping[str, int]:
        return MappingProxyType(dict(self._frame.sizes))

    @property
    def indexes(self) -> Mapping[str, Any]:
        """The labels of each dimension that has them, as pandas or cftime indexes."""
        frame = self._frame
        return {dim: frame.index(dim) for dim in frame.dims if frame.labels(dim) is not None}

    def to_job(self, **fields: Any) -> dict[str, Any]:
        """The job as JSON. `fields` are further ones, such as `output`. Large operands are uploaded."""
        return running.as_json(self._client, running.job_for(self._outputs()) | fields)

    def plan(self, **fields: Any) -> Plan:
        """What the job would read and need, without running it."""
        return self._client.plan(**running.job_for(self._outputs()), **fields)

    def submit(self, **fields: Any) -> Job:
        """Start the job and return at once. `fields` are further ones, such as `output`."""
        return self._client.submit(**running.job_for(self._outputs()), **fields)

    def _value_of(self, other: Any) -> Value:
        operand = self._operand(other)
        return operand if isinstance(operand, Value) else self._value_of(np.asarray(operand))

    def pipe(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    def copy(self, deep: bool = True) -> T:
        return self._each(lambda value: value)

    def __copy__(self) -> T:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> T:
        return self.copy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """There is nothing to close. The client stays open."""

    def __setattr__(self, name: str, given: Any) -> None:
        """A new attribute would only hide the variable of its name."""
        if not name.startswith("_") and name not in ("name", "attrs"):
            raise Lacking(f"Cannot set .{name}. For a variable or a coordinate, write x[{name!r}] = ...")
        object.__setattr__(self, name, given)

    def __bool__(self) -> bool:
        raise not_computed("A truth value")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise not_computed("A NumPy array")

    def __dir__(self) -> Iterable[str]:
        names = {*object.__dir__(self), *(name for name in self._names() if name.isidentifier())}
        return names - {"groupers"}

    def _ipython_key_completions_(self) -> list[str]:
        return self._names()

    def _names(self) -> list[str]:
        frame = self._frame
        return list(dict.fromkeys([*self._variables, *frame.coords, *frame.dims]))

    def _named(self, name: str) -> Value:
        """A variable, a coordinate, or a part of one's dates."""
        frame, variables = self._frame, self._variables
        if name in variables:
            return variables[name]
        if name in frame.coords or name in frame.sizes:
            return frame.coordinate(name)
        dates, _, part = str(name).rpartition(".")
        if dates in self._names():
            return date_part(self._named(dates), part)
        raise NotFound(
            f"There is no variable or coordinate {brief(name)}. {suggest(dates or part, self._names())}"
        )
