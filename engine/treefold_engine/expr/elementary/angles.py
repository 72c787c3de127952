"""The inverses of sin, cos and tan."""

import math

from treefold_engine.expr.elementary import pairs
from treefold_engine.expr.elementary.series import ARCTAN_HALF, PI, series
from treefold_engine.expr.floats import ONE
from treefold_engine.expr.functions import copysign, isnan, signbit, sqrt, where
from treefold_engine.expr.nodes import Expr

# Each has a first piece short enough for sums of them to be exact.
_RIGHT, _ARCTAN_ONE, _ARCTAN_HALF = (pairs.pieces(each, 48, 2) for each in (PI / 2, PI / 4, ARCTAN_HALF))


def _small_arcsine(size: Expr, is_wide: bool) -> tuple[Expr, Expr]:
    """The arcsine's first term and the others: of a size up to a half, else of `sqrt((1 - size) / 2)`."""
    square = where(size > 0.5, 0.5 * (1 - size), size * size)
    first = where(size > 0.5, sqrt(square), size)
    terms = series(
        square, lambda n: math.comb(2 * n + 2, n + 1) / (4 ** (n + 1) * (2 * n + 3)), 0.25, is_wide
    )
    return first, first * square * terms


def arcsin(x: Expr, is_wide: bool) -> Expr:
    first, tail = _small_arcsine(abs(x), is_wide)
    steep = (_RIGHT[0] - 2 * first) + (_RIGHT[1] - 2 * tail)
    return copysign(where(abs(x) > 0.5, steep, first + tail), x)


def arccos(x: Expr, is_wide: bool) -> Expr:
    first, tail = _small_arcsine(abs(x), is_wide)
    right_angles = where(x > 0.5, 0.0, where(x < -0.5, 2.0, 1.0))
    factor = copysign(where(abs(x) > 0.5, 2.0, 1.0), where(abs(x) > 0.5, x, -x))
    return right_angles * _RIGHT[0] + (factor * first + (factor * tail + right_angles * _RIGHT[1]))


def arctan(x: Expr, is_wide: bool) -> Expr:
    return arctan2(x, ONE, is_wide)


def arctan2(y: Expr, x: Expr, is_wide: bool) -> Expr:
    """Right angles, and the angle from the nearest axis, which is measured from a slope of 0, 1/2 or 1."""
    is_steep = abs(y) > abs(x)
    rise, run = _tamed(where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x)), is_wide)
    is_past_half, is_past_zero = rise > 0.75 * run, rise > 0.3125 * run
    slope = where(is_past_half, 1.0, where(is_past_zero, 0.5, 0.0))
    t = (rise - slope * run) / (run + slope * rise)
    tail = t * (t * t) * series(t * t, lambda n: (-1) ** (n + 1) / (2 * n + 3), 0.3125**2, is_wide)

    right_angles = where(is_steep, 1.0, where(signbit(x), 2.0, 0.0))
    sense = where(is_steep ^ signbit(x), -1.0, 1.0)
    high, low = (
        right_angles * right + sense * where(is_past_half, one, where(is_past_zero, half, 0.0))
        for right, one, half in zip(_RIGHT, _ARCTAN_ONE, _ARCTAN_HALF, strict=True)
    )
    angle = high + (sense * t + (sense * tail + low))
    return where(isnan(x) | isnan(y), math.nan, copysign(angle, y))


def _tamed(rise: Expr, run: Expr, is_wide: bool) -> tuple[Expr, Expr]:
    """The same slope, with a run that can be halved, doubled and divided by."""
    rise = where(run == math.inf, where(rise == math.inf, 1.0, 0.0), rise)
    run = where((run == math.inf) | (run == 0), 1.0, run)
    if not is_wide:
        return rise, run
    scale = where(run > 2.0**1000, 0.25, where(run < 2.0**-900, 2.0**100, 1.0))
    return rise * scale, run * scale
