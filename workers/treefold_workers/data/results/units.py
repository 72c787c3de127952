"""Units as products of powers, such as `kg m-2 s-1`. Nothing is converted, and None means unknown."""

import re
from collections import Counter
from fractions import Fraction

_FACTOR = re.compile(r"([./*]?)\s*(?:(1)(?![\d.eE])|((?:[^\W\d]|[%°])+)(?:(?:\^|\*\*)?([-+]?\d{1,3}))?)\s*")
_RAISED = re.compile(r"\((.*)\)\^(-?\d{1,3})")
_LONGEST = 200


def product(*factors: tuple[str | None, float]) -> str | None:
    """Of units, each to a power. Those that are more than such a product, as `1e-3` is, give None."""
    given = [(units, power) for units, power in factors if units != "1"]
    if len(given) == 1 and given[0][1] == 1:
        return given[0][0]
    total: dict[str, Fraction] = {}
    for units, power in given:
        powers = _powers(units)
        if powers is None or not abs(power) <= 100:
            return None
        for symbol, own in powers.items():
            total[symbol] = total.get(symbol, 0) + own * Fraction(power)
    if any(power.denominator != 1 for power in total.values()):
        return None
    written = (f"{symbol}{'' if power == 1 else power}" for symbol, power in total.items() if power)
    return " ".join(written) or "1"


def common(*units: str | None) -> str | None:
    """The first, if all are the same however they are spelt."""
    first, *others = units
    powers = _powers(first)
    is_same = all(other == first or (powers is not None and _powers(other) == powers) for other in others)
    return first if is_same else None


def _powers(units: str | None) -> dict[str, int] | None:
    if not units or len(units) > _LONGEST or " since " in units:
        return None
    if raised := _RAISED.fullmatch(units):
        inner = _powers(raised[1])
        return inner and {symbol: power * int(raised[2]) for symbol, power in inner.items()}
    powers = Counter[str]()
    position = 0
    text = units.strip()
    is_divisor = False
    while position < len(text):
        factor = _FACTOR.match(text, position)
        if factor is None or (is_divisor and factor[1] != "/"):  # People differ on what `W/m2 K` means.
            return None
        is_divisor, position = factor[1] == "/", factor.end()
        if factor[3]:
            powers[factor[3]] += int(factor[4] or 1) * (-1 if is_divisor else 1)
    is_prose = len(powers) > 1 and any(symbol.lower().startswith(("deg", "per", "of")) for symbol in powers)
    return None if is_prose else {symbol: power for symbol, power in powers.items() if power}
