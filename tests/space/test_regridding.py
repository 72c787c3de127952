"""`regrid` between grids of latitudes and longitudes, and `cell_area`."""

from fractions import Fraction

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import direct
from tests.support.grids import cdo, field, globe, needs_cdo, refusal, value, write
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_workers.compute.devices.cpu import Cpu


def gaussian(rows, with_bounds=True):
    sines, weights = np.polynomial.legendre.leggauss(rows)
    data = field(np.rad2deg(np.arcsin(sines)), np.arange(2 * rows) * 180 / rows, gaps=0.1).to_dataset()
    if with_bounds:
        edges = np.rad2deg(np.arcsin(np.cumsum([-1, *weights]).clip(-1, 1))).round(5)
        data["lat_b"] = ("lat", "two"), np.stack([edges[:-1], edges[1:]], axis=1)
        data["lon_b"] = ("lon", "two"), data.lon.values[:, None] + np.array([-90, 90]) / rows
        data.lat.attrs["bounds"], data.lon.attrs["bounds"] = "lat_b", "lon_b"
    return data


REANALYSIS = field(np.linspace(90, -90, 37), np.arange(0, 360, 5), gaps=0.2)
REGION = field(np.arange(31, 61, 2), np.arange(-21, 31, 2), gaps=0.1)
GRIDS = {
    "poles and the seam": (REANALYSIS, globe(12, west=-179.3)),
    "to finer cells": (
        globe(20, west=-180, gaps=0.2),
        field(np.linspace(89, -89, 31), np.arange(1.3, 360, 7.2)),
    ),
    "from a region": (REGION, globe(7.5, west=0.1)),
    "to a region": (REANALYSIS, field(np.arange(31.5, 61, 2), np.arange(-21.5, 31, 2))),
    "from a Gaussian grid": (gaussian(24), globe(10, west=1)),
    "to one without bounds": (globe(5, gaps=0.1), gaussian(32, with_bounds=False)),
}


@needs_cdo
@pytest.mark.parametrize("grids", GRIDS)
@pytest.mark.parametrize(("method", "operator"), [("conservative", "remapcon"), ("bilinear", "remapbil")])
def test_it_agrees_with_cdo(tmp_path, grids, method, operator):
    source, like = write(tmp_path, "a.nc", GRIDS[grids][0]), write(tmp_path, "b.nc", GRIDS[grids][1])
    ours = value(tmp_path, source, f"v.regrid(like, method='{method}')", like=like)
    theirs = cdo(tmp_path, f"{operator},b.nc", source).v
    assert ours.dims == theirs.dims and ours.units == "K"
    assert_array_equal(ours.lon, theirs.lon)
    if method == "bilinear":  # On a line of centres, CDO takes a gap from a neighbour that has no weight.
        old = GRIDS[grids][0]
        is_on_a_line = ours.lat.isin(old.lat) | (ours.lon % 360).isin(old.lon % 360)
        ours = ours.where(theirs.notnull().values | ~is_on_a_line.values)
    assert_allclose(ours, theirs, rtol=1e-11)


@needs_cdo
def test_nearest_is_by_distance_on_the_sphere_and_missing_outside(tmp_path):
    like = write(tmp_path, "b.nc", field(np.linspace(-88, 88, 83), np.arange(0.3, 360, 7)))
    source = write(tmp_path, "a.nc", globe(20, gaps=0.1))
    ours = value(tmp_path, source, "v.regrid(like, method='nearest')", like=like)
    assert_array_equal(ours, cdo(tmp_path, "remapnn,b.nc", source).v)
    region = value(
        tmp_path, write(tmp_path, "c.nc", REGION.fillna(0)), "v.regrid(like, 'nearest')", like=like
    )
    is_inside = (abs(region.lat - 45) < 15) & ((region.lon < 30) | (region.lon > 338))
    assert_array_equal(region.notnull()[0], is_inside)


def test_a_global_mean_is_kept(tmp_path):
    steps = {
        "coarse": "v.regrid(7.5)",
        "before": {"of": "v", "op": "mean", "axis": ["lat", "lon"], "weights": "cell_area(v)"},
        "after": {"of": "coarse", "op": "mean", "axis": ["lat", "lon"], "weights": "cell_area(coarse)"},
        "earth": {"of": "cell_area(v)", "op": "sum"},
    }
    found = direct.run({"source": write(tmp_path, "a.nc", REANALYSIS.fillna(200)), "steps": steps}, tmp_path)
    assert_allclose(found["after"], found["before"], rtol=1e-14)
    assert_allclose(found["earth"], 4 * np.pi * 6371e3**2, rtol=1e-14)


def test_bits_are_the_same_on_any_chunks_memory_and_device(tmp_path):
    data = REANALYSIS.astype("f4")
    job = {"source": write(tmp_path, "a.nc", data), "of": "v.regrid(12, min_coverage=0.75)"}
    expected = direct.run(job, tmp_path).only
    assert expected.dtype == "f4" and 0.1 < np.isnan(expected).mean() < 0.6
    small = {"task_memory": 2**18, "leaf_bytes": 2**11}
    for chunks, settings in (((1, 37, 72), {}), ((3, 10, 17), small)):
        found = direct.run(job | {"source": write(tmp_path, "b.nc", data, chunks)}, tmp_path, **settings)
        assert_array_equal(found.only, expected)
    assert found.plan.tasks > 4
    turned = direct.run(
        job | {"source": write(tmp_path, "c.nc", data.transpose("lon", "time", "lat"))}, tmp_path
    )
    assert_array_equal(turned.labelled.transpose("time", ...), expected)
    on_gpu = direct.run(
        job | {"device": "gpu"}, tmp_path, lambda name: ThreadsOnCpu() if name == "gpu" else Cpu()
    )
    assert_array_equal(on_gpu.only, expected)


