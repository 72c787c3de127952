"""The array that xarray holds. NumPy's calls on it are recorded, or else run on its downloaded values."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from treefold._array import elementwise, indexing, layout
from treefold._array.fallback import download, note_node
from treefold._array.nodes import Node, Shape, Unsupported, constant
from treefold_engine.dtypes import Array, DType, is_supported

F = TypeVar("F", bound=Callable[..., Any])

_RECORDERS: dict[Any, Callable[..., Any]] = {}
_LIKE_FUNCTIONS = (
    *("all", "any", "argmax", "argmin", "clip", "conj", "conjugate", "cumprod", "cumsum", "diagonal", "dot"),
    *("max", "mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum", "swapaxes", "take"),
    *("trace", "var"),
)
"""Methods that take what NumPy's function of their name does."""
_IN_PLACE = ("copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal", "at", "fill")
_SORTS_IN_PLACE = (np.ndarray.sort, np.ndarray.partition)
_AS_REDUCTIONS = {"add": np.sum, "multiply": np.prod, "maximum": np.max, "minimum": np.min}


def records(*functions: Any) -> Callable[[F], F]:
    """Register what stands in for NumPy's functions. It may raise `Unsupported`, or lack rare options."""

    def register(recorder: F) -> F:
        _RECORDERS.update(dict.fromkeys(functions, recorder))
        return recorder

    return register


