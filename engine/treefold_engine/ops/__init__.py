"""The built-in ops. Importing a module here registers its ops."""

from treefold_engine.ops import (
    extremes,
    histograms,
    logic,
    magnitudes,
    moments,
    products,
    quantiles,
    sequences,
    shapes,
    sorted_rows,
    sums,
)
from treefold_engine.ops.registry import describe_ops

__all__ = [
    "describe_ops",
    "extremes",
    "histograms",
    "logic",
    "magnitudes",
    "moments",
    "products",
    "quantiles",
    "sequences",
    "shapes",
    "sorted_rows",
    "sums",
]
