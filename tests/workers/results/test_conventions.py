import json
import re

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from tests.support.results import served
from tests.support.sources import refused
from treefold_engine import units
from treefold_engine.binding import bind
from treefold_engine.job import parse_job
from treefold_workers.storage import Access
from treefold_workers.tasks.catalog import StorageCatalog

TAS = {"standard_name": "air_temperature", "long_name": "Air", "units": "K", "cell_methods": "time: point"}


def climate(calendar="standard"):
    time = xr.date_range("2000-01-30", periods=6, calendar=calendar)
    values = np.arange(72.0).reshape(6, 4, 3)
    dims = ("time", "lat", "lon")
    dataset = xr.Dataset(
        {
            "tas": (dims, 280 + values, TAS),
            "u": (dims, values, {"units": "m s-1"}),
            "v": (dims, values, {"units": "m/s"}),
            "area": (dims[1:], 1 + values[0], {"units": "m2"}),
            "lon_ends": (("lon", "two"), [[-1.0, 2], [2, 15], [15, 40]]),
        },
        {
            "time": time,
            "lat": ("lat", [90.0, 60, 30, 0], {"units": "degrees_north"}),
            "lon": ("lon", [0.0, 10, 20], {"standard_name": "longitude", "bounds": "lon_ends"}),
        },
    )
    return dataset.assign_attrs(history="made up")


@pytest.fixture
def run(tmp_path):
    """A job's result, which must be the same as a Zarr store and as a NetCDF file."""

    def run(calendar="standard", **job):
        climate(calendar).to_netcdf(tmp_path / "in.nc")
        location = direct.run({"source": "in.nc", **job}, tmp_path).location
        (tmp_path / "out.nc").write_bytes(b"".join(served(location, "abc").export(None, "nc")[1]))
        stored, file = xr.open_zarr(location).load(), xr.load_dataset(tmp_path / "out.nc")
        xr.testing.assert_equal(stored, file)
        return stored.assign_attrs(location=location)

    return run


def test_names_are_kept_where_they_hold(run):
    result = run(of="tas", op=["mean", "max", "var", "count", {"name": "quantile", "q": 0.5}], axis=[1, 2])
    assert result["mean"].attrs == TAS | {"cell_methods": "time: point latitude: longitude: mean"}
    assert result["max"].cell_methods == "time: point latitude: longitude: maximum"
    assert result["var"].attrs == {
        "long_name": "var of Air",
        "units": "K^2",
        "cell_methods": "time: point latitude: longitude: variance",
    }
    assert result["count"].attrs == {"long_name": "count of Air"}
    assert result["quantile"].attrs == {
        "long_name": "quantile of Air",
        "standard_name": "air_temperature",
        "units": "K",
    }


def test_methods_add_up_from_step_to_step(run):
    steps = {
        "blocks": {"of": "tas", "op": "min", "window": {"size": {"lat": 2}, "stride": {"lat": 2}}},
        "months": {"of": "blocks", "op": "mean", "groupby": {"by": "time", "freq": "MS"}},
        "peak": {"of": "months", "op": "max", "axis": "lat"},
        "anomaly": {"of": "tas - 273.15", "op": "mean", "axis": "time"},
        "total": {"of": "tas", "op": "sum", "axis": ["lat", "lon"], "weights": "area"},
    }
    result = run(steps=steps)
    assert result.peak.cell_methods == "time: point latitude: minimum time: mean latitude: maximum"
    assert result.anomaly.attrs == {"cell_methods": "time: mean"}
    assert (result.total.units, result.total.attrs.get("standard_name")) == ("K m2", None)


UNITS = {
    "u * v": "m2 s-2",
    "sqrt(u**2 + v**2)": "m s-1",
    "hypot(u, -v)": "m s-1",
    "u / v": "1",
    "u * tas / area": "m-1 s-1 K",
    "u * cos(radians(lat)) * (tas > 300)": "m s-1",
    "tas - tas.shift(time=1)": "K",
    "where(u > 3, tas, nan)": "K",
    "maximum(u, v)": "m s-1",
    **dict.fromkeys(("tas - 273.15", "u * 3.6", "sqrt(u)", "exp(u)", "tas > 300")),
    **dict.fromkeys(("u * lon", "1 / u", "u ** v")),
}


