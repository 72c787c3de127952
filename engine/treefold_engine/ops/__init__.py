"""The built-in ops. Importing a module here registers its ops."""

from treefold_engine.ops import extremes, logic, magnitudes, moments, products, quantiles, sums
from treefold_engine.ops.registry import describe_ops

__all__ = ["describe_ops", "extremes", "logic", "magnitudes", "moments", "products", "quantiles", "sums"]
