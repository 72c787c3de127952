"""Regridding from and to curvilinear and projected grids, and by files of weights."""

import numpy as np
import pyproj
import pytest
import rasterio.vrt
import rasterio.warp
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import direct
from tests.support.grids import cdo, curvilinear, field, globe, needs_cdo, refusal, scene, value, write
from tests.support.paths import SHARED_DATA
from treefold_engine.space import regridding

PACIFIC = field(np.arange(14.2, 58, 1.7), np.arange(150.1, 220, 1.9), days=1)
POLE = field([86.1, 87.9, 89.9], np.arange(0.7, 360, 2), days=1)
LAMBERT = "+proj=lcc +lat_1=33 +lat_2=45 +lat_0=40 +lon_0=-97 +R=6370000"


@needs_cdo
@pytest.mark.parametrize(
    ("method", "operator", "atol"), [("conservative", "remapcon", 2e-3), ("bilinear", "remapbil", 1e-7)]
)
def test_curvilinear_grids_agree_with_cdo_both_ways(tmp_path, method, operator, atol):
    bent, straight = write(tmp_path, "a.nc", curvilinear()), write(tmp_path, "b.nc", PACIFIC)
    other = write(tmp_path, "c.nc", curvilinear(9, 9).map(lambda x: x + 0.7, keep_attrs=True).pipe(_moved))
    for source, like in ((bent, straight), (straight, bent), (bent, other)):
        ours = value(tmp_path, source, f"v.regrid(like, '{method}', min_coverage=0.05)", like=like).values
        theirs = cdo(tmp_path, f"{operator},{like}", source).v.values
        is_valid = ~np.isnan(ours)
        assert is_valid.sum() >= 0.85 * (~np.isnan(theirs)).sum()
        assert_allclose(ours[is_valid], theirs[is_valid], atol=atol)


def _moved(data):
    return data.assign_coords({name: data[name].copy(data=data[name] + 0.7) for name in ("lat", "lon")})


@needs_cdo
def test_nearest_on_a_curvilinear_grid_is_missing_outside(tmp_path):
    source, like = write(tmp_path, "a.nc", curvilinear()), write(tmp_path, "b.nc", PACIFIC)
    ours, cover = (
        value(tmp_path, source, f"v.regrid(like, {how})", like=like)
        for how in ("'nearest'", "min_coverage=0.8")
    )
    assert_array_equal(ours, cdo(tmp_path, "remapnn,b.nc", source).v.where(ours.notnull()))
    assert ours.where(cover.notnull(), 0).notnull().all()
    assert ours.notnull().sum() < 1.15 * cover.notnull().sum()


@needs_cdo
@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the sample files")
def test_a_tripolar_ocean_agrees_with_cdo(tmp_path):
    with xr.open_dataset(next((SHARED_DATA / "nemo").iterdir()), decode_times=False) as ocean:
        arctic = ocean[["tos", "bounds_lon", "bounds_lat"]].isel(y=slice(270, None)).drop_encoding()
        for name in ("bounds_lon", "bounds_lat"):
            arctic[name].encoding["coordinates"] = None
        arctic.to_netcdf(tmp_path / "a.nc")
    ours = value(tmp_path, "a.nc", "tos.regrid(3, min_coverage=0.01)")
    theirs = cdo(tmp_path, "remapcon,global_3", "a.nc").tos
    assert ours.count() > 0.97 * theirs.count()
    assert_allclose(ours, theirs.where(ours.notnull().values), atol=1e-3)
    ours = value(tmp_path, "a.nc", "tos.regrid(like, 'bilinear')", like=write(tmp_path, "b.nc", POLE))
    assert_allclose(ours, cdo(tmp_path, "remapbil,b.nc", "a.nc").tos, atol=1e-2, equal_nan=False)


def smooth(height, width):
    y, x = np.indices((height, width))
    return np.sin(x / 17) + np.cos(y / 23)


def warped(root, name, like, resampling, parts=1):
    """With `parts`, the mean of so many points each way. GDAL's own average takes a cell for a rectangle."""
    step = float(like.lon[1] - like.lon[0])
    west, north = float(like.lon[0]) - step / 2, float(like.lat[0]) + step / 2
    grid = rasterio.Affine(step / parts, 0, west, 0, -step / parts, north)
    _, height, width = like.shape
    with rasterio.open(root / name) as file, rasterio.vrt.WarpedVRT(
        file, crs="EPSG:4326", transform=grid, width=width * parts, height=height * parts,
        resampling=rasterio.warp.Resampling[resampling], tolerance=1e-9, nodata=np.nan, XSCALE=1, YSCALE=1,
    ) as view:  # fmt: skip
        return view.read(1).reshape(height, parts, width, parts).mean((1, 3))


