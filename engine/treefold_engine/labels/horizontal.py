"""Which of an array's coordinates place it on the Earth."""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from treefold_engine.errors import brief, invalid
from treefold_engine.labels.projections import AXIS_SIGNS, signs_of

_LATITUDES = {"lat", "latitude", "nav_lat", "lats", "xlat", "degrees_north", "degree_north", "degrees_n"}
_LONGITUDES = {"lon", "longitude", "nav_lon", "lons", "xlong", "long", "lng"}
_LONGITUDES |= {"degrees_east", "degree_east", "degrees_e"}
_ROTATED = {"rlat", "rlon", "grid_latitude", "grid_longitude"}
USUAL_NAMES = _LATITUDES | _LONGITUDES | _ROTATED | {"x", "y"}


class Described(Protocol):
    @property
    def name(self) -> Any: ...

    @property
    def dims(self) -> tuple[Any, ...]: ...

    @property
    def attrs(self) -> Mapping[Any, Any]: ...


T = TypeVar("T", bound=Described)


class Placings(NamedTuple, Generic[T]):
    """Each is a y and an x, or a latitude and a longitude. There is at least one."""

    in_rows: tuple[T, T] | None
    """Latitudes and longitudes along two dimensions."""
    on_map: tuple[T, T] | None
    mesh: tuple[T, T] | None


def _signs(coord: Described) -> set[str]:
    return signs_of(coord.name, coord.attrs)


def is_latitude(coord: Described) -> bool:
    return bool(_signs(coord) & _LATITUDES) and not _signs(coord) & _ROTATED


def is_longitude(coord: Described) -> bool:
    return bool(_signs(coord) & _LONGITUDES) and not _signs(coord) & _ROTATED


def placings(numeric: Iterable[T], subject: str) -> Placings[T]:
    """A dimension's own labels come before others."""
    coords = sorted((each for each in numeric if each.dims), key=lambda each: each.dims != (each.name,))
    on_earth = [(y, x) for y in filter(is_latitude, coords) for x in filter(is_longitude, coords)]
    ys, xs = ([each for each in coords if _signs(each) & AXIS_SIGNS[axis]] for axis in "YX")

    def are_crossed(y: T, x: T) -> bool:
        return len(y.dims) == len(x.dims) == 1 and y.dims != x.dims

    found = Placings(
        next((pair for pair in on_earth if are_crossed(*pair)), None),
        next(((y, x) for y in ys for x in xs if are_crossed(y, x)), None),
        next(((y, x) for y, x in on_earth if set(y.dims) == set(x.dims) and len(y.dims) <= 2), None),
    )
    if not any(found):
        known = ", ".join(brief(each.name) for each in coords[:12]) or "none"
        raise invalid(
            f"{subject} has no horizontal grid: no latitudes and longitudes, and no y and x. "
            f"Its coordinates of numbers are: {known}."
        )
    return found
