"""Stored values mean what their writer meant: the table that ends docs/sources.md."""

import io

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

from tests.support.direct import run
from tests.support.sources import netcdf, opened, refused, values_of
from treefold_workers.data.sources import describe, read_decoded
from treefold_workers.data.sources.formats.zarr import pipeline
from treefold_workers.data.storage import Access

GAP = None
F4 = np.float32
PACKED = {"scale_factor": F4(0.25), "add_offset": F4(278)}
pytestmark = pytest.mark.filterwarnings("ignore")


def cells(root, uri, **options):
    values, missing = read_decoded(opened(root, uri, **options).source)
    return np.ma.array(values, mask=missing).tolist()


def write_hdf5(path, values, attrs):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values).attrs.update(attrs)


def write_zarr(path, values, attrs):
    plain = {name: np.asarray(value).tolist() for name, value in attrs.items()}
    zarr.create_array(path, data=values, attributes=plain)


WRITERS = [lambda path, values, attrs: netcdf(path, v=("x", values, attrs)), write_hdf5, write_zarr]


@pytest.mark.parametrize(
    ("stored", "dtype", "attrs", "meant", "warning"),
    [
        ([100000001, 3], "i4", {"scale_factor": F4(0.5)}, [50000000.5, 1.5], None),
        ([2**60 + 1], "i8", {"scale_factor": 1.0}, [2**60 + 1], None),
        ([251, 2], "u1", {"_Unsigned": "false"}, [-5, 2], None),
        ([-5, -1], "i1", {"_Unsigned": "True", "_FillValue": np.int8(-1)}, [251, GAP], None),
        ([-5, -1], "i2", {"_Unsigned": "true", "missing_value": 65535}, [65531, GAP], None),
        ([0, 4], "u2", {"nodata": 0}, [GAP, 4], None),
        ([-9999.9, 4], "f4", {"CodeMissingValue": "-9999.9"}, [GAP, 4], None),
        ([0, 4], "f4", {"NoData": 0}, [GAP, 4], "zero is no true value"),
        ([4], "i2", {"ScaleFactor": 0.1}, [4], "was not applied"),
        ([-32, 48], "i2", PACKED | {"valid_range": F4([220.5, 330])}, [270, 290], None),
        ([-32, 400], "i2", PACKED | {"valid_max": F4(330)}, [270, GAP], "unpacked units"),
        ([-32, 48], "i2", PACKED | {"valid_range": np.int16([0, 99])}, [GAP, 290], "valid_range"),
        ([1, 3], "f4", {"valid_min": F4(1e20), "valid_max": F4(-1e20)}, [1, 3], "backwards"),
        ([1, 3], "i2", {"valid_range": np.int16([9, 0])}, [1, 3], "backwards"),
        ([1, -9], "i2", {"valid_min": np.int16(0), "_FillValue": np.int16(-9)}, [1, GAP], None),
        ([6.1, 7], "f4", {"valid_max": 6.1}, [F4(6.1), GAP], "no fill value marks"),
    ],
)
def test_attributes_in_every_format(tmp_path, stored, dtype, attrs, meant, warning):
    for number, write in enumerate(WRITERS):
        write(tmp_path / str(number), np.array(stored, dtype), attrs)
        assert cells(tmp_path, str(number)) == meant
        warnings = run({"source": str(number), "op": "count"}, tmp_path).warnings
        assert [warning in each for each in warnings] == ([True] if warning else []), warnings


def test_whole_limits_in_unpacked_units_do_not_empty_the_variable(tmp_path):
    attrs = {"scale_factor": F4(0.01), "add_offset": F4(278), "valid_range": F4([220, 330])}
    netcdf(tmp_path / "a", v=("x", np.int16([-800, 200, 6000]), attrs))
    assert cells(tmp_path, "a") == [270, 280, GAP]


@pytest.mark.parametrize("mode", ["nczarr", "zarr"])
def test_netcdf_c_s_zarr(tmp_path, mode):
    with netCDF4.Dataset(f"file://{tmp_path}/a#mode={mode},file", "w") as file:
        file.createDimension("x", 400)
        file.createVariable("shuffled", "i4", "x", compression="zlib")[:] = np.arange(400)
        for dtype in ("f4", "f8", "i2"):
            file.createVariable(dtype, dtype, "x")[:2] = [1, 2]
        file.createVariable("scalar", "f8")[...] = 2.5
    assert cells(tmp_path, "a", variable="shuffled") == list(range(400))
    for dtype in ("f4", "f8", "i2"):
        assert cells(tmp_path, "a", variable=dtype) == [1, 2] + [GAP] * 398
    assert cells(tmp_path, "a", variable="scalar") == 2.5


