"""`x.treefold.regrid`, `groupby_shapes` and xarray's `interp` give what a job or xarray does."""

import json

import geopandas
import numpy as np
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_array_equal

import treefold
from tests.support import direct
from tests.support.against_xarray import assert_alike
from tests.support.grids import cdo, collection, curvilinear, field, needs_cdo, scene, value, write

SHAPES = {"west": shapely.box(-31, 2, 19, 44), "pacific": shapely.Point(183, 35).buffer(8)}


@pytest.fixture(scope="module")
def folder(root):
    (folder := root / "space").mkdir()
    edges = np.array([90, 70, 40, 25, 0, -50, -90.0])
    data = field(edges[1:] + 5, np.arange(0, 360, 20), gaps=0.1, dtype="f4").to_dataset()
    data["lat_b"], data.lat.attrs["bounds"] = (("lat", "two"), np.c_[edges[:-1], edges[1:]]), "lat_b"
    data["area"] = (1 + data.lon + 0 * data.lat).assign_attrs(units="km2")
    data.v.attrs["cell_measures"] = "area: area"
    write(folder, "uneven.nc", data, (3, 2, 3))
    write(folder, "bent.nc", curvilinear())
    scene(folder, "utm.tif", np.arange(120, dtype="u1").reshape(10, 12), "EPSG:32633", 400e3, 4.8e6, 9e3)
    (folder / "a.geojson").write_text(json.dumps(collection(SHAPES)))
    return folder


@pytest.mark.parametrize(
    ("name", "ours", "of"),
    [
        ("uneven.nc", lambda ds, _: ds.v.treefold.regrid(30), "v.regrid(30)"),
        (
            "uneven.nc",
            lambda ds, _: (ds.v[:, :0:-1] * 2).rename(lat="y").treefold.regrid(45, min_coverage=0.9),
            "(v.isel(lat=slice(None, 0, -1)) * 2).regrid(45, min_coverage=0.9)",
        ),
        ("uneven.nc", lambda ds, at: ds.treefold.regrid(at("bent.nc").v).v, "v.regrid(bent)"),
        (
            "bent.nc",
            lambda ds, _: ds.v[2:, 3:].treefold.regrid(10),
            "v.isel(y=slice(2, None), x=slice(3, None)).regrid(10)",
        ),
        ("utm.tif", lambda ds, _: ds.band_1.treefold.regrid(1, "mode"), "band_1.regrid(1, 'mode')"),
        (
            "uneven.nc",
            lambda ds, at: ds.v.treefold.regrid(at("utm.tif"), "bilinear"),
            "v.regrid(utm, 'bilinear')",
        ),
    ],
)
def test_regridding_keeps_to_the_bounds_and_projections_of_the_files(client, folder, name, ours, of):
    lazy = ours(client.open(folder / name), lambda other: client.open(folder / other))
    expected = value(folder, name, of, bent="bent.nc", utm="utm.tif")
    assert expected.count() and lazy.shape == expected.shape
    assert_array_equal(lazy, expected)


def test_labels_of_coarser_cells_do_not_take_the_bounds_of_the_file(client, folder):
    coarse = client.open(folder / "uneven.nc").v[:, ::2]
    in_memory = client.open(coarse.compute().to_dataset()).v
    assert_array_equal(coarse.treefold.regrid(30), in_memory.treefold.regrid(30))


@needs_cdo
def test_weights_come_from_a_file(client, folder):
    write(folder, "whole.nc", whole := field(np.arange(-75, 90, 30), np.arange(0, 360, 40)))
    cdo(folder, "gencon,global_60", "whole.nc", "weights.nc")
    lazy = client.open(whole.to_dataset()).v.treefold
    xr.testing.assert_allclose(
        lazy.regrid(60, weights=folder / "weights.nc").compute(), lazy.regrid(60).compute()
    )


def test_shapes_are_a_file_a_frame_or_an_object(client, folder):
    key = {"shapes": "a.geojson", "by": "NAME"}
    job = {"source": "uneven.nc", "of": "v", "op": ["mean", "sum", "median"], "groupby": key}
    expected, ds = direct.run(job, folder), client.open(folder / "uneven.nc")
    frame = geopandas.read_file(folder / "a.geojson")
    for shapes in (folder / "a.geojson", frame, collection(SHAPES)):
        groups = ds.v.treefold.groupby_shapes(shapes, by="NAME")
        for op, found in treefold.compute({op: getattr(groups, op)() for op in job["op"]})[0].items():
            assert found.dims == ("time", "shape") and list(found["shape"].values) == list(SHAPES)
            assert_array_equal(found, expected[op].astype("f4"))
    in_a_job = client.reduce(folder / "uneven.nc", "mean", of="v", groupby=key | {"shapes": frame})
    assert_array_equal(in_a_job["mean"], expected["mean"])


def test_a_shape_off_the_grid_is_missing(client, folder):
    shapes = [shapely.box(400e3, 4.8e6 - 9e3, 400e3 + 22.5e3, 4.8e6), shapely.box(0, 0, 9, 9)]
    groups = client.open(folder / "utm.tif").treefold.groupby_shapes(geopandas.GeoSeries(shapes, crs=32633))
    total, most = treefold.compute(groups.sum().band_1, groups.quantile([0, 1]).band_1)
    assert_array_equal(total, [2, np.nan])
    assert_array_equal(most[0], [0, np.nan])


def test_shapes_whose_labels_have_changed_are_a_conflict(client, folder):
    (path := folder / "b.geojson").write_text(json.dumps(collection(SHAPES)))
    means = client.open(folder / "bent.nc").v.treefold.groupby_shapes(path, "NAME").mean()
    path.write_text(json.dumps(collection(list(SHAPES.items())[::-1])))
    with pytest.raises(treefold.TreefoldError, match="other labels"):
        means.compute()


def at(*values, dim="site"):
    return xr.DataArray(list(values), dims=dim)


@pytest.mark.parametrize(
    "keys",
    [
        {"lat": at(12.5, -3, 80, 30, 5), "lon": at(301.5, 7, 3, 40, 100)},
        {"lat": at(12.5, -3), "lon": at(301.5, 7), "method": "nearest"},
        {"lat": at(12.5, -3, 41, dim="time"), "lon": 13},
        {"time": at(np.datetime64("2001-01-30T07"), np.datetime64("2001-01-31T19")), "lon": at(9, 333)},
    ],
)
def test_interp_at_points_stays_lazy(client, folder, keys, monkeypatch):
    monkeypatch.setattr(client, "download_limit", 0)
    lazy = client.open(folder / "uneven.nc").v.interp(**keys)
    assert "interp" in str(lazy.treefold.plan())
    assert_alike(lazy.compute(), xr.load_dataset(folder / "uneven.nc").v.interp(**keys), 1e-7)
