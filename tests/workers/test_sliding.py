"""Rolling quantiles, by insertion and by the wavelet matrix, against sorting every window."""

import warnings

import numpy as np
import pytest
import zarr

from tests.support.direct import run


@pytest.mark.parametrize("seed", range(15))
def test_each_window_has_its_own_quantiles(seed, tmp_path):
    random = np.random.default_rng(seed)
    size, columns = [(2, 40), (31, 1), (31, 300), (200, 17), (700, 1)][seed % 5]
    dtype = ["float32", "float64", "int8", "uint16"][seed % 4]
    values = random.integers(0, 100, (size + int(random.integers(1, 300)), columns)).astype(dtype)
    if values.dtype.kind == "f":
        values[random.random(values.shape) < 0.2] = np.nan
    axis, q = int(random.integers(2)), [[0.5], [0, 0.9, 1]][seed % 3 % 2]
    zarr.create_array(tmp_path / "x.zarr", data=np.moveaxis(values, 0, axis), chunks=(64, 64))
    window = {"size": {str(axis): size}, "padding": "trailing"}
    job = {"source": "x.zarr", "op": {"name": "quantile", "q": q}, "window": window, "skipna": True}
    padded = np.pad(values.astype("float64"), [(size - 1, 0), (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, size, axis=0)
    checked = np.s_[:, :: max(1, columns // 7)]
    with warnings.catch_warnings(action="ignore"):
        wanted = np.nanquantile(windows[checked], q, axis=-1)
    ours = np.moveaxis(run(job, tmp_path).only, 1 + axis, 1)
    np.testing.assert_allclose(ours[:, *checked], wanted, rtol=1e-6)
