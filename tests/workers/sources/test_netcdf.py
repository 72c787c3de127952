import math
import os
import warnings

import netCDF4
import numpy as np
import pytest
import xarray as xr

from tests.support.paths import SHARED_DATA
from tests.support.sources import assert_reads, loaded, opened, refused, sample, values_of
from treefold_engine.arrays.decoded import read_decoded

FORMATS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4_CLASSIC", "NETCDF4"]
needs_real_files = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the real sample files are not here")


def write(path, variables, format="NETCDF4", **options):
    """`variables` maps each name to its dimensions, stored values and attributes. `t` is unlimited."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, (dims, values, attrs) in variables.items():
            for dim, length in zip(dims, values.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, None if dim == "t" else length)
            attrs = dict(attrs)
            variable = file.createVariable(
                name, values.dtype, dims, fill_value=attrs.pop("_FillValue", None), **options
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[tuple(map(slice, values.shape))] = values


def assert_as_netcdf4(path, name):
    values, missing = read_decoded(opened(path.parent, path.name, variable=name).source)
    with netCDF4.Dataset(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = np.ma.masked_invalid(np.ma.atleast_1d(file[name][...]))
    np.testing.assert_array_equal(np.atleast_1d(missing), np.ma.getmaskarray(expected), strict=True)
    np.testing.assert_array_equal(values[~missing], expected.compressed(), strict=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("names", ["a", "b", "abcde"])
def test_fixed_and_record_variables(tmp_path, format, names):
    every = {
        "a": (("t", "x"), sample((5, 3), "i2"), {"units": "m", "note": "long " * 2000}),
        "b": (("t",), sample((5,), "i1"), {}),
        "c": (("t", "y", "x"), sample((5, 4, 3), "f8"), {}),
        "d": (("y", "x"), sample((4, 3), "f4"), {}),
        "e": ((), sample((), "i4"), {}),
    }
    write(tmp_path / "f", {name: every[name] for name in names}, format)
    for name in names:
        variable = opened(tmp_path, "f", variable=name)
        assert (variable.dims, variable.attrs) == (every[name][0], every[name][2])
        assert variable.source.info.skipna and not variable.source.info.declares_missing
        assert_reads(variable.source, every[name][1])


@pytest.mark.parametrize("format", ["NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_default_fills(tmp_path, format, dtype):
    values = np.array([1, netCDF4.default_fillvals[dtype]], dtype)
    cases = {"plain": {}, "own": {"_FillValue": 1}, "unfilled": {"_FillValue": False}}
    write(tmp_path / "f", {name: (("x",), values, attrs) for name, attrs in cases.items()}, format)
    for name in cases:
        assert_as_netcdf4(tmp_path / "f", name)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_random_attributes_decode_as_in_netcdf4_python(tmp_path, format):
    rng = np.random.default_rng(1)
    variables = {}
    for number in range(60):
        dtype = np.dtype(rng.choice(["i1", "i2", "f4", "f8"]))
        real = np.float64 if dtype == "f8" or rng.random() < 0.5 else np.float32
        choices = {
            "_FillValue": dtype.type(-5),
            "missing_value": np.array([-3, 4][: rng.integers(1, 3)], rng.choice([dtype, "f8"])),
            "valid_min": rng.choice([dtype.type, np.float64])(2 if dtype.kind == "i" else 1.5),
            "valid_max": [dtype.type(7), np.float64(6.1), dtype.type(-2)][rng.integers(3)],
            "valid_range": np.array([1, 8], dtype),
            "scale_factor": real(0.1),
            "add_offset": real(273.15),
            "_Unsigned": "true",
        }
        attrs = {name: value for name, value in choices.items() if rng.random() < 0.35}
        if dtype == "i1" and "_Unsigned" in attrs:
            attrs["_FillValue"] = np.int8(-5)  # Without one, netCDF4-python fails.
        if dtype != "f8":
            # Limits of another type are where we depart from it.
            attrs |= {name: dtype.type(attrs[name]) for name in attrs.keys() & {"valid_min", "valid_max"}}
        variables[f"v{number}"] = (("x",), np.arange(-10, 10).astype(dtype), attrs)
    write(tmp_path / "f", variables, format)
    for name in variables:
        assert_as_netcdf4(tmp_path / "f", name)


def test_markers_of_another_dtype(tmp_path):
    variables = {
        "rounded": (("x",), np.array([1, -999.9], "f4"), {"missing_value": -999.9}),
        "never": (("x",), np.array([1, -25536], "i2"), {"missing_value": 40_000, "valid_range": [1.5, 9]}),
        "nan": (("x",), np.array([1, np.nan]), {"_FillValue": np.nan}),
        "text": (("x",), np.array([1, 2], "i2"), {"scale_factor": "tenth"}),
    }
    write(tmp_path / "f", variables)
    assert read_decoded(opened(tmp_path, "f", variable="rounded").source)[1].tolist() == [False, True]
    never = opened(tmp_path, "f", variable="never")
    assert len(never.warnings) == 1
    with refused("invalid_request", "valid_range", "int16 cannot hold"):
        read_decoded(never.source)
    nan = opened(tmp_path, "f", variable="nan").source
    assert nan.info.declares_missing and next(nan.blocks([(range(2),)])).decoding.missing == ()
    with refused("unreadable_source", "scale_factor", "decode"):
        opened(tmp_path, "f", variable="text")
    assert values_of(tmp_path, "f", variable="text", decode=False).tolist() == [1, 2]


@pytest.mark.parametrize(
    "options",
    [{"zlib": True}, {"zlib": True, "fletcher32": True}, {"fletcher32": True}, {"compression": "zstd"}],
)
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_filters_in_netcdfs_order(tmp_path, options, dtype):
    values = sample((7, 11), dtype)
    write(tmp_path / "f", {"v": (("y", "x"), values, {})}, chunksizes=(3, 5), **options)
    assert_reads(opened(tmp_path, "f").source, values)


def test_a_variable_shorter_than_its_unlimited_dimension_ends_in_missing_cells(tmp_path):
    write(tmp_path / "f", {"short": (("t",), np.ones(2), {}), "long": (("t",), np.ones(5), {})})
    assert opened(tmp_path, "f", variable="short").shape == (5,)
    assert_as_netcdf4(tmp_path / "f", "short")


def test_groups_see_the_coordinates_above_them(tmp_path):
    with netCDF4.Dataset(tmp_path / "f", "w") as file:
        file.createDimension("x", 2)
        file.createDimension("y", 3)
        file.createVariable("x", "f4", ("x",))[:] = [10, 20]
        file.createVariable("y", "f4", ("x", "y"))[:] = 7
        file.createGroup("g").createVariable("v", "i4", ("x",))[:] = [1, 2]
    variable = opened(tmp_path, "f")
    assert (variable.name, variable.coordinate_names()) == ("v", ["x"])
    assert loaded(variable.sibling("x")).values.tolist() == [10, 20]
    assert (variable.sibling("y").dims, loaded(variable.sibling("y")).values.sum()) == (("x", "y"), 42)
    assert values_of(tmp_path, "f", variable="/g/v").tolist() == [1, 2]


@pytest.mark.parametrize(
    "options", [{"format": "NETCDF3_64BIT"}, {"engine": "netcdf4"}, {"engine": "h5netcdf"}]
)
def test_labels_are_xarrays(tmp_path, options):
    coords = {
        "time": np.array(["2000-01-01", "2001-05-06T12"], "M8[ns]"),
        "issued": ("time", np.array(["1999-12-31", "NaT"], "M8[ns]")),
        "lead": ("time", np.array([3, 6], "m8[h]").astype("m8[ns]")),
        "site": ["Zürich", "b", ""],
        "basin": ("site", [1, np.nan, 2]),
    }
    dataset = xr.Dataset({"v": (("time", "site"), sample((2, 3)))}, coords)
    encoding = {"basin": {"dtype": "i2", "_FillValue": -1}, "issued": {"dtype": "f8"}}
    dataset.to_netcdf(tmp_path / "f", encoding=encoding, **options)
    variable = opened(tmp_path, "f")
    assert set(variable.coordinate_names()) == set(coords)
    for name in coords:
        assert loaded(variable.sibling(name)).equals(dataset[name].variable), name


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_truncated_files_are_refused_when_opened(tmp_path, format):
    write(tmp_path / "f", {"v": (("t", "x"), sample((50, 30)), {})}, format)
    for kept in ((tmp_path / "f").stat().st_size - 4, 2000, 30, 9):
        os.truncate(tmp_path / "f", kept)
        with refused("unreadable_source", "truncated"):
            opened(tmp_path, "f")


@needs_real_files
@pytest.mark.parametrize(
    ("pattern", "name", "count", "least", "greatest", "mean"),
    [
        ("bcsd_obs_1999.nc", "tas", 24960, -0.420967817, 29.385807, 15.48932353136367),
        ("bcsd.zarr", "tas", 24960, -0.420967817, 29.385807, 15.48932353136367),
        ("bcsd.zarr/pr", None, 24960, 0.590000033, 848.549988, 101.26432891942274),
        ("reduced.nc", "sst", 11752, -1.79999995, 32.9699974, 12.994084114976413),
        ("SS_AMSR2*", "sea_surface_temperature", 105536, 271.149994, 323.149994, 279.1964684189125),
        ("nemo/*20150101*", "tos", 65183, -2.05840826, 34.4533081, 14.12744399586955),
    ],
)
def test_real_files_give_their_published_values(pattern, name, count, least, greatest, mean):
    values, missing = read_decoded(opened(SHARED_DATA, pattern, variable=name).source)
    valid = values[~missing].tolist()
    assert len(valid) == count
    assert [min(valid), max(valid), math.fsum(valid) / count] == pytest.approx(
        [least, greatest, mean], rel=1e-7
    )


@needs_real_files
def test_every_variable_of_the_real_files_decodes_as_in_netcdf4_python():
    for path in SHARED_DATA.rglob("*.nc"):
        with netCDF4.Dataset(path) as file:
            names = list(file.variables)
        for name in names:
            if name == "l2p_flags":  # Its valid range leaves out some of its own flags.
                with refused("invalid_request", "flag_masks"):
                    assert_as_netcdf4(path, name)
            else:
                assert_as_netcdf4(path, name)
