"""xarray's ways to write arguments."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from treefold._lazy.errors import Mistake, check_dims
from treefold_engine.errors import brief


def named(mapping: Mapping[str, Any] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """What may be given as a dictionary or as keywords."""
    if mapping is not None and (keywords or not isinstance(mapping, Mapping)):
        raise Mistake(f"Give keywords, as in time=..., or one dictionary, not {brief(mapping)}.")
    return dict(keywords if mapping is None else mapping)


def counts(given: Mapping[str, Any], dims: Iterable[str], least: int | None = None) -> dict[str, int]:
    """A whole number for each of some dimensions."""
    check_dims(given, dims)
    if least is not None and not given:
        raise Mistake("Name a dimension and a size, as in time=5.")
    for dim, count in given.items():
        if not isinstance(count, Integral) or (least is not None and int(count) < least):
            bound = "" if least is None else f" of at least {least}"
            raise Mistake(f"{dim} takes a whole number{bound}, not {brief(count)}.")
    return {dim: int(count) for dim, count in given.items()}


def for_each(given: Any, dims: Iterable[str], default: Any) -> dict[str, Any]:
    """One setting for all the dimensions, or one for each."""
    return {dim: given.get(dim, default) if isinstance(given, Mapping) else given for dim in dims}
