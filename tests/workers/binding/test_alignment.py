import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from tests.support.binding import bound, inline, limit_tables, reanalysis, refusal, save
from tests.support.results import coordinate, output_for, store, store_one
from treefold_engine.dtypes import BF16
from treefold_engine.labels.reading import read_labels
from treefold_engine.metadata.model import Metadata

SQUARE = inline(np.zeros((2, 2)), "yx", y=[10.1, 20.1], x=[1, 2])


def test_unnamed_dimensions_are_numbered(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((2, 3)))
    assert bound(tmp_path, "a.npy").dims == ("dim_0", "dim_1")


def test_operands_share_the_labels_that_any_has(tmp_path):
    found = bound(tmp_path, [inline(np.ones((2, 2), "i1")), SQUARE])
    assert found.dims == ("y", "x")
    assert set(found.labels.coordinates) == {"y", "x"}
    assert [each.info.dtype for each in found.operands] == ["i1", "f8"]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (inline(np.zeros(4)), ["(y: 2, x: 2)", "(x: 4)"]),
        (inline(np.zeros((2, 2)), "yx", y=[30.1, 10.1]), ["from 10.1 to 20.1", "from 30.1 to 10.1"]),
        (inline(np.zeros((2, 2)), "yx", x=[2, 3]), ["'x'"]),
    ],
)
def test_operands_that_disagree_are_not_paired(tmp_path, other, words):
    detail = refusal(tmp_path, [SQUARE, other])
    assert all(word in detail for word in ["source[0]", "source[1]", *words])


@pytest.mark.parametrize(
    "other", [inline([[1, 3], [2, 4]], "xy"), inline([[3, 4], [1, 2]], "yx", y=[20.1, 10.1])]
)
def test_a_transposed_or_reversed_operand_is_turned(tmp_path, other):
    assert read_labels(bound(tmp_path, [SQUARE, other]).operands[1]).tolist() == [[1, 2], [3, 4]]


def test_dates_are_compared_as_dates(tmp_path):
    def series(times, units, calendar="standard"):
        return inline([0, 0], "t", t={"data": times, "attrs": {"units": units, "calendar": calendar}})

    days = series([1, 2], "days since 2000-01-01")
    assert bound(tmp_path, [days, series([0, 24], "hours since 2000-01-02")]).shape == (2,)
    assert "2001-01-02" in refusal(tmp_path, [days, series([1, 2], "days since 2001-01-01")])
    assert "differ" in refusal(tmp_path, [days, series([1, 2], "days since 2000-01-01", "360_day")])
    seconds = [series([1.7e9 + late, 1.7e9 + 60 + late], "seconds since 1970-01-01") for late in (0, 30)]
    assert "differ" in refusal(tmp_path, seconds)


@pytest.mark.parametrize("field", ["weights", "where"])
@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (inline([1, 2]), [[1, 2]]),
        (inline(3), [[3]]),
        (inline([[[1], [2]]]), [[1], [2]]),
        (inline([1, 2], "y"), [[1], [2]]),
        (inline([1, 2], ["dim_0"]), [[1, 2]]),
        (inline([[1, 2], [3, 4]], "xy"), [[1, 3], [2, 4]]),
        (inline([[1, 2]], "ty"), [[1], [2]]),
        (inline([1, 2], "y", y=[20.1, 10.1]), [[2], [1]]),
        (inline([1, 2], "y", y={"data": [10.1, 20.1], "dtype": "float32"}), [[1], [2]]),
    ],
)
def test_arrays_broadcast_by_name_or_as_in_numpy(tmp_path, field, array, expected):
    found = bound(tmp_path, SQUARE, **{field: array})
    assert read_labels(getattr(found, field)).tolist() == expected
    assert getattr(found, field).info.shape == np.shape(expected)


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (inline([1, 2, 3]), "(y: 2, x: 2) against (x: 3)"),
        (inline([1, 2], "Y"), "along 'Y', and the data along 'y'"),
        (inline([1, 2], "y", y=[10.1, 30.0]), "from 10.1 to 30.0"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, weights, words):
    assert words in refusal(tmp_path, SQUARE, weights=weights)


@pytest.mark.parametrize(
    ("weights", "added"), [(inline([1, 2, 3], "z"), "z"), (inline(np.ones((3, 2, 2))), "dim_0")]
)
def test_weights_may_add_a_dimension(tmp_path, weights, added):
    found = bound(tmp_path, SQUARE, weights=weights)
    assert dict(zip(found.dims, found.shape, strict=True)) == {"y": 2, "x": 2, added: 3}


