"""Stored values mean what their writer meant: the table that ends docs/sources.md."""

import base64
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
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.formats.zarr import pipeline
from treefold_workers.sources import describe
from treefold_workers.storage import Access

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
    ("stored", "dtype", "attrs", "meant"),
    [
        ([100000001, 3], "i4", {"scale_factor": F4(0.5)}, [50000000.5, 1.5]),
        ([2**60 + 1], "i8", {"scale_factor": 1.0}, [2**60 + 1]),
        ([251, 2], "u1", {"_Unsigned": "false"}, [-5, 2]),
        ([-5, -1], "i1", {"_Unsigned": "True", "_FillValue": np.int8(-1)}, [251, GAP]),
        ([-5, -1], "i2", {"_Unsigned": "true", "missing_value": 65535}, [65531, GAP]),
        ([0, 4], "u2", {"nodata": 0}, [GAP, 4]),
        ([-9999.9, 4], "f4", {"CodeMissingValue": "-9999.9"}, [GAP, 4]),
        ([4], "i2", {"ScaleFactor": 1.0, "Offset": 0}, [4]),
        ([4], "f4", {"slope": 0.1}, [4]),
        ([1, 0], "i1", {"dtype": "bool"}, [True, False]),
        ([1, 3], "i2", {"valid_range": np.int16([0, -2])}, [1, 3]),
        ([-32, 48], "i2", PACKED | {"valid_range": F4([220.5, 330])}, [270, 290]),
        ([-32, 400], "i2", PACKED | {"valid_max": F4(330)}, [270, GAP]),
        ([-32, 48], "i2", PACKED | {"valid_range": np.int16([0, 99])}, [GAP, 290]),
        ([1, 3], "f4", {"valid_min": F4(1e20), "valid_max": F4(-1e20)}, [1, 3]),
        ([1, 3], "i2", {"valid_range": np.int16([9, 0])}, [1, 3]),
        ([1, -9], "i2", {"valid_min": np.int16(0), "_FillValue": np.int16(-9)}, [1, GAP]),
        ([6.1, 7], "f4", {"valid_max": 6.1}, [F4(6.1), GAP]),
    ],
)
def test_attributes_in_every_format(tmp_path, stored, dtype, attrs, meant):
    for number, write in enumerate(WRITERS):
        write(tmp_path / str(number), np.array(stored, dtype), attrs)
        assert cells(tmp_path, str(number)) == meant
        assert run({"source": str(number), "op": "count"}, tmp_path).warnings == []


@pytest.mark.parametrize(
    ("stored", "dtype", "attrs", "cause", "settled", "meant"),
    [
        ([4, 0], "f4", {"NoData": 0}, "NoData", {"missing": [0]}, [4, GAP]),
        ([4, 0], "f4", {"NoData": 0}, "`missing` to [", {"missing": []}, [4, 0]),
        ([4, 255], "u1", {"missing_value": np.int16(-1)}, "of -1", {"missing": [255]}, [4, GAP]),
        ([4, -999], "i2", {"missing_value": -999.9}, "of -999.9", {"missing": [-999]}, [4, GAP]),
        (
            [4, -198],
            "i2",
            {"missing_value": -99.0, "scale_factor": 0.5},
            "-198",
            {"missing": [-198]},
            [2, GAP],
        ),
        ([4, 12], "i2", {"valid_range": np.int16([9, 0])}, "backwards", {"missing": []}, [4, 12]),
        ([4, -5], "i2", {"valid_range": [0, 65535]}, "cannot hold", {"missing": [-5]}, [4, GAP]),
        ([4, 300], "i2", PACKED | {"valid_max": F4(330)}, "unpacked", {"missing": []}, [279, 353]),
        ([4, 9], "i2", {"valid_max": 7, "flag_masks": [1, 8]}, "flag_masks", {"missing": []}, [4, 9]),
        ([4, 9], "f4", {"valid_max": 7, "actual_range": [4, 9]}, "actual_range", {"missing": []}, [4, 9]),
        ([1, 9], "f4", {"valid_max": 1, "_FillValue": F4("nan")}, "out of date", {"missing": []}, [1, 9]),
    ],
)
def test_a_cell_that_may_be_missing_is_refused_once_read(
    tmp_path, stored, dtype, attrs, cause, settled, meant
):
    for number, write in enumerate(WRITERS):
        write(tmp_path / str(number), np.array(stored, dtype), attrs)
        with refused("invalid_request", cause, "`missing`"):
            cells(tmp_path, str(number))
        assert cells(tmp_path, str(number), **settled) == meant
        values, missing = read_decoded(opened(tmp_path, str(number)).source, (range(1),))
        assert (values[0], missing[0]) == (meant[0], False)


