import json

import numpy as np
import pytest
import xarray as xr

from tests.support.sources import refused
from treefold_workers.sources import browse, describe, describing
from treefold_workers.storage import Access


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("write", "format"), [("to_netcdf", "NetCDF 4"), ("to_zarr", "Zarr 3")])
def test_a_file_is_described_in_strict_json(tmp_path, write, format):
    dataset = xr.Dataset(
        {"v": (("y", "x"), np.ones((4, 2)), {"units": "K"})}, {"x": [1.0, 2.0]}, {"title": "T"}
    )
    chunks = {"chunksizes" if write == "to_netcdf" else "chunks": (3, 2)}
    encoding = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1, **chunks}
    getattr(dataset, write)(tmp_path / "f", encoding={"v": encoding})
    found = json.loads(json.dumps(describe("f", Access((str(tmp_path),))), allow_nan=False))
    assert (found["format"], found["attrs"]) == (format, {"title": "T"})
    assert found["variables"]["x"]["role"] == "coordinate"
    assert found["variables"]["v"] == {
        "shape": [4, 2],
        "dtype": "float64",
        "stored_dtype": "int16",
        "dims": ["y", "x"],
        "chunks": [3, 2],
        "attrs": {"units": "K", "scale_factor": 0.5, "_FillValue": -1},
        "role": "data",
        "coords": ["x"],
        "skipna": True,
    }
    assert list(describe("f", Access((str(tmp_path),)), "x")["variables"]) == ["x"]


def test_browsing_stops_at_the_roots(tmp_path):
    for name in ("in/b.zarr", "in/sub"):
        (tmp_path / name).mkdir(parents=True)
    for name in ("a10.nc", "a9.nc", ".secret"):
        (tmp_path / "in" / name).write_bytes(b"123")
    access = Access((str(tmp_path),))
    assert [entry["uri"] for entry in browse(None, access)["entries"]] == [str(tmp_path)]
    folder = browse("in", access)
    assert [(entry["name"], entry["kind"], entry["size"]) for entry in folder["entries"]] == [
        ("b.zarr", "zarr", None),
        ("sub", "folder", None),
        ("a9.nc", "file", 3),
        ("a10.nc", "file", 3),
    ]
    assert browse(folder["parent"], access)["parent"] is None
    with refused("forbidden"):
        browse("..", access)
    with refused("invalid_request", "not a folder"):
        browse("in/a9.nc", access)


def write_days(folder, lengths):
    for number, length in enumerate(lengths):
        time = ("time", np.arange(length), {"units": f"days since 200{number}-01-01"})
        variables = {"v": (("time", "x"), np.ones((length, 2))), "land": ("x", [0, 1])}
        xr.Dataset(variables, {"time": time}).to_netcdf(folder / f"{number}.nc")
    return Access((str(folder),))


def test_a_glob_has_its_count_of_files_and_its_joined_length(tmp_path):
    found = describe("*.nc", write_days(tmp_path, [3, 4, 5]))
    assert (found["files"], found["concat"]) == (3, "time")
    shapes = {name: variable["shape"] for name, variable in found["variables"].items()}
    assert shapes == {"v": [12, 2], "land": [2], "time": [12]}
    assert found["variables"]["time"]["ends"] == ["2000-01-01", "2002-01-05"]


def test_stacked_files_have_their_new_dimension(tmp_path):
    for day in (1, 2, 3):
        time = np.datetime64(f"2020-01-0{day}", "ns")
        xr.Dataset({"v": ("x", [1.0, 2.0])}, {"time": time}).to_netcdf(tmp_path / f"{day}.nc")
    access = Access((str(tmp_path),))
    variables = describe("*.nc", access)["variables"]
    assert (variables["v"]["dims"], variables["v"]["shape"]) == (["time", "x"], [3, 2])
    assert variables["time"]["ends"] == ["2020-01-01", "2020-01-03"]
    assert describe("*.nc", access, concat="run")["variables"]["v"]["dims"] == ["run", "x"]


def test_files_that_are_not_joined_say_so(tmp_path, monkeypatch):
    access = write_days(tmp_path, [3, 4])
    found = describe("*.nc", access, concat="x")
    assert "do not fit together" in found["problem"]
    assert "concat" not in found
    monkeypatch.setattr(describing, "MOST_JOINED", 1)
    found = describe("*.nc", access)
    assert (found["files"], found["variables"]["v"]["shape"]) == (2, [3, 2])
    assert "up to 1 files" in found["problem"]
