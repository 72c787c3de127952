"""`treefold.compute`, apart from the lazy classes so that importing it loads no xarray."""

from typing import Any


def compute(*lazies: Any, **fields: Any) -> tuple[Any, ...]:
    """A DataArray or a Dataset for each lazy one, from one job that shares its reading.

    `fields` are further ones of the job, such as `deadline`.
    """
    from treefold._lazy.objects import compute_all

    return compute_all(lazies, fields)
