"""Units: whether two are one, how to convert between them, and how to write their products.

UDUNITS, through cf-units, decides what a unit means. It prints them unreadably, so products are written here.
None stands for unknown units.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

_FACTOR = re.compile(r"([./*]?)\s*(?:(1)(?![\d.eE])|((?:[^\W\d]|[%°])+)(?:(?:\^|\*\*)?([-+]?\d{1,3}))?)\s*")
_PROSE = re.compile(r"(?i)deg(ree)?s?|per|of")
_RAISED = re.compile(r"\(([^()]*)\)\^(-?\d{1,3})")
_LONGEST = 200

_ALIASES = {
    r"(?i:(deg(ree)?s?|°)[ _.]*(c|celsius|centigrade)|celsius|centigrade)|^C$": "degC",
    r"(?i:(deg(ree)?s?|°)[ _.]*(f|fahrenheit))|^F$": "degF",
    r"(?i:(deg(ree)?s?|°)[ _.]*(k|kelvin))": "K",
    r"(?i:^deg$)": "degree",
    r"mb": "hPa",
    r"(?i:gpm|m of water( equivalent)?)": "m",
    r"Sv": "(1e6 m3 s-1)",
    r"(?i:psu|pss(-78)?)": "1e-3",
    r"(?i:^(\(0 ?- ?1\)|fraction|dimensionless|unitless)$)": "1",
}
"""What our users' files mean. UDUNITS refuses these, or reads `mb` as millibarn and `C` as coulomb."""
_TEMPERATURE = re.compile(r"K|degC|degF|(?i:kelvin|fahrenheit)")
DIFFERENCE = {"units_metadata": "temperature: difference"}
"""How CF tells a warming of 2 K from a temperature of 2 K."""
_DEPTHS_OF_WATER = {"kg m-2": "mm", "kg m-2 s-1": "mm s-1"}


class Conversion(NamedTuple):
    """A value in the new units is `value * scale + offset`."""

    scale: float
    offset: float


def same(first: str, second: str) -> bool:
    """However they are spelt. A unit that cannot be parsed equals only the same text."""
    return first.strip() == second.strip() or _between(first, second) == (1, 0)


def common(*units: str | None) -> str | None:
    """The first, if all are known and the same."""
    first, *others = units
    return first if first and all(other and same(first, other) for other in others) else None


def conversion(old: str, new: str) -> Conversion | None:
    """None if they measure different things. A mass of water over an area passes for its depth."""
    if same(old, new):
        return Conversion(1, 0)
    if direct := _between(old, new):
        return direct
    for mass, depth in _DEPTHS_OF_WATER.items():
        for start, end in (mass, depth), (depth, mass):
            if (before := _between(old, start)) and (after := _between(end, new)):
                return Conversion(_tidied(before.scale * after.scale), 0)
    return None


def has_a_zero_point(units: str) -> bool:
    """Whether a difference in these units converts otherwise than a value does, as of temperatures."""
    return bool(_TEMPERATURE.fullmatch(_unaliased(units)))


def is_difference(attrs: Mapping[str, Any]) -> bool:
    return DIFFERENCE.items() <= attrs.items()


@lru_cache(1024)
def _between(old: str, new: str) -> Conversion | None:
    start, end = _parsed(old), _parsed(new)
    if start is None or end is None or not start.is_convertible(end):
        return None
    huge = 2.0**200  # It drowns the offset, so that the scale keeps every bit.
    scale, offset = _tidied(start.convert(huge, end) / huge), _tidied(start.convert(0.0, end))
    # UDUNITS converts logarithmic units too, and takes seconds to hertz.
    is_linear = math.isfinite(scale + offset) and math.isclose(start.convert(3.0, end), 3 * scale + offset)
    return Conversion(scale, offset) if is_linear else None


def _tidied(number: float) -> float:
    """UDUNITS rounds at each step, and so gives 86400.00000000001 for the seconds in a day."""
    short = float(f"{number:.11g}")
    return short if math.isclose(short, number, rel_tol=1e-14) else float(number)


def _parsed(units: str) -> Any:
    import cf_units

    if len(units) > _LONGEST or " since " in units or not units.isprintable():
        return None
    try:
        with cf_units.suppress_errors():
            unit = cf_units.Unit(_unaliased(units))
    except ValueError:
        return None
    return None if unit.is_unknown() or unit.is_no_unit() else unit


def _unaliased(units: str) -> str:
    text = units.strip()
    for alias, meant in _ALIASES.items():
        text = re.sub(rf"(?<![^\W\d])(?:{alias})(?![^\W\d])", meant, text)
    return text


def product(*factors: tuple[str | None, float]) -> str | None:
    """Of units, each to a power. None if one is unknown, or a power would be a fraction."""
    given = [(units, power) for units, power in factors if units != "1"]
    if len(given) == 1 and given[0][1] == 1:
        return given[0][0]
    total: dict[str, Fraction] = {}
    for units, power in given:
        if not units or len(units) > _LONGEST or " since " in units or not abs(power) <= 100:
            return None
        for symbol, own in _powers(units).items():
            total[symbol] = total.get(symbol, 0) + own * Fraction(power)
    total = {symbol: power for symbol, power in total.items() if power}
    if any(power.denominator != 1 for power in total.values()):
        return None
    if len(total) == 1:
        ((symbol, exponent),) = total.items()
        if exponent == 1:
            return symbol.removeprefix("(").removesuffix(")")
        return f"{symbol}{'^' * (exponent > 0 or symbol.endswith(')'))}{exponent}"
    written = (s if n == 1 else f"{s}{'^' * s.endswith(')')}{n}" for s, n in total.items())
    return " ".join(written) or "1"


def _powers(units: str) -> dict[str, int]:
    """What is more than a product of powers, as `1e-3` and `degrees C` are, is one factor in brackets."""
    if raised := _RAISED.fullmatch(units):
        return {symbol: power * int(raised[2]) for symbol, power in _powers(raised[1]).items()}
    text, powers = units.strip(), Counter[str]()
    position, is_divisor = 0, False
    while position < len(text):
        factor = _FACTOR.match(text, position)
        if factor is None or (is_divisor and factor[1] != "/"):  # People differ on what `W/m2 K` means.
            return {f"({text})": 1}
        is_divisor, position = factor[1] == "/", factor.end()
        if factor[3]:
            powers[factor[3]] += int(factor[4] or 1) * (-1 if is_divisor else 1)
    is_prose = len(powers) > 1 and any(_PROSE.fullmatch(symbol) for symbol in powers)
    return {f"({text})": 1} if is_prose else powers
