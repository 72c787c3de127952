"""The lazy array: NumPy's interface, recorded as a graph for the service. It knows nothing of xarray."""

from treefold._array import numpy_elements, numpy_layout, numpy_reductions

__all__ = ["numpy_elements", "numpy_layout", "numpy_reductions"]
