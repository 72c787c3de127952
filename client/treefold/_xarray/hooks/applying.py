"""`apply_ufunc`, which would refuse a lazy array or hand it to a function that cannot take one."""

from typing import Any

import numpy as np
from xarray.computation import apply_ufunc

from treefold._array.array import LazyArray
from treefold._xarray import known_libraries, known_xarray
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.tracing import call_traced
from treefold._xarray.variables import is_lazy

__all__ = ["known_libraries", "known_xarray"]


@hook("xarray.computation.apply_ufunc.apply_variable_ufunc", lambda _, *args: any(map(is_lazy, args)))
def apply(original: Any, func: Any, *args: Any, **options: Any) -> Any:
    dtypes, vectorized = options.get("output_dtypes"), None
    if options.get("vectorize"):
        excluded = options.get("exclude_dims", frozenset())
        vectorized = apply_ufunc._vectorize(func, options["signature"], dtypes, excluded)

    def traced(*arrays: Any) -> Any:
        # Dask's arrays beside ours are computed, as they would be to be sent.
        arrays = tuple(np.asarray(each) if hasattr(each, "dask") else each for each in arrays)
        result = call_traced(func, arrays, vectorized)
        return result.astype(dtypes[0]) if vectorized and dtypes and isinstance(result, LazyArray) else result

    return original(traced, *args, **options | {"dask": "allowed", "vectorize": False})
