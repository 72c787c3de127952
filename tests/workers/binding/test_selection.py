import numpy as np
import pytest
import xarray as xr

from tests.support.binding import bound, inline, reanalysis, refusal, save
from treefold_engine.labels.reading import read_labels

CALENDARS = ["standard", "proleptic_gregorian", "noleap", "all_leap", "360_day", "julian"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("selection")
    for calendar in CALENDARS:
        save(root, f"{calendar}.nc", reanalysis(calendar))
    return root


def source(calendar="standard"):
    return {"uri": f"{calendar}.nc", "variable": "v"}


def slices(selection):
    return {
        dim: slice(s.get("start"), s.get("stop"), s.get("step")) if isinstance(s, dict) else s
        for dim, s in selection.items()
    }


def assert_selects(found, expected: xr.DataArray):
    np.testing.assert_array_equal(read_labels(found.operands[0]), expected, strict=True)
    assert found.dims == expected.dims
    for name in ("lat", "lon", "zone"):
        coordinate = found.labels.coordinates[name]
        assert read_labels(coordinate.source).tolist() == expected[name].values.tolist()
        assert tuple(expected.dims[axis] for axis in coordinate.axes) == expected[name].dims


@pytest.mark.parametrize("seed", range(40))
def test_isel_agrees_with_xarray_and_cuts_the_other_arrays(root, seed):
    rng = np.random.default_rng(seed)
    dataset = reanalysis()
    isel = {}
    for dim, length in dataset.v.sizes.items():
        ends = {
            end: int(rng.integers(-length - 1, length + 2)) for end in ("start", "stop") if rng.random() < 0.4
        }
        choices = [int(rng.integers(-length, length)), ends, ends | {"step": int(rng.choice([-3, -1, 2]))}]
        isel[dim] = choices[rng.integers(3)]
    found = bound(root, source(), isel=isel, weights=source() | {"variable": "basin"})
    expected = dataset.isel(slices(isel))
    assert_selects(found, expected.v)
    weights = np.broadcast_to(read_labels(found.weights), expected.v.shape)
    np.testing.assert_array_equal(
        weights, expected.basin.broadcast_like(expected.v).transpose(*expected.v.dims)
    )


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    "time",
    [
        "2000",
        "2000-02",
        "1999-11-25",
        {"start": "2000-03", "stop": "2001"},
        {"stop": "1999-11-30T00:00:00"},
        {"start": "2000-12", "stop": "2000-02", "step": -2},
    ],
    ids=str,
)
def test_dates_select_as_in_xarray(root, calendar, time):
    expected = reanalysis(calendar).v.sel(slices({"time": time}))
    assert_selects(bound(root, source(calendar), sel={"time": time}), expected)


@pytest.mark.parametrize(
    ("sel", "isel"),
    [
        ({"lat": 0.3}, {"lat": 2}),
        ({"lat": {"start": 30.2, "stop": -30.4}}, {"lat": slice(1, 4)}),
        ({"lat": {"start": -60.5, "stop": 0.3, "step": -1}}, {"lat": slice(4, 1, -1)}),
        ({"lat": {"start": 1e300, "stop": "-Infinity"}}, {}),
        ({"-1": {"start": 60, "stop": 180}}, {"lon": slice(1, 4)}),
        ({"lon": {"start": 0.5, "stop": 299.5, "step": 2}}, {"lon": slice(1, 5, 2)}),
        ({"lon": 120.0}, {"lon": 2}),
        ({"zone": "tropic"}, {"lat": 2}),
        ({"zone": "south"}, {"lat": slice(3, 5)}),
    ],
    ids=str,
)
def test_numbers_and_text_select_by_label(root, sel, isel):
    assert_selects(bound(root, source(), sel=sel), reanalysis().v.isel(isel))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sel": {"lat": {"start": -30, "stop": 30}}}, "from 60.1 to -60.5"),
        ({"sel": {"lat": 30}}, "nearest label is 30.2"),
        ({"sel": {"lon": 60.5}}, "nearest label is 60"),
        ({"sel": {"time": "1980"}}, "from 1999-11-20T00:00:00 to 2002"),
        ({"sel": {"time": {"start": "2030"}}}, "from 1999-11-20"),
        ({"sel": {"time": {"start": "soon"}}}, "from 1999-11-20"),
        ({"sel": {"time": "2000-13-45"}}, "from 1999-11-20"),
        ({"sel": {"time": {"start": "03/02/2001"}}}, "YYYY-MM-DD"),
        ({"sel": {"time": 2000}}, "give text"),
        ({"sel": {"time": {"start": "NaT"}}}, "from 1999-11-20"),
        ({"sel": {"lat": "north"}}, "give a number"),
        ({"sel": {"lat": {"step": 0}}}, "step cannot be 0"),
        ({"sel": {"latitude": 0}}, "time, lat, lon"),
        ({"isel": {"lat": 5}}, "Use -5 to 4"),
        ({"isel": {"lat": {"step": 0}}}, "step cannot be 0"),
        ({"isel": {"3": 0}}, "rank 3"),
        ({"isel": {"lat": 0, "1": 0}}, "selected twice"),
        ({"isel": {"lat": 0}, "sel": {"lat": 0.3}}, "selected twice"),
    ],
    ids=str,
)
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_bad_selections_name_the_cause(root, calendar, fields, words):
    assert words in refusal(root, source(calendar), **fields)


def test_labels_that_cannot_be_selected_by(tmp_path):
    assert "no coordinate" in refusal(tmp_path, inline([1, 2]), sel={"0": 1})
    scattered = inline([1, 2, 3, 4], "x", x=[5, 5, 1, 5])
    assert "more than once" in refusal(tmp_path, scattered, sel={"x": [5]})
    assert "in order" in refusal(tmp_path, scattered, sel={"x": {"start": 2}})


def test_files_with_different_time_units_select_as_one(tmp_path):
    dataset = reanalysis("noleap")
    for number, part in enumerate([dataset.isel(time=slice(70)), dataset.isel(time=slice(70, None))]):
        save(tmp_path, f"part{number}.nc", part)
    time = {"start": "2000-09", "stop": "2001-01"}
    found = bound(tmp_path, {"uri": "part*.nc", "variable": "v"}, sel={"time": time})
    assert_selects(found, dataset.v.sel(slices({"time": time})))


@pytest.mark.parametrize("step", [{"start": "6h", "stop": "1 day"}, {"start": 6, "stop": 24}])
def test_a_duration_is_selected_as_text_or_in_its_units(tmp_path, step):
    forecast = inline([1, 2, 3, 4], ["step"], step={"data": [0, 6, 24, 48], "attrs": {"units": "hours"}})
    assert read_labels(bound(tmp_path, forecast, sel={"step": step}).operands[0]).tolist() == [2, 3]
