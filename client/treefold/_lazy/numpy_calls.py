"""NumPy's functions, called on a lazy array."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from treefold._lazy import elementwise
from treefold._lazy.base import Base
from treefold._lazy.combining import UNNAMED, Operand
from treefold._lazy.errors import Mistake, Unsupported
from treefold._lazy.value import Value
from treefold_engine.errors import brief

T = TypeVar("T")

_NUMPY_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "min", "max", "all", "any")


class NumpyCalls(Base[T]):
    def _apply(self, name: str, *operands: Any) -> T:
        return self._with(partial(elementwise.apply, name), *operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> T:
        """The result has the first array's name, as in xarray."""
        if method != "__call__" or options:
            raise Unsupported(f"Lazy arrays take np.{ufunc.__name__} as a plain call, with no keywords.")

        def apply(*given: Operand) -> Value:
            names = (each.name for each in given if isinstance(each, Value) and each.name != UNNAMED)
            return replace(elementwise.apply(ufunc.__name__, *given), name=next(names, None))

        return self._with(apply, *operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = {"amin": "min", "amax": "max", "around": "round"}.get(function.__name__, function.__name__)
        if name in ("shape", "ndim", "size"):
            return getattr(self, name)
        if name in ("round", "clip", "isin") and arguments[0] is self:
            return getattr(self, name)(*arguments[1:], *options.values())
        if name in ("where", "real", "imag") and len(arguments) == (3 if name == "where" else 1):
            return self._apply(name, *arguments)
        nearest = name.removeprefix("nan")
        if nearest in _NUMPY_REDUCTIONS and arguments[0] is self and not self._is_dataset:
            return self._as_numpy_does(nearest, *arguments[1:], **options)
        given = (*arguments, *options.values())
        are_known = all(each._frame.known is not None for each in given if isinstance(each, Base))
        if are_known and any(each is self for each in given):
            labelled = [np.asarray(each) if isinstance(each, Base) else each for each in given]
            keywords = dict(zip(options, labelled[len(arguments) :], strict=True))
            return function(*labelled[: len(arguments)], **keywords)
        remedy = f"Use the method .{nearest}()" if hasattr(type(self), nearest) else "Call .compute() first"
        raise Unsupported(f"Lazy arrays have no np.{name}. {remedy}.")

    def _as_numpy_does(self, method: str, axis: Any = None, **options: Any) -> Any:
        """As on a DataArray, `np.mean` skips what is missing too."""
        if options.keys() - {"ddof"}:
            raise Unsupported(f"np.{method} takes only an axis here. Use the method .{method}().")
        dims = self._frame.dims
        try:
            chosen = None if axis is None else [dims[each] for each in np.atleast_1d(axis)]
        except (IndexError, TypeError):
            raise Mistake(f"{brief(axis)} is no axis of {dims}.") from None
        return getattr(self, method)(chosen, **options)
