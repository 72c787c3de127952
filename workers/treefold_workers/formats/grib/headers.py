"""What a field's header says: which quantity it holds, and at which member, time and level."""

import struct
import threading
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from cachetools import LRUCache, cached

from treefold_workers.formats.grib.library import Handle, opened

_HOURS = {0: 1 / 60, 1: 1, 2: 24, 10: 3, 11: 6, 12: 12, 13: 1 / 3600, 14: 1 / 4, 15: 1 / 2, 254: 1 / 3600}
"""In each of the units of time that have one length."""
_ATTRIBUTES = (
    *("paramId", "shortName", "name", "units", "cfName", "cfVarName", "dataType", "typeOfLevel", "stepType"),
    *("gridType", "gridDefinitionDescription", "numberOfPoints", "uvRelativeToGrid", "totalNumber", "NV"),
)
_GLOBAL_ATTRIBUTES = ("edition", "centre", "centreDescription", "subCentre")
_CODES = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
_STATISTICS = (
    *("derivedForecast", "percentileValue", "probabilityType"),
    *("scaledValueOfLowerLimit", "scaledValueOfUpperLimit"),
)
_GRID_KEYS = ("md5GridSection", "gridDefinition")
"""GRIB 1 may give just the number of a well-known grid."""
_UNKNOWN = (None, "unknown", "undef", "~")


class Quantity(NamedTuple):
    """Fields are of one variable if they agree in all of this."""

    name: str
    level_type: str
    step_type: str
    code: str
    """The parameter's number, which tells apart those that have no name."""
    statistic: str
    """Which percentile, probability or other summary of an ensemble it is."""
    grid: str


class Labels(NamedTuple):
    """A field's place in its variable, in the order of cfgrib's dimensions."""

    number: int | None
    time: int
    """Seconds since 1970."""
    step: float
    """Hours."""
    level: float | None
    directionNumber: int | None
    frequencyNumber: int | None


class Field(NamedTuple):
    quantity: Quantity
    labels: Labels
    start: int
    length: int
    """Of its message."""
    part: int
    """Which of the message's fields it is."""


def identify(header: bytes) -> tuple[Quantity, Labels]:
    """ecCodes takes a millisecond, so it is asked once for all headers that differ only in date and size."""
    undated = bytearray(header)
    if header[7] == 1:
        year, month, day, hour, minute = header[20:25]
        year += 100 * (header[32] - 1)
        undated[4:7], undated[20:25], undated[32] = bytes(3), bytes(5), 0
    else:
        year, month, day, hour, minute = struct.unpack_from(">H4B", header, 28)
        undated[8:16], undated[28:35] = bytes(8), bytes(7)
    quantity, labels = _identified(bytes(undated), header)
    return quantity, labels._replace(time=seconds_of(datetime(year, month, day, hour, minute)))


def seconds_of(date: datetime) -> int:
    return (date - datetime(1970, 1, 1)) // timedelta(seconds=1)


@cached(LRUCache(2**14), key=lambda undated, header: undated, lock=threading.Lock())
def _identified(undated: bytes, header: bytes) -> tuple[Quantity, Labels]:
    with opened(header, is_header=True) as field:
        names = (field.get(key) for key in ("cfVarName", "shortName"))
        code = field.get("paramId") or "_".join(str(field.get(key, int)) for key in _CODES[header[7]])
        statistic = (field.get(key, int) for key in _STATISTICS) if header[7] == 2 else ()
        quantity = Quantity(
            next((name for name in names if name not in _UNKNOWN), "unknown"),
            field.get("typeOfLevel") or "level",
            field.get("stepType") or "",
            str(code),
            "_".join(str(each) for each in statistic if each is not None and abs(each) != 2**31 - 1),
            " ".join(str(field.get(key)) for key in _GRID_KEYS),
        )
        spectrum = field.get("directionNumber", int), field.get("frequencyNumber", int)
        return quantity, Labels(
            field.get("number", int), 0, _step(field), field.get("level", float), *spectrum
        )


def _step(field: Handle) -> float:
    """To the end of the period, for a sum or a mean."""
    unit = field.get("stepUnits", int)
    if unit is not None and unit not in _HOURS:
        field.set("stepUnits", unit := 1)
    return round((field.get("endStep", int) or 0) * _HOURS.get(unit, 0) * 3600) / 3600


def variable_attrs(header: bytes) -> dict[str, Any]:
    attrs = _attrs(header, _ATTRIBUTES)
    usual = {"long_name": "GRIB_name", "units": "GRIB_units", "standard_name": "GRIB_cfName"}
    return attrs | {name: attrs[key] for name, key in usual.items() if key in attrs}


def file_attrs(header: bytes) -> dict[str, Any]:
    attrs = _attrs(header, _GLOBAL_ATTRIBUTES) | {"Conventions": "CF-1.7"}
    return attrs | ({"institution": attrs[key]} if (key := "GRIB_centreDescription") in attrs else {})


def _attrs(header: bytes, keys: tuple[str, ...]) -> dict[str, Any]:
    with opened(header, is_header=True) as field:
        return {f"GRIB_{key}": value for key in keys if (value := field.get(key)) not in _UNKNOWN}
