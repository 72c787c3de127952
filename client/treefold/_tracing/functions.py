"""The reducer language's functions and constants, for use in traced functions."""

from collections.abc import Callable
from typing import Any

from treefold._tracing.traced import Traced, cast


def _function(name: str, arity: int, summary: str) -> Callable[..., Traced]:
    def call(*arguments: Any) -> Traced:
        if len(arguments) != arity:
            raise TypeError(f"{name}() takes {arity} arguments, not {len(arguments)}")
        return Traced(f"{name}({', '.join(['{}'] * arity)})", *arguments)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = summary
    return call


def _cast_to(dtype: str) -> Callable[..., Traced]:
    return _function(dtype, 1, f"The value as {dtype}.")


lowest = Traced("lowest")
highest = Traced("highest")

where = _function("where", 3, "The second argument where the first is true, else the third.")
minimum = _function("minimum", 2, "The smaller value, or NaN if either is.")
maximum = _function("maximum", 2, "The larger value, or NaN if either is.")
fma = _function("fma", 3, "a * b + c, rounded once.")
sqrt = _function("sqrt", 1, "The square root.")
exp = _function("exp", 1, "The exponential.")
log = _function("log", 1, "The natural logarithm.")
log1p = _function("log1p", 1, "log(1 + value), accurate near zero.")
floor = _function("floor", 1, "The largest whole number that is not above the value.")
ceil = _function("ceil", 1, "The smallest whole number that is not below the value.")
round_ = _function("round", 1, "The nearest whole number, and the even one of two.")
sign = _function("sign", 1, "-1, 0 or 1.")
clip = _function("clip", 3, "The value, kept between two bounds.")
log10 = _function("log10", 1, "The logarithm to base 10.")
hypot = _function("hypot", 2, "sqrt(a * a + b * b), without overflow.")
sin = _function("sin", 1, "The sine of radians.")
cos = _function("cos", 1, "The cosine of radians.")
tan = _function("tan", 1, "The tangent of radians.")
arcsin = _function("arcsin", 1, "The inverse sine.")
arccos = _function("arccos", 1, "The inverse cosine.")
arctan = _function("arctan", 1, "The inverse tangent.")
arctan2 = _function("arctan2", 2, "The angle of the point (x, y), given y first.")
radians = _function("radians", 1, "Degrees as radians.")
degrees = _function("degrees", 1, "Radians as degrees.")
isnan = _function("isnan", 1, "Whether the value is NaN.")
isfinite = _function("isfinite", 1, "Whether the value is neither NaN nor infinite.")
real = _function("real", 1, "The real part.")
imag = _function("imag", 1, "The imaginary part.")

int8, int16, int32, int64 = (_cast_to(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_cast_to(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (_cast_to(f"float{bits}") for bits in (16, 32, 64))
bfloat16, complex64, complex128 = map(_cast_to, ("bfloat16", "complex64", "complex128"))


def truth(value: Any) -> Traced:
    return cast(value, "bool")
