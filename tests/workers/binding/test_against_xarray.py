"""Whole jobs, from file to stored result, beside xarray's answer to the same question."""

import numpy as np
import pytest
import xarray as xr

from tests.support.binding import reanalysis, save
from tests.support.direct import run
from tests.support.paths import SHARED_DATA
from treefold_workers.storage import Access

SAMPLES = Access((str(SHARED_DATA),))
needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason=f"the sample files are not in {SHARED_DATA}")

OPS = ["sum", "mean", "var", "min", "max", "count"]


def answer(root, source, op, access=None, **fields) -> xr.Dataset:
    """Leaves are tiny, so that even these jobs merge states."""
    outcome = run({"source": source, "op": op, **fields}, root, access=access, leaf_bytes=2**13)
    return xr.open_zarr(outcome.location, chunks=None).load()


def assert_agrees(found: xr.DataArray, expected: xr.DataArray, rtol=1e-11):
    assert set(found.dims) == set(expected.dims)
    np.testing.assert_allclose(found, expected.transpose(*found.dims), rtol=rtol, atol=1e-18)
    for dim in set(expected.indexes) & set(expected.dims):
        if not dim.endswith("_bins"):
            np.testing.assert_array_equal(found[dim], expected[dim])


def random_case(root, seed):
    """A dataset in a random format, calendar and chunking, and a random selection from it."""
    rng = np.random.default_rng(seed)
    dataset = reanalysis(rng.choice(["standard", "noleap", "360_day"]), seed=seed)
    dataset["land"] = ("lon", "lat"), rng.random((6, 5)) < 0.7
    dataset["effort"] = ("lon", "time"), rng.random((6, dataset.sizes["time"]))
    name, key = [("a.zarr", "chunks"), ("a.nc", "chunksizes")][rng.integers(2)]
    for variable in dataset.data_vars.values():
        variable.encoding[key] = tuple(int(rng.integers(1 + n // 8, n + 1)) for n in variable.shape)
    source = save(root, name, dataset)
    fields = {}
    if rng.random() < 0.5:
        fields["sel"] = {"time": {"start": "2000-02", "stop": "2001"}}
        dataset = dataset.sel(time=slice("2000-02", "2001"))
    if rng.random() < 0.5:
        fields["isel"] = {"lon": {"step": -2}, "lat": {"start": 1}}
        dataset = dataset.isel(lon=slice(None, None, -2), lat=slice(1, None))
    dataset["rank"] = dataset.v.notnull() + 2.0
    if rng.random() < 0.5:
        fields["where"] = source | {"variable": "land"}
        dataset["rank"] = dataset["rank"] - 2 * ~dataset.land
        dataset["v"] = dataset.v.where(dataset.land)
    return rng, source, fields, dataset.reset_coords()


def known_total(total, rank):
    """By the greatest rank of its elements: 3 if valid, 2 if missing, and 2 less if left out by `where`."""
    return total.fillna(0).where(~rank.isin([0, 2]))


def some(rng, dims):
    return [dim for dim in dims if rng.random() < 0.5]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(24))
def test_groups(tmp_path, seed):
    rng, source, fields, dataset = random_case(tmp_path, seed)
    v, bins = dataset[["v", "rank"]], [-90, -45, 0, 1e-3, 90]
    groupby, grouped, dims = [
        ("time.season", v.groupby("time.season"), ["time"]),
        ({"by": "time", "freq": "QS"}, v.resample(time="QS"), ["time"]),
        ({"by": "lat", "bins": bins}, v.groupby_bins("lat", bins), ["lat"]),
        ("zone", v.groupby(dataset.zone), ["lat"]),
        ("basin", v.groupby(dataset.basin), ["lat", "lon"]),
        (
            {"labels": source | {"variable": "basin"}},
            v.groupby(dataset.basin.rename("group")),
            ["lat", "lon"],
        ),
    ][seed % 6]
    axis = [*dims, *some(rng, (dim for dim in dataset.v.dims if dim not in dims))]
    ops = [*OPS, "median"] if seed % 4 == 0 or seed % 5 == 0 else OPS
    found = answer(tmp_path, source, ops, groupby=groupby, axis=axis, **fields)
    for op in ops:
        along = [*(dims if len(dims) == 1 else ["stacked_lon_lat"]), *axis[len(dims) :]]
        expected = getattr(grouped, op)(along).v
        if op == "sum":
            expected = known_total(expected, grouped.max(along)["rank"])
        assert_agrees(found[op], expected.fillna(0) if op == "count" else expected)


@pytest.mark.parametrize("seed", range(12))
def test_weights(tmp_path, seed):
    rng, source, fields, dataset = random_case(tmp_path, seed)
    weights, expected = [
        ({"coslat": "lat"}, np.cos(np.deg2rad(dataset.lat.astype("f8")))),
        (source | {"variable": "effort"}, dataset.effort),
    ][seed % 2]
    axis = some(rng, dataset.v.dims) or ["lat"]
    found = answer(tmp_path, source, ["sum", "mean"], weights=weights, axis=axis, **fields)
    assert_agrees(
        found["sum"], known_total(dataset.v.weighted(expected).sum(axis), dataset["rank"].max(axis))
    )
    assert_agrees(found["mean"], dataset.v.weighted(expected).mean(axis))
    found = answer(tmp_path, source, "var", weights=weights, axis=["time", "lat"], **fields)
    assert_agrees(found["var"], dataset.v.weighted(expected).var(["time", "lat"]))


@pytest.mark.parametrize("seed", range(6))
def test_windows(tmp_path, seed):
    _, source, fields, dataset = random_case(tmp_path, seed)
    rolling = answer(
        tmp_path, source, "mean", window={"size": {"time": 5}, "padding": "trailing"}, min_count=3, **fields
    )
    assert_agrees(rolling["mean"], dataset.v.rolling(time=5, min_periods=3).mean())
    blocks = {"time": 4, "lon": 2}
    coarse = answer(tmp_path, source, "max", window={"size": blocks, "stride": blocks}, **fields)
    assert_agrees(coarse["max"], dataset.v.coarsen(blocks, boundary="trim").max())


def test_the_yearly_maximum_of_a_rolling_sum(tmp_path):
    dataset = reanalysis("noleap")
    window = {"size": {"time": 5}, "padding": "trailing"}
    first = run(
        {"source": save(tmp_path, "a.nc", dataset), "op": "sum", "window": window, "min_count": 5}, tmp_path
    )
    found = answer(
        tmp_path,
        {"job": "first"},
        "max",
        Access((), results={"first": first.location}),
        groupby={"by": "time", "freq": "YS"},
    )
    assert_agrees(found["max"], dataset.v.rolling(time=5).sum().resample(time="YS").max())
    assert found["max"].units == "K"


@needs_data
@pytest.mark.parametrize("name", ["bcsd_obs_1999.nc", "bcsd.zarr"])
def test_observed_seasons_weighted_by_area(tmp_path, name):
    tas = xr.load_dataset(SHARED_DATA / "bcsd_obs_1999.nc").tas.astype("f8").sel(longitude=slice(-82, -78))
    fields = {"sel": {"longitude": {"start": -82, "stop": -78}}, "weights": {"coslat": "latitude"}}
    found = answer(
        tmp_path,
        {"uri": name, "variable": "tas"},
        "mean",
        SAMPLES,
        groupby="time.season",
        axis=[0, 1, 2],
        **fields,
    )
    weights = np.cos(np.deg2rad(tas.latitude.astype("f8")))
    assert_agrees(found["mean"], tas.groupby("time.season").map(lambda s: s.weighted(weights).mean()), 1e-7)


@needs_data
def test_packed_temperatures_by_band_of_latitude(tmp_path):
    sst, bins = xr.load_dataset(SHARED_DATA / "reduced.nc").sst.astype("f8").isel(zlev=0), [-90, -23, 23, 90]
    fields = {"sel": {"zlev": 0}, "groupby": {"by": "lat", "bins": bins}, "axis": ["lat", "lon"]}
    found = answer(tmp_path, {"uri": "reduced.nc", "variable": "sst"}, "mean", SAMPLES, **fields)
    assert_agrees(found["mean"], sst.groupby_bins("lat", bins).mean(["lat", "lon"]), 1e-6)
    assert found.zlev.item() == 0


@needs_data
def test_a_swath_by_quality_level(tmp_path):
    [path] = SHARED_DATA.glob("SS_AMSR2*.nc")
    swath = xr.load_dataset(path, decode_timedelta=False).reset_coords()
    source = {"uri": path.name, "variable": "sea_surface_temperature"}
    found = answer(tmp_path, source, ["mean", "count"], SAMPLES, groupby="quality_level")
    grouped = swath.sea_surface_temperature.astype("f8").groupby(swath.quality_level)
    assert_agrees(found["mean"], grouped.mean(), 1e-6)
    assert_agrees(found["count"], grouped.count())


@needs_data
def test_ocean_files_by_their_auxiliary_time_and_curved_latitude(tmp_path):
    months = [xr.load_dataset(path) for path in sorted(SHARED_DATA.glob("nemo/*.nc"))][1:]
    fields = {"sel": {"time_centered": {"start": "2015-02"}}, "weights": {"coslat": "nav_lat"}}
    source = {"uri": "nemo/*.nc", "variable": "tos"}
    found = answer(tmp_path, source, "mean", SAMPLES, groupby="time_centered.month", axis=[0, 1, 2], **fields)
    weights = np.cos(np.deg2rad(months[0].nav_lat.astype("f8")))
    assert found.month.values.tolist() == [2, 3]
    np.testing.assert_allclose(
        found["mean"], [m.tos.astype("f8").weighted(weights).mean() for m in months], 1e-7
    )
