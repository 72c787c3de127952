"""Files stacked along a dimension that they lack."""

import numpy as np
import pytest
import xarray as xr

from tests.support.sources import assert_reads, loaded, opened, refused, sample

MAPS = sample((3, 4, 5))


def write(folder, names):
    for name, values in zip(names, MAPS, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        np.save(folder / name, values)


def test_a_scalar_coordinate_labels_each_file(tmp_path):
    whole = xr.DataArray(MAPS, {"level": [850, 500, 250], "x": np.arange(5)}, ("level", "y", "x"), name="t")
    for number, layer in enumerate(whole):
        layer.to_netcdf(tmp_path / f"{number}.nc")
    variable = opened(tmp_path, "*.nc", concat="level")
    assert variable.dims == whole.dims
    assert_reads(variable.source, MAPS)
    assert loaded(variable.sibling("level")).values.tolist() == [850, 500, 250]
    assert opened(tmp_path, "1.nc", concat="level").shape == (1, 4, 5)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("S2{satellite}_33UVP_{date:%Y%m%d}T101021_20240101.npy", "%Y%m%d"),
        ("{satellite}OD13.A{date:%Y%j}.h18v04.npy", "A%Y%j"),
        ("{date:%Y-%m-%d}/red.npy", "%Y-%m-%d"),
        ("{date:%d%b%y}.npy", "%d%b%y"),
    ],
)
def test_a_glob_is_in_the_order_of_its_dates(tmp_path, name, pattern):
    dates = np.array(["2019-12-31", "2020-02-29", "2020-03-01"], "M8[D]")
    write(tmp_path, [name.format(satellite=s, date=d) for s, d in zip("BAB", dates.tolist(), strict=True)])
    variable = opened(tmp_path, "**/*.npy", concat="time", labels=pattern)
    assert_reads(variable.source, MAPS)
    assert (variable.sibling("time").labels().values == dates).all()
    assert not variable.warnings


@pytest.mark.parametrize("labels", [["a", "bb", "c"], [3, 1, 2], [0.5, 1, 2]])
def test_a_list_of_labels_goes_with_a_list_of_files(tmp_path, labels):
    names = ["c.npy", "a.npy", "b.npy"]
    write(tmp_path, names)
    variable = opened(tmp_path, names, concat="run", labels=labels)
    assert_reads(variable.source, MAPS)
    assert variable.sibling("run").labels().values.tolist() == labels


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"concat": "run", "labels": [1, 2]}, "2 labels for 3 files"),
        ({"concat": "time", "labels": "%Y%m%d"}, "20200230.npy holds no date"),
        ({"concat": "time", "labels": "2020"}, "no date's pattern"),
        ({"concat": "time", "labels": "%Y%Y"}, "no date's pattern"),
        ({"concat": "time", "labels": "%Y%q"}, "no date's pattern"),
        ({"concat": "dim_0", "labels": [1, 2, 3]}, "already"),
        ({"labels": [1, 2, 3]}, "Name it in `concat`"),
    ],
)
def test_labels_that_do_not_fit(tmp_path, options, words):
    write(tmp_path, ["20200228.npy", "20200229.npy", "20200230.npy"])
    with refused("invalid_request", words):
        opened(tmp_path, "*.npy", **options)
