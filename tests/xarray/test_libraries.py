"""Libraries that take xarray's objects give the same answer on ours."""

import numpy as np
import pytest
import xarray as xr

from tests.support.against_xarray import assert_alike

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("score", ["rmse", "mae", "pearson_r"])
@pytest.mark.parametrize("skipna", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_score_of_xskillscore_is_one_job(ds, real, jobs, score, skipna, is_weighted):
    import xskillscore

    def scored(data):
        dim, weights = (["lat", "lon"], data.land) if is_weighted else ("time", None)
        return getattr(xskillscore, score)(data.tas, data.k * 0.5, dim, weights=weights, skipna=skipna)

    assert_alike(scored(ds).compute(), scored(real))
    assert len(jobs) == 1


def test_the_crps_of_xskillscore_is_one_job(ds, real, jobs):
    import xskillscore

    def scored(data):
        return xskillscore.crps_ensemble(data.land, data.tas.rename(time="member"), dim="lon")

    assert_alike(scored(ds).compute(), scored(real))
    assert len(jobs) == 1


def test_plots(ds, real, jobs):
    from matplotlib.figure import Figure

    mesh = ds.tas.mean("time").plot(ax=Figure().subplots())
    np.testing.assert_allclose(mesh.get_array().filled(np.nan), real.tas.mean("time"))
    [line] = ds.k.sum(["lat", "lon"]).plot(ax=Figure().subplots())
    np.testing.assert_array_equal(line.get_ydata(), real.k.sum(["lat", "lon"]))
    assert len(jobs) == 2


@pytest.fixture(scope="module")
def located(root, real):
    data = real[["tas", "land"]].drop_vars("band")
    data["tas"] = data.tas.assign_attrs(standard_name="air_temperature")
    data["lat"] = data.lat.assign_attrs(units="degrees_north", axis="Y")
    data["lon"] = data.lon.assign_attrs(units="degrees_east", axis="X")
    data.to_netcdf(root / "located.nc")
    return root / "located.nc"


def with_cf_xarray(data):
    import cf_xarray  # noqa: F401

    return data.cf["air_temperature"].cf.weighted(data.land).mean(["latitude", "X"])


def with_regionmask(data):
    import regionmask

    boxes = [[[-10, 0], [130, 0], [130, 70], [-10, 70]], [[170, -70], [310, -70], [310, 30], [170, 30]]]
    masks = regionmask.Regions(boxes).mask_3D(data, wrap_lon=360)
    return data.tas.weighted(masks * np.cos(np.deg2rad(data.lat))).mean(["lat", "lon"])


def with_rioxarray(data):
    import rioxarray  # noqa: F401

    triangle = {"type": "Polygon", "coordinates": [[[-20, 70], [290, 70], [-20, -70], [-20, 70]]]}
    return data.tas.rio.write_crs(4326).rio.clip([triangle]).mean("time")


@pytest.mark.parametrize("program", [with_cf_xarray, with_regionmask, with_rioxarray])
def test_a_library_s_accessor_stays_lazy(client, located, jobs, program):
    assert_alike(program(client.open(located)).compute(), program(xr.load_dataset(located)))
    assert len(jobs) == 1


def test_rioxarray_warps_and_writes(client, located, tmp_path):
    import rioxarray

    both = client.open(located), xr.load_dataset(located)
    ours, theirs = (data.land.isel(lon=slice(3)).rio.write_crs(4326) for data in both)
    assert_alike(ours.rio.reproject(3857), theirs.rio.reproject(3857))
    ours.rio.to_raster(tmp_path / "land.tif")
    with rioxarray.open_rasterio(tmp_path / "land.tif") as written:
        np.testing.assert_array_equal(written[0], theirs)


def test_options_for_flox_change_nothing(ds, real):
    found = ds.tas.groupby("time.month").mean(engine="flox", method="cohorts")
    assert_alike(found.compute(), real.tas.groupby("time.month").mean())