@pytest.mark.parametrize("dtype", ["f4", "i2", "u1"])
@pytest.mark.parametrize("options", [{}, {"zlib": True}, {"fill_value": 99}])
def test_a_variable_shorter_than_its_dimension_with_filling_off(tmp_path, dtype, options):
    with netCDF4.Dataset(tmp_path / "a", "w") as file:
        file.set_fill_off()
        file.createDimension("time", None)
        file.createVariable("v", dtype, "time", **options)[:2] = [10, 0]
        file.createVariable("time", "f8", "time")[:] = np.arange(4)
    assert cells(tmp_path, "a") == [10, 0, GAP, GAP]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_what_was_never_written_is_missing(tmp_path, format):
    with netCDF4.Dataset(tmp_path / "a", "w", format=format) as file:
        file.createDimension("x", 2)
        file.createVariable("scalar", "i4")
        file.createVariable("packed", "i2", "x").scale_factor = 0.5
    assert cells(tmp_path, "a", variable="scalar") is GAP
    assert cells(tmp_path, "a", variable="packed") == [GAP, GAP]


def test_zarr_s_fill_value(tmp_path):
    attrs = {"_ARRAY_DIMENSIONS": ["x"], "_FillValue": -9999.0}
    zarr.create_array(tmp_path / "two", data=F4([0, 3, -9999]), zarr_format=2, attributes=attrs)
    assert cells(tmp_path, "two") == [0, 3, GAP]
    zarr.create_array(tmp_path / "three", data=np.int16([1, -9999]), fill_value=-9999, dimension_names=["x"])
    assert cells(tmp_path, "three") == [1, -9999]
    (warning,) = run({"source": "three", "op": "count"}, tmp_path).warnings
    assert "fill_value, -9999, and were taken as data" in warning


def test_strict_allows_the_scalar_that_xarray_leaves_out(tmp_path):
    xr.Dataset({"v": ("x", [1.0, 2])}, {"spatial_ref": 0}).to_zarr(tmp_path / "a")
    outcome = run({"source": {"uri": "a", "strict": True}, "op": "count"}, tmp_path)
    assert (outcome.only, outcome.warnings) == (2, [])


@pytest.mark.parametrize("size", [512, 8192, 2**20])
@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_user_blocks_of_any_size(tmp_path, size, options):
    with h5py.File(tmp_path / "a", "w", userblock_size=size) as file:
        file.create_dataset("v", data=np.arange(4), **options)
    assert cells(tmp_path, "a") == [0, 1, 2, 3]


def test_soft_links_are_listed(tmp_path):
    with h5py.File(tmp_path / "a", "w") as file:
        file["deep/v"] = np.arange(3)
        file["alias"], file["dangling"] = h5py.SoftLink("/deep/v"), h5py.SoftLink("/nothing")
    variables = describe("a", Access((str(tmp_path),)))["variables"]
    assert {name: each["shape"] for name, each in variables.items()} == {"alias": [3], "deep/v": [3]}


def test_blosc_s_snappy_is_read(tmp_path):
    hdf5plugin.register(force=True)  # Over those of netCDF4.
    values = np.arange(1000) // 50
    zarr.create_array(tmp_path / "a", data=values, zarr_format=2, compressors={"id": "blosc"})
    with h5py.File(io.BytesIO(), "w") as file:
        dataset = file.create_dataset("v", data=values, chunks=(1000,), **hdf5plugin.Blosc("snappy"))
        (tmp_path / "a/0").write_bytes(dataset.id.read_direct_chunk((0,))[1])
    assert (values_of(tmp_path, "a") == values).all()


def test_an_optional_codec_is_read_if_its_library_is_there_and_else_named(tmp_path, monkeypatch):
    name = "pcodec"
    values = np.arange(1000.0).reshape(10, 100)
    zarr.create_array(tmp_path / "2", data=values, zarr_format=2, compressors={"id": name})
    zarr.create_array(
        tmp_path / "3", data=values, serializer={"name": f"numcodecs.{name}", "configuration": {}}
    )
    for store in "23":
        assert (values_of(tmp_path, store) == values).all()
    monkeypatch.setattr(pipeline, "find_spec", lambda _: None)
    for store in "23":
        with refused("unreadable_source", f"pip install {name}"):
            opened(tmp_path, store)