class LazyArray(NDArrayOperatorsMixin):
    """Values that the service will compute. Assigning to it changes no other array, nor any file."""

    __slots__ = ("node",)
    __array_priority__ = 20

    def __init__(self, node: Node) -> None:
        note_node()
        self.node = node

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def nbytes(self) -> int:
        return self.node.nbytes

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def chunks(self) -> tuple[Shape, ...]:
        """One, since the service cuts the work itself. xarray computes only arrays that have some."""
        return tuple((length,) for length in self.shape)

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def flat(self) -> Any:
        return np.asarray(self).flat

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order)

    def astype(self, dtype: Any, order: Any = "K", casting: Any = "unsafe", **_: Any) -> Any:
        if not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {dtype!r} by the rule {casting!r}"
            )
        try:
            return LazyArray(elementwise.cast(self.node, dtype))
        except Unsupported:
            return in_numpy(np.ndarray.astype, (self, dtype), {}, f"astype({np.dtype(dtype).name})")

    def copy(self, order: Any = "C") -> LazyArray:
        return LazyArray(self.node)

    def rechunk(self, *arguments: Any, **options: Any) -> LazyArray:
        return self.copy()

    def compute(self) -> Array:
        return download([self.node])[0]

    def item(self, *index: Any) -> Any:
        return self.compute().item(*index)

    def tolist(self) -> Any:
        return self.compute().tolist()

    def __getattr__(self, name: str) -> Any:
        if name in _LIKE_FUNCTIONS:
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not callable(method := getattr(np.ndarray, name, None)):
            raise AttributeError(f"A lazy array has no attribute {name!r}")
        return lambda *arguments, **options: in_numpy(method, (self, *arguments), options)

    def __getitem__(self, key: Any) -> Any:
        try:
            return LazyArray(indexing.selected(self.node, _entries(key)))
        except Unsupported:
            pass
        # A mask decides the result's shape, so it is needed here. The array that it picks from may not be.
        key = in_numpy(lambda known: known, (key,), {}, "Indexing by a mask")
        try:
            return LazyArray(indexing.selected(self.node, _entries(key)))
        except Unsupported:
            return in_numpy(np.ndarray.__getitem__, (self, key), {}, "Indexing")

    def __setitem__(self, key: Any, value: Any) -> None:
        value = getattr(value, "variable", value)
        value = value.data if hasattr(value, "dims") else value
        try:
            given = value.node if isinstance(value, LazyArray) else node_of(np.asarray(value, self.dtype))
            note_node()
            self._become(indexing.assigned(self.node, _entries(key), given))
        except Unsupported:
            in_numpy(np.ndarray.__setitem__, (self, key, value), {}, "Assigning by position")

    def _become(self, node: Node) -> None:
        self.node = with_client(node, self.node)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(map(_outranks_us, (*inputs, *options.get("out", ())))):
            return NotImplemented
        try:
            return _recorded_ufunc(ufunc, method, inputs, dict(options))
        except Unsupported:
            name = f"numpy.{ufunc.__name__}" + ("" if method == "__call__" else f".{method}")
            return in_numpy(getattr(ufunc, method), inputs, options, name)

    def __array_function__(
        self, function: Any, types: Sequence[type], arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        if any(each.__module__.startswith("pint") for each in types):
            return NotImplemented
        given = {name: value for name, value in options.items() if name != "out" or value is not None}
        try:
            recorder = _RECORDERS[function]
            _signature(recorder).bind(*arguments, **given)
        except (KeyError, TypeError):
            return in_numpy(function, arguments, options)
        try:
            result = recorder(*arguments, **given)
        except Unsupported:
            return in_numpy(function, arguments, options)
        return LazyArray(with_client(result, self.node)) if isinstance(result, Node) else result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(download([self.node])[0], dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        """Single elements come from one job, and not from one each."""
        return iter(np.asarray(self)) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.compute() if self.size == 1 else np.empty(min(self.size, 2)))

    def __float__(self) -> float:
        return float(self._only())

    def __int__(self) -> int:
        return int(self._only())

    def __complex__(self) -> complex:
        return complex(self._only())

    def __index__(self) -> int:
        return self._only().__index__()

    def _only(self) -> Array:
        if self.size != 1:
            raise TypeError("only length-1 arrays can be converted to Python scalars")
        return self.compute()

    def __format__(self, spec: str) -> str:
        return format(self.compute(), spec) if spec and not self.shape else super().__format__(spec)

    def __copy__(self) -> LazyArray:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> LazyArray:
        return self.copy()

    def __reduce__(self) -> Any:
        """It is pickled as its values, since a client's connections and token should not travel."""
        return in_numpy(np.ndarray.__reduce__, (self,), {}, "Pickling")

    def __dask_tokenize__(self) -> bytes:
        return self.node.digest

    def __repr__(self) -> str:
        return f"treefold.array<shape={self.shape}, dtype={self.dtype}>"

    def _repr_inline_(self, width: int) -> str:
        return "treefold.array"


_signature = functools.cache(inspect.signature)


def with_client(node: Node, beside: Node) -> Node:
    """What is made of constants alone, as `zeros_like` is, stays with the service of its model."""
    return node if node.client else replace(node, client=beside.client)


def node_of(value: Any) -> Node:
    return value.node if isinstance(value, LazyArray) else layout.from_values(value)


def operand_of(value: Any) -> elementwise.Operand:
    return value if type(value) in (int, float, complex) else node_of(value)


def _entries(key: Any) -> list[Any]:
    return [
        each.node if isinstance(each, LazyArray) else each for each in (key if type(key) is tuple else [key])
    ]


def _outranks_us(value: Any) -> bool:
    """Labelled arrays and quantities wrap ours."""
    is_ours = isinstance(value, LazyArray | np.ndarray) or type(value).__module__.startswith("dask.")
    return not is_ours and hasattr(type(value), "__array_ufunc__")


def _recorded_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if method == "reduce" and ufunc.__name__ in _AS_REDUCTIONS:
        return _AS_REDUCTIONS[ufunc.__name__](*inputs, **{"axis": 0, **options})  # type: ignore[operator]
    (target, *others), dtype = options.pop("out", (None,)), options.pop("dtype", None)
    if method != "__call__" or options or others or not isinstance(target, LazyArray | None):
        raise Unsupported
    if ufunc is np.divmod:
        return np.floor_divide(*inputs), np.remainder(*inputs)
    if ufunc in _RECORDERS:
        node = _RECORDERS[ufunc](*inputs)
    else:
        operands = list(map(operand_of, inputs))
        if dtype is not None:
            if np.dtype(dtype).kind != "f":
                raise Unsupported
            operands = [elementwise.cast(node_of(each), dtype) for each in inputs]
        node = elementwise.ufunc(ufunc.__name__, *operands)
    if target is None:
        return LazyArray(node)
    if not np.can_cast(node.dtype, target.dtype, "same_kind"):
        raise TypeError(
            f"Cannot cast ufunc {ufunc.__name__!r} output from {node.dtype!r} to {target.dtype!r}"
        )
    target._become(layout.broadcast(elementwise.cast(node, target.dtype), target.shape))
    return target


def in_numpy(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    name: str | None = None,
) -> Any:
    """Call it on the values of its lazy arguments, which come from one job."""
    lazies = list({id(each): each for each in _lazy_within([arguments, options])}.values())
    own = getattr(function, "__name__", "")
    name = name or f"{getattr(function, '__module__', 'numpy.ndarray')}.{own}"
    values = dict(zip(map(id, lazies), download([each.node for each in lazies], name), strict=True))
    result = function(*_replaced(arguments, values), **_replaced(options, values))
    writes = own in (*_IN_PLACE, "__setitem__") or function in _SORTS_IN_PLACE
    for target in _lazy_within([options.get("out"), arguments[:1] if writes else ()]):
        target._become(constant(values[id(target)]))
    return result


def _lazy_within(value: Any) -> Iterator[LazyArray]:
    if isinstance(value, LazyArray):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _lazy_within(each)


def _replaced(value: Any, values: Mapping[int, Array]) -> Any:
    if isinstance(value, LazyArray):
        return values[id(value)]
    if isinstance(value, dict):
        return {key: _replaced(each, values) for key, each in value.items()}
    if not isinstance(value, list | tuple) or next(_lazy_within(value), None) is None:
        return value
    return (list if isinstance(value, list) else tuple)(_replaced(each, values) for each in value)


def can_be_lazy(values: Any) -> bool:
    return isinstance(values.dtype, np.dtype) and is_supported(values.dtype)