@pytest.mark.parametrize("in_memory", [2, 100])
def test_coslat_is_float64_and_never_negative(tmp_path, monkeypatch, in_memory):
    limit_tables(monkeypatch, in_memory)
    lat = np.float32([[90.001, 60], [0.1, np.nan], [-90, 45]])
    source = save(tmp_path, "a.nc", xr.DataArray(np.zeros((2, 3)), {"lat": (("x", "y"), lat)}, ("y", "x")))
    weights = read_labels(bound(tmp_path, source, weights={"coslat": "lat"}).weights)
    expected = np.nan_to_num(np.cos(np.deg2rad(lat.T.astype("f8")))).clip(0)
    np.testing.assert_array_equal(weights, expected, strict=True)


def test_coslat_needs_a_latitude(tmp_path):
    source = save(tmp_path, "a.nc", reanalysis())
    assert "lat" in refusal(tmp_path, source, weights={"coslat": "phi"})
    assert "not a latitude" in refusal(tmp_path, source, weights={"coslat": "time"})
    assert "not a latitude" in refusal(tmp_path, source, weights={"coslat": "zone"})
    assert "not a latitude" in refusal(tmp_path, source, weights={"coslat": "lon"})


def test_packed_coordinates_are_carried_unpacked(tmp_path):
    array = xr.DataArray([1.0, 2.0], {"x": ("x", [0.5, np.nan], {"units": "m", "bounds": "x_bnds"})})
    array.x.encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    x = bound(tmp_path, save(tmp_path, "a.nc", array)).labels.coordinates["x"]
    np.testing.assert_array_equal(read_labels(x.source), [0.5, np.nan])
    assert x.attrs == {"units": "m"}


def test_values_that_stay_packed_have_no_units(tmp_path):
    array = xr.DataArray([1.0, 2.0], attrs={"units": "K"})
    array.encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1}
    source = save(tmp_path, "a.nc", array)
    assert bound(tmp_path, source).labels.attrs == {"units": "K"}
    assert bound(tmp_path, source | {"decode": False}).labels.attrs == {}


@pytest.mark.parametrize("skipna", [False, True])
def test_an_earlier_result_keeps_its_labels_and_skipna(tmp_path, skipna):
    values = np.array([1, 2, 3], BF16)
    labels = Metadata({"a/b": coordinate([5, 6, 7], 0), "my name": coordinate(list("xyz"), 0)})
    store(tmp_path / "r", {output_for(values, name, ["a/b"]): values for name in "ab"}, labels, skipna)
    access = {"results": {"j": str(tmp_path / "r")}}
    found = bound(tmp_path, {"job": "j", "name": "b"}, access, sel={"a/b": {"start": 6}})
    assert read_labels(found.operands[0]).tolist() == [2, 3]
    assert (found.operands[0].info.dtype, found.operands[0].info.skipna) == (BF16, skipna)
    assert [read_labels(c.source).tolist() for c in found.labels.coordinates.values()] == [[6, 7], ["y", "z"]]
    assert "a, b" in refusal(tmp_path, {"job": "j"}, access=access)
    assert "a, b" in refusal(tmp_path, {"job": "j", "name": "c"}, access=access)
    assert "'k'" in refusal(tmp_path, {"job": "k"}, "not_found", access=access)


def test_a_result_of_an_unnamed_source_broadcasts_along_the_axis_it_kept(tmp_path):
    store_one(tmp_path / "r", np.array([1.0, 2.0]), dims=["dim_0"])
    found = bound(
        tmp_path, inline(np.zeros((2, 2))), {"results": {"j": str(tmp_path / "r")}}, weights={"job": "j"}
    )
    assert read_labels(found.weights).tolist() == [[1], [2]]


def test_a_plain_job_loads_no_heavy_library(tmp_path):
    save(tmp_path, "a.zarr", reanalysis().drop_vars(["zone", "basin"]))
    script = """
import sys
import numpy as np
from treefold_engine.job import parse_job
from treefold_engine.outputs import Kept, Output
from treefold_engine import binding
from treefold_workers import results, storage
from treefold_workers.tasks.catalog import StorageCatalog
job = parse_job({"source": "a.zarr", "op": "mean", "isel": {"lon": 0}, "weights": {"coslat": "lat"}})
access = storage.Access((sys.argv[1],))
labels = binding.bind(job, StorageCatalog(access), access.limits).labels
output = Output("mean", "mean", np.dtype("f8"), (160,), ("time",), (Kept(0),), (160,), 1)
results.write_box(sys.argv[1] + "/r", output, (range(160),), np.zeros(160))
results.write_metadata(sys.argv[1] + "/r", (output,), labels, False)
results.open_result(sys.argv[1] + "/r").output("mean").array.read()
print(sorted({"xarray", "pandas", "zarr", "cftime", "h5py", "matplotlib"} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert run.stdout == "[]\n", run.stderr
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "r", chunks=None).time, reanalysis().time)
