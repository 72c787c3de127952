"""Where an xarray call would lose its intent on the way to NumPy, a hook takes it as a whole.

Each acts on lazy arrays alone. One that does not fit this version of xarray is left out, which costs speed
but no correctness. They attach when this package is imported, as the first lazy array is made.
"""

from treefold._xarray.hooks import (
    applying,
    chunking,
    fitting,
    grouping,
    indexing,
    interpolating,
    reducing,
    rolling,
    weighting,
)

__all__ = [
    "applying",
    "chunking",
    "fitting",
    "grouping",
    "indexing",
    "interpolating",
    "reducing",
    "rolling",
    "weighting",
]
