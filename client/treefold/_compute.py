"""`treefold.compute`, apart from the rest so that importing it loads no xarray."""

from typing import Any


def compute(*values: Any, **fields: Any) -> tuple[Any, ...]:
    """Each DataArray or Dataset with its values in memory, from one job that shares its reading.

    `fields` are further ones of the job, such as `deadline`.
    """
    from treefold._xarray.jobs import compute_all

    return compute_all(values, fields)