@pytest.mark.parametrize(
    ("attrs", "settled", "meant"),
    [
        ({"ScaleFactor": 0.5}, {"scale": 0.5}, 2),
        ({"SCALE_FACTOR": "2"}, {"scale": 1}, 4),
        ({"Slope": 0.5, "Intercept": 3}, {"scale": 0.5, "offset": 3}, 5),
        ({"scale_factor": 0.5, "Offset": 2}, {"offset": -1}, 1),
    ],
)
def test_a_scale_under_another_name_is_refused(tmp_path, attrs, settled, meant):
    for number, write in enumerate(WRITERS):
        write(tmp_path / str(number), np.int16([4]), attrs)
        with refused("invalid_request", list(attrs)[-1], *(f"`{field}`" for field in settled)):
            run({"source": str(number), "op": "sum"}, tmp_path)
        assert cells(tmp_path, str(number), **settled) == [meant]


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
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file.create_dataset("v", (2,), ">i2", fillvalue=-9999)[0] = 1
    for name in ("three", "hdf5"):
        with refused("invalid_request", "fill value", "[-9999]"):
            run({"source": name, "op": "count"}, tmp_path)
        assert cells(tmp_path, name, missing=[]) == [1, -9999]
        assert run({"source": {"uri": name, "missing": [-9999]}, "op": "mean"}, tmp_path).only == 1
    zarr.ones(2, store=tmp_path / "ones")
    assert cells(tmp_path, "ones") == [1, 1]


def test_zarr_2_s_fill_of_zero_takes_no_label(tmp_path):
    group = zarr.open_group(tmp_path / "a", zarr_format=2)
    arrays = {"x": {"bounds": "edges"}, "edges": {}, "height": {}, "v": {"coordinates": "height"}}
    for name, attrs in arrays.items():
        group.create_array(name, data=np.array([0, 1]), attributes=attrs | {"_ARRAY_DIMENSIONS": ["x"]})
    for name in ("x", "edges", "height"):
        assert cells(tmp_path, "a", variable=name) == [0, 1]
        assert opened(tmp_path, "a").sibling(name).labels().values.tolist() == [0, 1]
    with refused("invalid_request", "fill_value", "[0]", "[]"):
        cells(tmp_path, "a")


def test_zarr_2_s_marker_in_base64(tmp_path):
    attrs = {"_ARRAY_DIMENSIONS": ["x"], "_FillValue": base64.b64encode(np.float64(-9999).tobytes()).decode()}
    zarr.create_array(tmp_path / "a", data=F4([0, -9999]), zarr_format=2, attributes=attrs)
    assert cells(tmp_path, "a") == [0, GAP]


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4", 2, 3])
def test_what_xarray_writes_is_read_as_it_was(tmp_path, format):
    data = {"whole": np.int16([0, -1]), "real": [0.0, -9999], "land": [True, False]}
    lon = ("x", [0.0, 350], {"valid_range": [-180.0, 180]})
    dataset = xr.Dataset({name: ("x", values) for name, values in data.items()}, {"x": lon})
    if isinstance(format, int):
        dataset.to_zarr(tmp_path / "a", zarr_format=format)
    else:
        dataset.to_netcdf(tmp_path / "a", format=format)
    for name, variable in dataset.variables.items():
        np.testing.assert_array_equal(values_of(tmp_path, "a", variable=name), variable.values, strict=True)
    assert run({"source": "a", "of": "real", "where": "~land", "op": "mean"}, tmp_path).only == -9999


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_default_fill_is_missing_under_unsigned_and_a_label_in_a_coordinate(tmp_path, format):
    with netCDF4.Dataset(tmp_path / "a", "w", format=format) as file:
        file.createDimension("x", 2)
        file.createVariable("x", "i2", "x")[:] = [-32767, 0]
        variable = file.createVariable("v", "i2", "x")
        variable._Unsigned, variable[0] = "true", 1
    assert cells(tmp_path, "a") == [1, GAP]
    assert cells(tmp_path, "a", variable="x") == [-32767, 0]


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
