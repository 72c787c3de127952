"""Lazy arrays stay out of Dask and of xarray's own caches, and are known to be equal without a job."""

from typing import Any

import numpy as np

from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import downloaded, is_lazy


def _first_is_lazy(value: Any, *_: Any) -> bool:
    return is_lazy(value)


@hook("xarray.Variable.chunk", _first_is_lazy)
@hook("xarray.Dataset.chunk", _first_is_lazy)
def chunk(original: Any, self: Any, *arguments: Any, **options: Any) -> Any:
    return self.copy(deep=False)


@hook("xarray.Dataset.to_dask_dataframe", _first_is_lazy)
def to_dask_dataframe(original: Any, self: Any, *arguments: Any, **options: Any) -> Any:
    return original(downloaded(self, "to_dask_dataframe"), *arguments, **options)


@hook("xarray.backends.api._dataset_from_backend_dataset", _first_is_lazy)
def opened(original: Any, backend_ds: Any, *arguments: Any, **options: Any) -> Any:
    return backend_ds


@hook("xarray.backends.zarr.extract_zarr_variable_encoding", _first_is_lazy)
def zarr_encoding(original: Any, variable: Any, *arguments: Any, **options: Any) -> Any:
    """The one chunk that a lazy array claims must not become the store's."""
    stand_in = variable.copy(deep=False, data=np.broadcast_to(np.zeros((), variable.dtype), variable.shape))
    return original(stand_in, *arguments, **options)


@hook("xarray.core.common._full_like_variable", _first_is_lazy)
def full_like(original: Any, other: Any, fill_value: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    """It stays with the service of its model."""
    one = original(type(other)((), np.zeros((), other.dtype)), fill_value, dtype).data
    return type(other)(other.dims, np.full_like(other.data, one, one.dtype), other.attrs)


@hook("xarray.core.duck_array_ops.lazy_array_equiv", lambda a, b: is_lazy(a) and is_lazy(b))
def are_made_alike(original: Any, arr1: Any, arr2: Any) -> Any:
    return arr1.node.digest == arr2.node.digest or original(arr1, arr2)