def test_units_follow_expressions_or_are_left_out(tmp_path):
    climate().to_netcdf(tmp_path / "in.nc")
    job = parse_job({"source": "in.nc", "steps": {f"step{n}": text for n, text in enumerate(UNITS)}})
    access = Access((str(tmp_path),))
    labels = bind(job, StorageCatalog(access), access.limits).labels
    attrs = {text: each.attrs for text, each in zip(UNITS, labels, strict=True)}
    assert {text: own.get("units") for text, own in attrs.items()} == UNITS
    assert [text for text, own in attrs.items() if "standard_name" in own] == ["where(u > 3, tas, nan)"]


@pytest.mark.parametrize(
    ("text", "squared"),
    [
        ("kg/m2/s", "kg2 m-4 s-2"),
        ("m**2 s**-2", "m4 s-4"),
        ("(m s-1)^2", "m4 s-4"),
        ("1/s", "s-2"),
        ("days since 2000", None),
        *[(text, f"({text})^2") for text in ("1e-3", "W/m2 K", "degrees C", "10 m", "m of water")],
    ],
)
def test_units_are_read_as_people_write_them(text, squared):
    assert units.product((text, 2)) == squared


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("freq", ["MS", "ME"])
def test_periods_have_bounds(run, tmp_path, calendar, freq):
    result = run(calendar, of="tas", op="mean", groupby={"by": "time", "freq": freq})
    days = result.time_bnds.dt.strftime("%m-%d %H").values.tolist()
    assert days == [["01-01 00", "02-01 00"], ["02-01 00", "03-01 00"]]
    assert list(result.data_vars) == ["mean"]
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        time = file["time"]
        assert netCDF4.num2date(file[time.bounds][1, 1], time.units, time.calendar).month == 3


def test_cells_have_bounds(run):
    blocks = {"lat": 2, "lon": 2}
    result = run(of="tas", op="mean", window={"size": blocks, "stride": blocks})
    assert result.lat_bnds.values.tolist() == [[90, 45], [45, -15]]
    assert result.lon_bnds.values.tolist() == [[-1, 15]]
    assert "time_bnds" not in result
    kept = run(of="tas.isel(lon=[2, 0])", op="mean", axis="time")
    assert kept[kept.lon.bounds].values.tolist() == [[40, 15], [2, -1]]


def test_bins_have_bounds(run):
    histogram = {"name": "histogram", "bins": [0, 300, 400]}
    result = run(of="tas", op=histogram, groupby={"by": "lat", "bins": [-5, 40, 90]})
    assert result[result.lat_bins.bounds].values.tolist() == [[-5, 40], [40, 90]]
    assert result[result.bin.bounds].values.tolist() == [[0, 300], [300, 400]]


def test_outputs_with_other_cells_share_no_bounds(run):
    rolling = {"of": "tas", "op": "mean", "window": {"size": {"lon": 2}, "padding": "trailing"}}
    assert run(steps={"a": rolling}).lon_bnds.values.tolist() == [[-1, 2], [-1, 15], [2, 40]]
    assert "lon_bnds" not in run(steps={"a": rolling, "b": "tas"})


def test_history_records_the_job(run, tmp_path):
    job = {"of": "tas * w", "inputs": {"w": {"data": [1, 2, 3], "dims": ["lon"]}}, "op": "sum"}
    run(**job)
    file = xr.load_dataset(tmp_path / "out.nc")
    line = re.fullmatch(r"made up\n\d{4}-\S+Z treefold \S+ (.*) \(job abc\)", file.history)
    assert json.loads(line[1]) == job | {"source": "in.nc", "inputs": {"w": {"dims": ["lon"]}}}
    assert file.Conventions.startswith("CF-")


@pytest.mark.parametrize("of", ["tas", "int8(u).shift(time=1) > 9", "time", "tas.isel(time=0, lat=0, lon=0)"])
def test_compression_changes_no_value(run, tmp_path, of):
    plain, packed = run(of=of), run(of=of, compress=True)
    xr.testing.assert_equal(plain, packed)
    assert (plain.treefold_layout, packed.treefold_layout) == (1, 2)
    assert type(packed["value"].encoding["compressors"][0]).__name__ == "BloscCodec"
    with h5py.File(tmp_path / "out.nc") as file:
        assert file["value"].compression == ("gzip" if file["value"].shape else None)


def test_a_damaged_compressed_chunk_is_named(run):
    result = served(run(of="tas", compress=True).location)
    (result.group / "value" / "c.0.0.0").write(b"x" * 40)
    with refused("unreadable_source", "stored result 'value'"):
        result.values("value")
