"""What each op should give, by exact arithmetic on Python's numbers. It shares no code with the engine."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype("float16"), BF16, np.dtype("float32"), np.dtype("float64")]
COMPLEX = [np.dtype("complex64"), np.dtype("complex128")]
DTYPES = [np.dtype("bool"), *INTEGERS, *FLOATS, *COMPLEX]


def is_float(dtype):
    return dtype.name in ("float16", "bfloat16", "float32", "float64")


def nearest(exact, dtype):
    """Round a Fraction by bisecting the dtype's bit patterns, which are in the order of their values."""
    unsigned = np.dtype(f"u{dtype.itemsize}")
    infinity = int(np.array(np.inf, dtype).view(unsigned))

    def value(bits):
        if bits == infinity:
            return 2 * value(bits - 1) - value(bits - 2)
        return Fraction(float(np.array(bits, unsigned).view(dtype)))

    low, high = 0, infinity
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if value(middle) <= abs(exact) else (low, middle)
    excess = 2 * abs(exact) - value(low) - value(high)
    size = float(np.array(high if excess > 0 or (excess == 0 and low % 2) else low, unsigned).view(dtype))
    return -size if exact < 0 else size


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


def numbers(values):
    """An array's elements as Python's own numbers."""
    return (values.astype("float64") if is_float(values.dtype) else values).ravel().tolist()


def total(xs, dtype, divisor=1):
    if specials := [x for x in xs if not math.isfinite(x)]:
        return sum(specials)
    return nearest(sum(map(Fraction, xs), Fraction(0)) / divisor, dtype) if divisor else math.nan


def comoment(xs, ys, weights=None):
    """The weighted sum of the products of deviations."""
    xs, ys = list(map(Fraction, xs)), list(map(Fraction, ys))
    ws = list(map(Fraction, weights or [1] * len(xs)))
    x_mean, y_mean = (sum(w * v for w, v in zip(ws, vs, strict=True)) / sum(ws) for vs in (xs, ys))
    return sum(w * (x - x_mean) * (y - y_mean) for w, x, y in zip(ws, xs, ys, strict=True))


def root(exact):
    """Close enough to round as the true root does: what is cut off leaves a trace."""
    below = Fraction(math.isqrt((exact.numerator << 4400) // exact.denominator), 1 << 2200)
    return below if below * below == exact else below + Fraction(1, 1 << 2201)


def variance(xs, ddof=0):
    flat = [[x.real for x in xs], [x.imag for x in xs]]
    if len(xs) <= ddof or not all(math.isfinite(x) for part in flat for x in part):
        return math.nan
    return sum(comoment(part, part) for part in flat) / (len(xs) - Fraction(ddof))


def norm(xs):
    flat = [part for x in xs for part in (x.real, x.imag)]
    specials = [abs(x) for x in flat if not math.isfinite(x)]
    return sum(specials) if specials else root(sum((Fraction(x) ** 2 for x in flat), Fraction(0)))


def logsumexp(xs):
    if any(math.isnan(x) for x in xs) or not math.isfinite(top := max(xs, default=-math.inf)):
        return math.nan if any(math.isnan(x) for x in xs) else top
    with localcontext(prec=40):
        return Fraction(top) + Fraction(sum((Decimal(x) - Decimal(top)).exp() for x in xs).ln())


def order_key(x):
    return x.real, x.imag


def position(pairs, pick):
    """Of (index, value) pairs in order: the first NaN, else the first extreme."""
    nans = [at for at, x in pairs if x != x]
    return nans[0] if nans else pick(pairs, key=lambda pair: order_key(pair[1]), default=(math.nan, 0))[0]


def quantile(xs, q):
    if not xs or any(math.isnan(x) for x in xs):
        return math.nan
    ordered, place = sorted(xs), (len(xs) - 1) * q
    low, high, part = ordered[math.floor(place)], ordered[math.ceil(place)], Fraction(place % 1)
    if low == high or not (math.isfinite(low) and math.isfinite(high)):
        return low if low == high else low + high
    return Fraction(low) + (Fraction(high) - Fraction(low)) * part


def assert_near(got, exact, dtype, relative=1e-14, scale=None):
    """Within an ulp in the narrow floats, and `relative` in float64; of `scale`, if that is larger."""
    got = float(got)
    wanted = nearest(Fraction(exact), dtype) if isinstance(exact, Fraction) or math.isfinite(exact) else exact
    if got == wanted or (math.isnan(got) and math.isnan(wanted)):
        return
    info = ml_dtypes.finfo(dtype)
    share = relative if dtype == np.float64 else float(info.eps)
    allowed = max(share * max(abs(wanted), float(scale or 0)), float(info.smallest_subnormal))
    assert abs(got - wanted) <= allowed and math.isfinite(wanted), f"{got!r} is not {wanted!r}"
