"""CF decoding inside kernels, on files as xarray and netCDF4-python write them."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from tests.support import direct


@pytest.mark.parametrize("name", ["dates.nc", "dates.zarr"])
def test_nat_is_missing_although_no_attribute_says_so(tmp_path, name):
    dates = xr.Dataset({"when": ("x", np.array(["2000-01-01", "NaT", "2000-01-11"], "M8[ns]"))})
    dates.to_netcdf(tmp_path / name) if name.endswith("nc") else dates.to_zarr(
        tmp_path / name, consolidated=False
    )
    got = direct.run({"source": name, "op": ["min", "mean", "count"]}, tmp_path)
    assert (got["min"], got["mean"], got["count"]) == (0, 5, 2)


def test_each_joined_file_is_unpacked_in_its_own_dtype(tmp_path):
    wanted = []
    for number, dtype in enumerate((np.float32, np.float64)):
        with netCDF4.Dataset(tmp_path / f"{number}.nc", "w") as file:
            file.createDimension("x", 50)
            packed = file.createVariable("t", "i2", ("x",))
            packed[:] = np.arange(50) * 601
            packed.setncatts({"scale_factor": dtype(0.005), "add_offset": dtype(273.15)})
            wanted += packed[:].tolist()
    assert direct.run({"source": "*.nc", "op": "max", "axis": []}, tmp_path).only.tolist() == wanted


def test_an_integer_maximum_of_nothing_is_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "counts.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("k", "i2", ("x",), fill_value=-1)[:] = [4, -1]
    assert direct.run({"source": "counts.nc", "op": "max"}, tmp_path).warnings == []
    each = direct.run({"source": "counts.nc", "op": "max", "axis": []}, tmp_path)
    np.testing.assert_array_equal(each.labelled, [4, np.nan])
    assert (each.only.dtype, each.warnings) == ("i2", [])
