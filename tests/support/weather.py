"""Small stores for analyses: every variable has gaps and a chunk grid of its own."""

import numpy as np
import pandas as pd
import xarray as xr

from tests.support import direct

CUBE = ("time", "lat", "lon")
GRID = {
    "lat": ("lat", [60.0, 20, -20, -60], {"units": "degrees_north"}),
    "lon": ("lon", np.arange(0.0, 360, 60), {"units": "degrees_east"}),
}


def daily(calendar="standard"):
    """Two years that start in November. One cell has no temperature, and `snow` is whole with gaps."""
    random, shape = np.random.default_rng(1), (730, 4, 6)

    def with_gaps(values, share):
        return np.where(random.random(values.shape) < share, np.nan, values).astype("float32")

    variables = {
        "tas": (CUBE, with_gaps(random.normal(290, 9, shape), 0.03), {"units": "K"}),
        "pr": (CUBE, with_gaps(random.normal(0, 5, shape).clip(0), 0.02), {"units": "mm"}),
        "snow": (CUBE, with_gaps(random.integers(0, 6, shape), 0.2).astype(float)),
        "cover": (CUBE, random.integers(0, 3, shape, "uint8") * 100),
        "zone": (CUBE[1:], with_gaps(random.integers(1, 4, shape[1:]), 0.2).astype(float)),
        "land": (CUBE[:0:-1], random.random(shape[:0:-1])),
    }
    time = xr.date_range("1999-11-01", periods=shape[0], calendar=calendar)
    dataset = xr.Dataset(variables, {"time": time, **GRID})
    dataset.tas[:, 0, 0] = dataset.snow[:, 1, 1] = np.nan
    for name in ("snow", "zone"):
        dataset[name].encoding = {"dtype": "int16", "_FillValue": -9}
    return dataset


def forecast():
    """Its first days lie within `daily`, at every lead."""
    leads = pd.to_timedelta([0, 1, 3], "D")
    coords = {"time": pd.date_range("2000-02-26", periods=5), "lead": leads, **GRID}
    values = np.random.default_rng(2).normal(290, 9, (5, 3, 6, 4, 6)).astype("float32")
    values[0, 0, :2] = np.nan
    variables = {"tas": (("time", "lead", "member", "lat", "lon"), values), "model": ("member", [1, 2] * 3)}
    return xr.Dataset(variables, coords)


def store(dataset, path, pieces=2):
    for number, variable in enumerate(dataset.data_vars.values()):
        cuts = (pieces + (number + axis) % 3 for axis in range(variable.ndim))
        variable.encoding["chunks"] = tuple(-(-n // cut) for n, cut in zip(variable.shape, cuts, strict=True))
    dataset.to_zarr(path, zarr_format=2, consolidated=False)
    return dataset


def analyse(job, root, **settings):
    """The result as xarray opens it."""
    outcome = direct.run(job, root, **settings)
    return xr.load_dataset(outcome.location, engine="zarr", consolidated=False, decode_timedelta=True)


def assert_agrees(ours, theirs, rtol=2e-6, atol=1e-6):
    """In values, gaps and labels, whatever the order of the dimensions."""
    assert set(ours.dims) == set(theirs.dims)
    ours = ours.transpose(*theirs.dims)
    for dim in theirs.indexes:
        np.testing.assert_array_equal(ours[dim], theirs[dim])
    if theirs.dtype.kind in "mMO":
        np.testing.assert_array_equal(ours, theirs)
    else:
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, atol)
