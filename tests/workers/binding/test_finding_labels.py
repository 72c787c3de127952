"""Selection by list, nearness, duration and longitude, and what a stored time is taken to mean."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support.direct import run
from tests.support.results import served
from tests.support.sources import netcdf, refused

DAYS = {"units": "days since 2000-01-01"}
EAST = {"units": "degrees_east"}


def selected(root, labels, wanted, attrs=()):
    """The labels that `wanted` picks, which are also the values."""
    source = netcdf(root / "a", c=("c", labels, attrs), v=("c", np.asarray(labels, float)))
    return run({"source": source, "op": "max", "axis": [], "sel": {"c": wanted}}, root).only.tolist()


def span(start, stop, **more):
    return {"start": start, "stop": stop, **more}


def test_lists_and_nearest_labels_are_xarray_s(tmp_path):
    rng = np.random.default_rng(0)
    levels = np.sort(rng.choice(1000, 40, replace=False))[::-1]
    array = xr.DataArray(rng.random((6, 40)), {"level": levels}, ("x", "level"), "v")
    array.to_dataset().to_zarr(tmp_path / "a", zarr_format=2, encoding={"v": {"chunks": (4, 7)}})
    for _ in range(8):
        listed, near = rng.choice(levels, 9).tolist(), rng.integers(-50, 1050, 9).tolist()
        places = rng.integers(-40, 40, 9).tolist()
        for fields, expected in (
            ({"sel": {"level": listed}}, array.sel(level=listed)),
            ({"sel": {"level": {"nearest": near}}}, array.sel(level=near, method="nearest")),
            ({"sel": {"level": {"nearest": near[0]}}}, array.sel(level=near[0], method="nearest")),
            ({"isel": {"level": places}}, array.isel(level=places)),
        ):
            outcome = run({"source": "a", "op": "max", "axis": "x", **fields}, tmp_path)
            np.testing.assert_array_equal(outcome.only, expected.max("x").values, strict=True)


@pytest.mark.parametrize(
    ("labels", "attrs", "wanted", "expected"),
    [
        ([31, 58, 0, 27, 60], DAYS, span("2000-01-20", "2000-02-10"), [31, 27]),
        ([31, 58, 0, 27, 60], DAYS, "2000-01", [0, 27]),
        ([0, 10, 20], DAYS, ["2000-01-21", "2000-01-01"], [20, 0]),
        ([0, 10, 20], DAYS, {"nearest": "2000-01-13", "tolerance": "2d"}, 10),
        ([58, 59, 60], DAYS | {"calendar": "360_day"}, ["2000-02-30"], [59]),
        ([0, 5, 6], {"units": "hours Since 2000-01-01"}, span("2000-01-01T05", None), [5, 6]),
        ([0, 1, 2, 3], {"units": "days"}, span("0h", "48h"), [0, 1, 2]),
        ([0, 1, 2, 3], {"units": "days"}, "P2D", 2),
        ([0, 6, 12], {"units": "hours"}, [12, 6], [12, 6]),
        ([0, 6, 12], {"units": "hours"}, {"nearest": "0 days 07:00:00", "tolerance": "PT1H"}, 6),
    ],
)
def test_dates_and_durations(tmp_path, labels, attrs, wanted, expected):
    assert selected(tmp_path, labels, wanted, attrs) == expected


@pytest.mark.parametrize(
    ("labels", "wanted", "expected"),
    [
        (range(0, 360, 10), span(-20, 20), [340, 350, 0, 10, 20]),
        (range(0, 360, 10), span(340, 10), [340, 350, 0, 10]),
        (range(0, 360, 10), span(-100, -80), [260, 270, 280]),
        (range(0, 360, 10), span(20, -10, step=-1), [20, 10, 0, 350]),
        (range(0, 360, 90), span(-180, 180), [180, 270, 0, 90]),
        (range(0, 361, 90), span(-90, 90), [270, 0, 90]),
        (range(-180, 180, 10), span(170, 190), [170, -180, -170]),
        (range(-180, 180, 90), span(0, 360), [0, 90, -180, -90]),
        ([160, 170, -180, -170, -160], span(170, -170), [170, -180, -170]),
        ([340, 350, 0, 10], span(-15, 5), [350, 0]),
        ([30, 20, 10], span(25, 5), [20, 10]),
        (range(0, 360, 10), [-10, 10], [350, 10]),
        (range(0, 360, 10), {"nearest": 358}, 0),
    ],
)
def test_longitudes_lie_on_a_circle(tmp_path, labels, wanted, expected):
    assert selected(tmp_path, np.float32(labels), wanted, EAST) == expected


@pytest.mark.parametrize(
    ("labels", "attrs", "wanted", "words"),
    [
        ([250, 850], {}, [250, 800], "nearest label is 850"),
        ([250, 850], {}, {"nearest": 800, "tolerance": 10}, "within 10"),
        ([250, 250], {}, [250], "more than once"),
        ([250, 850], {}, [], "empty list"),
        ([5, 1, 9], {}, span(2, 9), "not in order"),
        ([0, 1], {"units": "days"}, "1 month", "weeks or less"),
        ([0, 1], DAYS, "02/01/2000", "starts with its year"),
        ([10, 20], EAST, span(100, 120), "selects nothing"),
    ],
)
def test_what_cannot_be_found_is_refused(tmp_path, labels, attrs, wanted, words):
    with refused("invalid_request", words):
        selected(tmp_path, labels, wanted, attrs)


@pytest.mark.parametrize(
    ("days", "units"),
    [
        (737851 + np.arange(48) / 24, "days since 1-1-1"),
        (np.float32(3000 + np.arange(48) / 24), "days since 2000-01-01"),
        (np.round(np.arange(48) / 24, 6), "days since 2000-01-01"),
    ],
)
def test_hours_stored_as_fractions_of_a_day(tmp_path, days, units):
    source = netcdf(tmp_path / "a", time=("time", days, {"units": units}), v=("time", np.arange(48)))
    outcome = run({"source": source, "op": "min", "groupby": "time.hour"}, tmp_path)
    assert outcome.only.tolist() == list(range(24))


@pytest.mark.parametrize("groupby", ["{}.month", {"by": "{}", "freq": "MS"}])
@pytest.mark.parametrize("name", ["time", "time_midpoint"])
def test_stamps_at_the_end_of_their_bounds_are_grouped_by_their_periods(tmp_path, groupby, name):
    bounds = np.array([[305.0, 335], [335, 366]])
    time = ("time", bounds[:, 1], DAYS | {"bounds": "span"})
    source = netcdf(tmp_path / "a", time=time, span=("time two", bounds), v=("time", [11, 12]))
    by = groupby.format(name) if isinstance(groupby, str) else groupby | {"by": name}
    outcome = run({"source": source, "op": "max", "groupby": by}, tmp_path)
    (labels,) = xr.open_zarr(outcome.location, consolidated=False)["max"].coords.values()
    months = labels if isinstance(groupby, str) else labels.dt.month
    assert (outcome.warnings, outcome.only.tolist(), months.values.tolist()) == ([], [11, 12], [11, 12])


def test_durations_keep_their_unit_in_csv(tmp_path):
    lead = pd.to_timedelta([1, 2], "D")
    xr.Dataset({"v": ("lead", [1.0, 2])}, {"lead": lead}).to_netcdf(tmp_path / "a")
    outcome = run({"source": "a", "op": "max", "axis": []}, tmp_path)
    _, pieces = served(outcome.location).export("max", "csv")
    table = pd.read_csv(io.BytesIO(b"".join(pieces)))
    assert pd.to_timedelta(table["lead"]).tolist() == lead.tolist()
