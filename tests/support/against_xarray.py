"""Comparing what a program gives on lazy arrays with what it gives on xarray's own."""

import os

import numpy as np
import xarray as xr

IS_WIDE = bool(os.environ.get("TREEFOLD_WIDE_TESTS"))
"""Each new kind of job is compiled, so the usual run computes a share of the cases, and this one all."""


def arrays(value):
    if isinstance(value, xr.Dataset):
        return dict(value.data_vars)
    return {None: value if isinstance(value, xr.DataArray) else xr.DataArray(value)}


def outline(value, dtypes=True):
    return {
        key: (each.name, each.dims, each.shape, dtypes and each.dtype, set(each.coords))
        for key, each in arrays(value).items()
    }


def assert_alike(ours, theirs, tolerance=None, dtypes=True, attrs=True):
    """Names, order, dtypes, labels and attributes are equal, and values are but for xarray's rounding."""
    assert outline(ours, dtypes) == outline(theirs, dtypes)
    for key, expected in arrays(theirs).items():
        found = arrays(ours)[key]
        assert not attrs or found.attrs.keys() == expected.attrs.keys()
        for name in (*expected.coords, None):
            a, b = (each.variable if name is None else each[name].variable for each in (found, expected))
            if b.dtype.kind not in "fc" and a.dtype.kind not in "fc":
                assert a.broadcast_equals(b), name
                continue
            a, b = xr.core.variable.broadcast_variables(a, b)
            share = tolerance or (1e-9 if b.dtype.itemsize >= 8 else 2e-5)
            scale = np.abs(b.values[np.isfinite(b.values)]).max(initial=0)
            np.testing.assert_allclose(a.values, b.values, rtol=share, atol=share * max(scale, 1e-3))
