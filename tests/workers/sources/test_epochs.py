"""The date that a time coordinate counts from."""

from datetime import datetime
from itertools import product

import cf_units
import cftime
import numpy as np
import pytest
import xarray as xr

from treefold_engine.labels.dates import as_dates, tidy_units, to_times


def read(epoch):
    return as_dates(np.zeros(1), {"units": f"seconds since {epoch}"})[0]


def test_epochs_are_read_as_udunits_and_cftime_agree():
    clocks = ["", " 0:0:0", " 22:00", " 22:00:02", "T22:00:02", " 2:3:4.5", " 00:00:0.0", " 00"]
    zones = [
        "",
        "Z",
        " UTC",
        " 0",
        " 00",
        " 0000",
        " 0:0",
        " 0:00",
        " 00:00",
        " +0:0",
        " -6",
        " -6:00",
        "+0530",
    ]
    agreed = 0
    for parts in product(["2019-04-02", "1992-1-8"], clocks, zones):
        units = f"seconds since {''.join(parts)}"
        try:
            seconds = cf_units.Unit(units).convert(0.0, cf_units.Unit("seconds since 1970-01-01"))
            date = cftime.num2date(0, units, only_use_cftime_datetimes=False)
        except ValueError:
            continue
        if seconds == (date - datetime(1970, 1, 1)).total_seconds():
            agreed += 1
            assert read("".join(parts)) == np.datetime64(date), units
    assert agreed > 150


@pytest.mark.parametrize(
    ("zone", "time"), [("0:00", "22:00"), ("6", "16:00"), ("5:30", "16:30"), ("530", "16:30")]
)
def test_an_unsigned_zone_is_east_and_is_written_with_its_sign(zone, time):
    epoch, right = f"2019-04-02 22:00:00 {zone}", np.datetime64(f"2019-04-02T{time}")
    written = xr.Dataset({"t": ("t", [0], {"units": tidy_units(f"seconds since {epoch}")})})
    assert read(epoch) == right == xr.decode_cf(written).t.values[0]


@pytest.mark.parametrize(
    "epoch",
    [
        "2019-04-02 22-00-02",
        "2 Apr 2019 22:00:02 6:00",
        "01/02/1970",
        "2019-04-02 22:00 +99",
        "2019-04-02 22:00 EST",
    ],
)
def test_an_epoch_is_never_guessed(epoch):
    assert to_times(np.zeros(1), {"units": f"seconds since {epoch}"}) is None


@pytest.mark.parametrize("epoch", ["01-01-1970 00:00:00", "1 Jan 1970", "1970-01-01 00:00:00 +00:00 UTC"])
def test_other_spellings_that_have_one_meaning(epoch):
    assert read(epoch) == np.datetime64("1970-01-01")
