import numpy as np
import pytest
import xarray as xr

from tests.support.sources import assert_reads, loaded, opened, refused, sample, values_of
from treefold_engine.job.sources import StoredSource
from treefold_engine.settings import Limits
from treefold_workers.sources import open_source
from treefold_workers.storage import Access


def write(path, start, values=((1.0, 2.0), (3.0, 4.0)), x=(10, 20), encoding=None, units="K", **dates):
    time = xr.date_range(start, periods=len(values), **dates)
    dataset = xr.Dataset(
        {"v": (("time", "x"), np.array(values), {"units": units})}, {"time": time, "x": list(x)}
    )
    dataset.to_netcdf(path, encoding={"v": encoding or {}})
    return dataset


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_globs_join_in_natural_order_and_lists_as_given(tmp_path, axis):
    whole = sample((9, 9))
    parts = np.split(whole, [2, 2, 7], axis)
    for number, part in zip((1, 2, 9, 10), parts, strict=True):
        np.save(tmp_path / f"part{number}.npy", part)
    (tmp_path / ".part3.npy").touch()
    assert_reads(opened(tmp_path, "*part*.npy", concat=axis).source, whole)
    listed = values_of(tmp_path, ["part10.npy", "part[12].npy"], concat=axis)
    assert (listed == np.concatenate([parts[3], parts[0]], axis)).all()


def test_patterns_span_folders_and_real_names_win(tmp_path):
    root = tmp_path / "data[1]"
    for number, name in enumerate(["2/a.npy", "10/a.npy", "10/deep/a.npy", "b[0].npy", "b0.npy"]):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / name, [number])
    assert values_of(root, "*/a.npy").tolist() == [0, 1]
    assert values_of(root, f"{root}/**/a.npy").tolist() == [0, 1, 2]
    assert values_of(root, "b[0].npy").tolist() == [3]
    with refused("unreadable_source", "No file matches"):
        opened(root, "*.nc")
    for uri in ("*", ["b0.npy"] * 3):
        with refused("too_large", "2 files"):
            open_source(StoredSource(uri=uri), Access((str(root),), limits=Limits(max_files=2)), "source")


def test_each_file_is_decoded_with_its_own_attributes(tmp_path):
    packings = [
        {"dtype": "i2", "scale_factor": np.float32(0.5), "_FillValue": -1},
        {"dtype": "i1", "scale_factor": 0.25, "add_offset": 3.0, "_FillValue": 2},
        {"dtype": "f4", "_FillValue": 1e20},
    ]
    parts = [
        write(tmp_path / f"{year}.nc", f"{year}-01-01", [[1, np.nan], [2.5, 4]], encoding=packing)
        for year, packing in enumerate(packings, 2000)
    ]
    expected = xr.concat(parts, "time")
    variable = opened(tmp_path, "*.nc", concat="time")
    np.testing.assert_array_equal(values_of(tmp_path, "*.nc"), expected.v.values, strict=True)
    assert (variable.warnings, variable.coordinate_names()) == ([], ["time", "x"])
    assert not variable.sibling("time").same_units
    assert loaded(variable.sibling("time")).equals(expected.time.variable)
    assert loaded(variable.sibling("x")).equals(expected.x.variable)


@pytest.mark.parametrize(
    ("second", "word"),
    [
        ({"values": [[1.0, 2, 3]], "x": (1, 2, 3)}, "shape (1, 3)"),
        ({"x": (20, 10)}, "other values"),
        ({"units": "degC"}, "'degC', but"),
        ({"units": "degC"}, "the source's `units`"),
        ({"units": ""}, "the source's `units`"),
        ({"calendar": "360_day", "use_cftime": True}, "calendar 360_day"),
        ({"values": [[2**62, 1]]}, "dtype int64"),
    ],
)
def test_files_that_do_not_fit_are_named(tmp_path, second, word):
    write(tmp_path / "a.nc", "2000-01-01")
    write(tmp_path / "b.nc", "2001-01-01", **second)
    with refused("invalid_request", "b.nc", word):
        opened(tmp_path, "*.nc")


def test_other_dimensions_and_variables_are_named(tmp_path):
    dataset = write(tmp_path / "a.nc", "2000-01-01")
    dataset.transpose().to_netcdf(tmp_path / "b.nc")
    dataset.rename(v="w").to_netcdf(tmp_path / "c.nc")
    with refused("invalid_request", "b.nc", "('x', 'time')"):
        opened(tmp_path, ["a.nc", "b.nc"])
    with refused("invalid_request", "Set `variable` to one of: v, w"):
        opened(tmp_path, ["a.nc", "c.nc"])
    with refused("invalid_request", "time, x"):
        opened(tmp_path, ["a.nc", "a.nc"], concat="tmie")


def test_times_of_other_dtypes_and_beyond_datetime64(tmp_path):
    for year, days in ((2000, np.array([0, 1])), (2400, np.array([0.5, 1.5]))):
        time = ("time", days, {"units": f"days since {year}-01-01"})
        xr.Dataset({"v": ("time", np.ones(2))}, {"time": time}).to_netcdf(tmp_path / f"{year}.nc")
    variable = opened(tmp_path, "*.nc")
    assert (variable.warnings, variable.sibling("time").source.info.dtype) == ([], "f8")
    dates = loaded(variable.sibling("time")).values
    assert [(date.year, date.day, date.hour) for date in dates[1:3]] == [(2000, 2, 0), (2400, 1, 12)]
