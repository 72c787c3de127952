import json

import numpy as np
import pytest
import xarray as xr

from tests.support.sources import refused
from treefold_workers.data.sources import browse, describe
from treefold_workers.data.storage import Access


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
