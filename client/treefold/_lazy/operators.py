"""Python's operators, as the NumPy functions that they stand for."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from xarray.core.groupby import GroupBy

from treefold._lazy.errors import Unsupported

T = TypeVar("T", covariant=True)


def _forward(name: str) -> Callable[["Operators[T]", Any], T]:
    return lambda self, other: self._apply(name, self, other)


def _reflected(name: str) -> Callable[["Operators[T]", Any], T]:
    return lambda self, other: self._apply(name, other, self)


@functools.cache
def _deferred_to(kind: type) -> type:
    return type(kind.__name__, (kind, GroupBy), {"__module__": kind.__module__})


class Operators(ABC, Generic[T]):
    @abstractmethod
    def _apply(self, name: str, *operands: Any) -> T: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # xarray's operators have no protocol for giving way. In `data_array * lazy` they do so only for a
        # few classes of their own, of which GroupBy is the plainest.
        return _deferred_to(type(self))

    @property
    def groupers(self) -> NoReturn:
        """Not for users: xarray's functions ask a GroupBy for it before they would read any values."""
        raise Unsupported(
            "xarray's own functions need values. Use a lazy array's method, such as .where or .corr, "
            "or np.where, or call .compute() first."
        )

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]

    def __neg__(self) -> T:
        return self._apply("negative", self)

    def __pos__(self) -> T:
        return self._apply("positive", self)

    def __abs__(self) -> T:
        return self._apply("absolute", self)

    def __invert__(self) -> T:
        return self._apply("invert", self)