def test_values_that_cancel_are_rounded_correctly(tmp_path):
    rng = np.random.default_rng(0)
    data = field([-45, 45], np.arange(11.25, 360, 22.5), days=2)
    large = rng.normal(size=(2, 2, 2, 3)) * [1e200, 1e100, 1e50]
    data[:] = np.concatenate([large, rng.normal(size=(2, 2, 2, 2)), -large], axis=-1).reshape(data.shape)
    like = write(tmp_path, "b.nc", field([-45, 45], [90, 270]))
    job = {
        "source": write(tmp_path, "a.nc", data, (1, 2, 5)),
        "inputs": {"like": like},
        "of": "v.regrid(like)",
    }
    found = direct.run(job, tmp_path)
    exact = [float(sum(map(Fraction, row)) / 8) for row in data.values.reshape(-1, 8)]
    assert found.stages > 1 and found.only.ravel().tolist() == exact


def test_coverage_counts_gaps_and_what_lies_outside(tmp_path):
    data = field([-1, 1], [1, 3, 5], days=1).copy(data=[[[1, np.nan, 5], [3, 2, 7]]])
    source, like = write(tmp_path, "a.nc", data), write(tmp_path, "b.nc", field([0, 4], [2, 6, 10]))
    for least, expected in {0: [2, 6], 0.5: [2, 6], 0.75: [2, np.nan], 1: [np.nan, np.nan]}.items():
        found = value(tmp_path, source, f"v.regrid(like, min_coverage={least})", like=like)
        assert_allclose(found[0], [[*expected, np.nan], [np.nan] * 3])


def test_mode_gives_the_class_that_covers_most(tmp_path):
    classes = [[[7, 7, 9, 4], [3, 3, 2, 2]]]  # The southern row has the larger cells.
    data = field([15, 45], [45, 135, 225, 315], days=1).copy(data=np.uint8(classes))
    like = write(tmp_path, "b.nc", field([30, -30], [90, 270]))
    found = direct.run(
        {"source": write(tmp_path, "a.nc", data), "inputs": {"b": like}, "of": "v.regrid(b, 'mode')"},
        tmp_path,
    )
    assert found.only.dtype.kind == "u"
    assert_array_equal(found.labelled[0], [[7, 2], [np.nan, np.nan]])


def test_a_meridian_that_closes_the_grid_counts_once(tmp_path):
    data = REANALYSIS.fillna(0)
    closed = xr.concat([data, data.isel(lon=[0]).assign_coords(lon=("lon", [360.0], data.lon.attrs))], "lon")
    found = (value(tmp_path, write(tmp_path, "a.nc", each), "v.regrid(12)") for each in (data, closed))
    assert_array_equal(*found)


def test_an_area_comes_from_cell_measures_and_follows_selection(tmp_path):
    data = REGION.assign_attrs(cell_measures="area: areacella").to_dataset()
    data["areacella"] = abs(REGION[0].fillna(1).drop_vars("time").T).assign_attrs(units="km2")
    job = {"source": write(tmp_path, "a.nc", data), "isel": {"lat": {"start": 2}}}
    found = direct.run(
        job | {"of": "cell_area((2 * v).isel(lat=slice(None, None, -2), lon=[1, 2, 5]))"}, tmp_path
    )
    assert_allclose(found.only, data.areacella.T[2:][::-2, [1, 2, 5]] * 1e6)


@pytest.mark.parametrize(
    ("of", "words"),
    [
        ("v - like.v", "a.regrid(b)"),
        ("v - like.v.rename(lat='latitude', lon='longitude')", "other dimensions"),
        ("v.regrid(7)", "divide 180"),
        ("v.regrid(like, method='linear')", "'bilinear'"),
        ("v.regrid(like, min_coverage=50)", "from 0 to 1"),
        ("v.regrid(like, coverage=1)", "regrid takes"),
        ("v.regrid(time)", "no horizontal grid"),
        ("v.isel(lon=[0, 2, 1]).regrid(10)", "rise or fall"),
        ("v.regrid(like, weights=like)", "no weights"),
    ],
)
def test_mistakes_are_named(tmp_path, of, words):
    source, like = write(tmp_path, "a.nc", globe(30)), write(tmp_path, "b.nc", globe(30, west=-180))
    detail = refusal(tmp_path, {"source": source, "inputs": {"like": like}, "of": of})
    assert words in detail and "assign_coords" not in detail


def test_maps_renamed_on_purpose_pair_all_their_cells(tmp_path):
    data = globe(60)
    found = value(tmp_path, write(tmp_path, "a.nc", data), "v * v.rename(lat='lat2', lon='lon2')")
    xr.testing.assert_equal(found.variable, (data * data.rename(lat="lat2", lon="lon2")).variable)


def test_a_centre_that_misses_a_label_by_a_rounding_takes_no_gap_from_its_neighbour(tmp_path):
    data = field([-10.0, 0, 10], [0.0, 0.3, 0.6], gaps=0).where(lambda each: each.lon < 0.5)
    like = write(tmp_path, "b.nc", field([-5.0, 5], [0.1, 0.1 + 0.2]))
    source = write(tmp_path, "a.nc", data)
    job = {"source": source, "inputs": {"like": like}, "of": "v.regrid(like, method='bilinear')"}
    assert_allclose(direct.run(job, tmp_path).only[..., 1], data.sel(lon=0.3).interp(lat=[-5, 5]))


def test_a_grid_past_the_limit_is_refused(tmp_path):
    job = {"source": write(tmp_path, "a.nc", globe(30)), "of": "v.regrid(0.001)"}
    assert "the limit is 2,147,483,648" in refusal(tmp_path, job, "too_large")
