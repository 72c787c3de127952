"""A stand-in for a number that records what is done to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from treefold_engine.errors import brief, invalid, suggest


def operator(template: str, flipped: bool = False) -> Callable[[Traced, Any], Traced]:
    def method(self: Traced, other: Any) -> Traced:
        return Traced(template, other, self) if flipped else Traced(template, self, other)

    return method


class Traced:
    """`template` is text in the reducer language, with `{}` where each of the `arguments` goes."""

    def __init__(self, template: str, *arguments: Any) -> None:
        self._template = template
        self._arguments: tuple[Traced, ...] = tuple(traced(argument) for argument in arguments)

    __add__, __radd__ = operator("({} + {})"), operator("({} + {})", flipped=True)
    __sub__, __rsub__ = operator("({} - {})"), operator("({} - {})", flipped=True)
    __mul__, __rmul__ = operator("({} * {})"), operator("({} * {})", flipped=True)
    __truediv__, __rtruediv__ = operator("({} / {})"), operator("({} / {})", flipped=True)
    __floordiv__, __rfloordiv__ = operator("({} // {})"), operator("({} // {})", flipped=True)
    __mod__, __rmod__ = operator("({} % {})"), operator("({} % {})", flipped=True)
    __pow__, __rpow__ = operator("({} ** {})"), operator("({} ** {})", flipped=True)
    __and__, __rand__ = operator("({} & {})"), operator("({} & {})", flipped=True)
    __or__, __ror__ = operator("({} | {})"), operator("({} | {})", flipped=True)
    __xor__, __rxor__ = operator("({} ^ {})"), operator("({} ^ {})", flipped=True)
    __lshift__, __rlshift__ = operator("({} << {})"), operator("({} << {})", flipped=True)
    __rshift__, __rrshift__ = operator("({} >> {})"), operator("({} >> {})", flipped=True)
    __lt__, __le__ = operator("({} < {})"), operator("({} <= {})")
    __gt__, __ge__ = operator("({} > {})"), operator("({} >= {})")
    __eq__, __ne__ = operator("({} == {})"), operator("({} != {})")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Traced:
        return Traced("(-{})", self)

    def __pos__(self) -> Traced:
        return self

    def __invert__(self) -> Traced:
        return Traced("(~{})", self)

    def __abs__(self) -> Traced:
        return Traced("abs({})", self)

    @property
    def real(self) -> Traced:
        return Traced("real({})", self)

    @property
    def imag(self) -> Traced:
        return Traced("imag({})", self)

    def astype(self, dtype: Any) -> Traced:
        return cast(self, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Traced:
        return trace_call(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Traced:
        return trace_call(function.__name__, inputs, options)

    def __bool__(self) -> NoReturn:
        raise invalid(
            "the function branches on a value (`if`, `and`, `or`, `not`, `max()`, `min()`, `a < b < c`), "
            "but it is traced once, before there are values. Use treefold.where(condition, this, that), "
            "`&`, `|`, `~`, treefold.maximum and treefold.minimum."
        )

    def _needs_a_number(self, *arguments: Any, **options: Any) -> NoReturn:
        raise invalid(
            "the function needs an actual number (`math.*`, `float()`, `int()`, `round()`, `np.float32()`), "
            "but it is traced once, before there are values. Use NumPy's functions, such as np.sqrt and "
            "np.isnan, and value.astype(dtype) or treefold.float32(value) to cast."
        )

    __float__ = __int__ = __index__ = __complex__ = __round__ = __array__ = _needs_a_number

    def __repr__(self) -> str:
        return f"<traced {self._template.format(*['...'] * len(self._arguments))}>"


def cast(value: Any, dtype: Any) -> Traced:
    """`value` converted to `dtype`."""
    import numpy as np

    from treefold_engine.dtypes import parse_dtype

    name = dtype if isinstance(dtype, str) and dtype.lower() == "bfloat16" else np.dtype(dtype).name
    return Traced(f"{parse_dtype(name).name}({{}})", value)


def traced(value: Any) -> Traced:
    """Python's numbers become weak literals. NumPy's keep their dtype, as they would in NumPy."""
    if isinstance(value, Traced):
        return value
    if getattr(value, "shape", None) == () and value.dtype.kind in "biufcV":
        return cast(value.item(), value.dtype)
    if isinstance(value, complex) and not value.imag:  # The language has no imaginary literals.
        return cast(value.real, "complex128")
    if isinstance(value, int | float):
        text = repr(value)
        return Traced(f"({text})" if text.startswith("-") else text)
    raise invalid(f"expected a real number or a traced value, not {brief(value)}.")


CALLS: dict[str, Callable[..., Any]] = {}
"""NumPy's functions by name. `numpy_calls` fills it, from functions that are built on `Traced`."""
INSTEAD = {"max": "np.maximum(a, b)", "min": "np.minimum(a, b)", "sum": "a + b", "prod": "a * b"}


def trace_call(name: str, inputs: Sequence[Any], options: dict[str, Any]) -> Traced:
    if options:
        raise invalid(
            f"np.{name} takes no keyword arguments when it is traced, but got {', '.join(options)}."
        )
    if name == "astype":
        return cast(*inputs)
    if name not in CALLS:
        raise invalid(f"np.{name} is not in the reducer language. {suggest(name, sorted(CALLS), INSTEAD)}")
    return traced(CALLS[name](*map(traced, inputs)))