@pytest.mark.parametrize(
    ("crs", "corner", "size", "place", "step"),
    [
        ("EPSG:32633", (400e3, 5.8e6), 30, (52.35, 13.52), 0.0008),
        (LAMBERT, (5e5, 9e5), 12e3, (49, -92), 0.25),
    ],
)
def test_projected_grids_agree_with_gdal(tmp_path, monkeypatch, crs, corner, size, place, step):
    source = scene(
        tmp_path, "a.tif", smooth(96, 112), crs, *corner, size, tiled=True, blockxsize=32, blockysize=32
    )
    like = field(place[0] - step * np.arange(60), place[1] + step * np.arange(90), days=1)
    write(tmp_path, "b.nc", like)
    for method, theirs, atol in (
        ("nearest", ["nearest"], 0),
        ("bilinear", ["bilinear"], 1e-8),
        ("conservative", ["nearest", 10], 4e-3),
    ):
        of = f"band_1.regrid(like, '{method}', min_coverage=1)"
        ours, expected = (
            value(tmp_path, source, of, like="b.nc").values,
            warped(tmp_path, source, like, *theirs),
        )
        inner = np.isfinite(ours) & (method == "nearest" or _is_deep(expected))
        assert 0.85 * np.isfinite(expected).sum() < np.isfinite(ours).sum() <= np.isfinite(expected).sum()
        assert_allclose(ours[inner], expected[inner], atol=atol)
        with monkeypatch.context() as patch:  # As for a whole scene, whose pairs are never listed.
            patch.setattr(regridding, "_LISTED_UP_TO", 0)
            patch.setattr(regridding, "_CELLS_IN_A_PATCH", 2**9)
            assert_array_equal(value(tmp_path, source, of, {"leaf_bytes": 2**14}, like="b.nc"), ours)


def _is_deep(values):
    from scipy.ndimage import binary_erosion

    return binary_erosion(np.isfinite(values), iterations=2)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_map_of_the_pole_is_regridded_both_ways(tmp_path, monkeypatch, is_listed):
    monkeypatch.setattr(regridding, "_LISTED_UP_TO", 2**21 * is_listed)
    ice = scene(tmp_path, "a.tif", 2 + smooth(20, 20), "EPSG:3413", -2.1e6, 1.9e6, 2e5)
    steps = {"globe": "ice.band_1.regrid(v)", "back": "(0 * v + v.lat).regrid(ice)"}
    job = {"source": write(tmp_path, "b.nc", globe(3, days=1)), "inputs": {"ice": ice}, "steps": steps}
    found = direct.run(job, tmp_path)
    assert np.isfinite(found["globe"][-5:]).all() and np.isnan(found["globe"][:-10]).all()
    x, y = np.meshgrid(-2e6 + 2e5 * np.arange(20), 1.8e6 - 2e5 * np.arange(20))
    assert_allclose(found["back"][0], pyproj.Proj("EPSG:3413")(x, y, inverse=True)[1], atol=1.5)


def test_areas_are_true_where_a_projection_stretches_them(tmp_path):
    utm = scene(tmp_path, "a.tif", smooth(2, 2), "EPSG:32633", 400e3, 5.8e6, 30)
    assert_allclose(value(tmp_path, utm, "cell_area(band_1)"), 900)
    mercator = scene(tmp_path, "b.tif", smooth(2, 2), "EPSG:3857", 0, 8.4e6, 1000)
    lon, lat = pyproj.Proj("EPSG:3857")(
        [0, 1000, 1000, 0], 8.4e6 - np.array([1000, 1000, 0, 0]), inverse=True
    )
    expected, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)
    assert_allclose(value(tmp_path, mercator, "cell_area(band_1)")[0, 0], expected, rtol=1e-6)


def test_fine_bands_are_masked_by_a_coarse_one_in_one_pass(client, root):
    rng = np.random.default_rng(0)
    red, classes = rng.integers(1, 9999, (40, 60), "u2"), rng.integers(3, 6, (20, 30), "u1")
    place = "EPSG:32633", 400e3, 5.8e6
    inputs = {
        "red": scene(root, "red.tif", red, *place, 10),
        "scl": scene(root, "scl.tif", classes, *place, 20),
    }
    job = client.submit(inputs=inputs, of="where(scl.regrid(red, method='nearest') == 4, red / 1e4, nan)")
    job.save(root / "masked.tif")
    assert len(job.plan["passes"]) == 1
    with rasterio.open(root / "masked.tif") as file:
        assert (file.crs, file.res, file.bounds.left) == (place[0], (10, 10), 400e3)
        assert_allclose(file.read(1), np.where(classes.repeat(2, 0).repeat(2, 1) == 4, red / 1e4, np.nan))


@needs_cdo
def test_files_of_weights_are_read_and_must_be_for_these_grids(tmp_path):
    data, grid = globe(10, gaps=0.2), globe(24 * 1.25, west=-180)
    source, like = write(tmp_path, "a.nc", data), write(tmp_path, "b.nc", grid)
    made = cdo(tmp_path, "gencon,b.nc", write(tmp_path, "whole.nc", data.fillna(0)), "scrip.nc")
    # xESMF writes these three alone.
    links = {"S": made.remap_matrix[:, 0], "row": made.dst_address, "col": made.src_address}
    xr.Dataset({name: ("n_s", each.values) for name, each in links.items()}).to_netcdf(tmp_path / "esmf.nc")
    expected = cdo(tmp_path, "remapcon,b.nc", source).v
    others = (
        "v.isel(lat=slice(None, None, -1)).regrid(b",
        "v.regrid(v",
        "v.regrid(b.v.isel(lon=slice(6))",
        "b.v.regrid(b",
    )
    for weights in ("scrip.nc", "esmf.nc"):
        assert_allclose(
            value(tmp_path, source, "v.regrid(b, weights=w)", b=like, w=weights), expected, rtol=1e-12
        )
        for other in others:
            job = {"source": source, "inputs": {"b": like, "w": weights}, "of": f"{other}, weights=w)"}
            assert "for other grids" in refusal(tmp_path, job)
