"""The seconds that UTC has added, which times in CF's `utc` calendar count."""

import numpy as np

from treefold_engine.dtypes import I64, Array

_SECOND = 10**6
_JANUARIES = (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)
_JULIES = (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)
_MONTHS = [*(f"{year}-01" for year in _JANUARIES), *(f"{year}-07" for year in _JULIES)]
_AFTER_LEAPS = np.sort(np.array(_MONTHS, "M8[us]")).view(I64)
"""From the IERS's Bulletin C."""


def without_leap_seconds(micros: Array, epoch: int) -> Array:
    """What clocks showed after the time from `epoch` to `micros`. A leap second repeats the one before it."""
    leaps = _AFTER_LEAPS + _SECOND * np.arange(len(_AFTER_LEAPS))
    elapsed = micros + _SECOND * _AFTER_LEAPS.searchsorted(epoch, "right")
    return np.asarray(elapsed - _SECOND * leaps.searchsorted(elapsed, "right"))
