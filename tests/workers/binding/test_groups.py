import numpy as np
import pytest
import xarray as xr

from tests.support.binding import bound, inline, limit_tables, reanalysis, refusal, save
from treefold_engine.labels.dates import as_dates
from treefold_engine.labels.reading import read_labels
from treefold_engine.settings import Limits

CALENDARS = ["standard", "noleap", "360_day"]


def gappy(calendar):
    return reanalysis(calendar).drop_isel(time=range(30, 60))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("groups")
    for calendar in CALENDARS:
        save(root, f"{calendar}.nc", gappy(calendar))
    return root


@pytest.fixture(params=["held", "streamed"])
def _size(request, monkeypatch):
    if request.param == "streamed":
        limit_tables(monkeypatch, 4)


def source(calendar="standard"):
    return {"uri": f"{calendar}.nc", "variable": "v"}


def labels_of(found):
    return as_dates(read_labels(found.labels.groups[0].source), found.labels.groups[0].attrs)


def assert_groups(found, expected: xr.DataArray):
    """`expected` is each group's sum over every axis."""
    values, (key,) = np.nan_to_num(read_labels(found.operands[0])), found.keys
    numbers = read_labels(found.groups)
    assert numbers.dtype == np.int32
    sums = [values.sum(where=numbers == group) for group in range(key.groups)]
    np.testing.assert_allclose(sums, expected.fillna(0), rtol=1e-12)
    assert expected.dims[0] in found.product.dims
    if "treefold_intervals" not in found.labels.groups[0].attrs:
        np.testing.assert_array_equal(labels_of(found), expected[expected.dims[0]])


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("part", ["year", "month", "day", "hour", "dayofyear", "season"])
def test_date_parts_agree_with_xarray(root, calendar, part):
    expected = gappy(calendar).v.groupby(f"time.{part}").sum(...)
    assert_groups(bound(root, source(calendar), groupby=f"time.{part}"), expected)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("freq", ["YS", "YE", "QS-DEC", "MS", "ME", "7D", "100h", "10YS"])
def test_periods_agree_with_xarray_and_empty_ones_are_kept(root, calendar, freq):
    expected = gappy(calendar).v.sum(["lat", "lon"]).resample(time=freq).sum()
    assert_groups(bound(root, source(calendar), groupby={"by": "time", "freq": freq}), expected)


@pytest.mark.usefixtures("_size")
def test_periods_of_reversed_times_are_sorted(root):
    found = bound(root, source(), groupby={"by": "time", "freq": "YS"}, isel={"time": {"step": -20}})
    array = gappy("standard").v.isel(time=slice(None, None, -20)).sortby("time")
    assert_groups(found, array.sum(["lat", "lon"]).resample(time="YS").sum())


@pytest.mark.usefixtures("_size")
@pytest.mark.parametrize("by", ["basin", "zone", "lat", "time"])
def test_variables_of_the_file_agree_with_xarray(root, by):
    dataset = gappy("standard").isel(lon=slice(None, None, -2), time=slice(9))
    found = bound(root, source(), groupby=by, isel={"lon": {"step": -2}, "time": {"stop": 9}})
    assert_groups(found, dataset.reset_coords().v.groupby(dataset.reset_coords()[by]).sum(...).sortby(by))


@pytest.mark.usefixtures("_size")
def test_bins_are_closed_on_the_right_and_empty_ones_are_kept(root):
    found = bound(root, source(), groupby={"by": "lon", "bins": [0, 60, 60.5, 240, "Infinity"]})
    assert_groups(found, gappy("standard").v.groupby_bins("lon", [0, 60, 60.5, 240, np.inf]).sum(...))
    assert labels_of(found).tolist() == ["(0, 60]", "(60, 60.5]", "(60.5, 240]", "(240, inf]"]


@pytest.mark.usefixtures("_size")
@pytest.mark.parametrize("axis", [["lon", "lat"], [-1, 1]])
def test_labels_lie_along_the_axes_in_the_order_given(root, axis):
    dataset = gappy("standard")
    np.save(root / "basin.npy", dataset.basin.values)
    found = bound(root, source(), groupby={"labels": "basin.npy", "axis": axis})
    assert_groups(found, dataset.v.groupby(dataset.basin.rename("group")).sum(...))


@pytest.mark.parametrize("axis", [None, ["lat", "lon"]])
def test_named_labels_are_placed_by_name_and_cut_by_the_selection(root, axis):
    dataset = gappy("standard").isel(lat=1)
    groupby = {"labels": source() | {"variable": "basin"}, "axis": axis}
    found = bound(root, source(), groupby=groupby, isel={"lat": 1})
    assert_groups(found, dataset.v.groupby(dataset.basin.rename("group")).sum(...))


def test_integer_labels_stay_exact_beside_missing_ones(tmp_path):
    ids = xr.DataArray([2**60 + 1, -1, 2**60], dims="x", attrs={"_FillValue": -1})
    found = bound(
        tmp_path, save(tmp_path, "a.nc", xr.Dataset({"v": ("x", [1, 2, 3]), "id": ids})), groupby="id"
    )
    assert labels_of(found).tolist() == [2**60, 2**60 + 1]
    assert read_labels(found.groups).tolist() == [1, -1, 0]


@pytest.mark.parametrize("groupby", ["t.month", {"by": "t", "freq": "MS"}])
def test_a_missing_date_is_in_no_group(tmp_path, groupby):
    series = inline([1, 2, 3], "t", t={"data": ["2000-02-01", "NaT", "2000-01-01"], "dtype": "datetime64[D]"})
    assert read_labels(bound(tmp_path, series, groupby=groupby).groups).tolist() == [1, -1, 0]


def test_text_labels_given_inline(tmp_path):
    found = bound(tmp_path, inline([1, 2, 3]), groupby={"labels": {"data": ["b", "a", "b"]}, "axis": 0})
    assert (labels_of(found).tolist(), read_labels(found.groups).tolist()) == (["a", "b"], [1, 0, 1])


@pytest.mark.parametrize(
    ("groupby", "words"),
    [
        ("region", "basin"),
        ("tim.month", "time"),
        ("time.mnth", "Did you mean 'month'"),
        ("lat.month", "holds no dates"),
        ({"by": "lat", "freq": "YS"}, "holds no dates"),
        ({"by": "time", "freq": "fortnight"}, "Cannot resample"),
        ({"by": "time", "freq": "0D"}, "Cannot resample"),
        ({"by": "time", "freq": "-1D"}, "Cannot resample"),
        ({"by": "time", "freq": ""}, "Cannot resample"),
        ({"by": "time", "freq": "99999999999999YS"}, "Cannot resample"),
        ({"by": "time", "bins": [0, 1]}, "use 'freq'"),
        ({"by": "time", "bins": [0, 1], "freq": "YS"}, "not both"),
        ({"by": "lat", "bins": [1, 0]}, "increasing"),
        ({"by": "lat", "bins": [1]}, "two or more"),
        ({}, "either"),
        ({"labels": inline([1] * 5)}, "Give the 'axis'"),
        ({"labels": inline([1] * 6), "axis": "lat"}, "'lat' has length 5 on one side and 6"),
        ({"labels": inline([1] * 6, ["lon"]), "axis": "lat"}, "Leave 'axis' out"),
        ({"labels": {"data": ["NaN"] * 5, "dtype": "float32"}, "axis": 1}, "every label is missing"),
    ],
    ids=str,
)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_bad_groups_name_the_cause(root, calendar, groupby, words):
    assert words in refusal(root, source(calendar), groupby=groupby)


@pytest.mark.parametrize(
    "groupby",
    [
        "time",
        {"by": "time", "freq": "1us"},
        {"by": "time", "freq": "2MS"},
        {"by": "lat", "bins": list(range(20))},
    ],
    ids=str,
)
@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_too_many_groups_are_refused(root, calendar, groupby):
    access = {"limits": Limits(max_groups=10)}
    assert "limit is 10" in refusal(root, source(calendar), "too_large", access=access, groupby=groupby)


@pytest.mark.usefixtures("_size")
@pytest.mark.parametrize(
    "labels",
    [
        np.int8([127, -128, 0]),
        np.uint64([2**64 - 1, 2**64 - 9]),
        np.uint64([2**63 + 1, 2**63 - 1]),
        [2**62, -(2**62)],
    ],
    ids=str,
)
def test_whole_labels_at_the_limits_of_their_dtype(tmp_path, labels):
    labels = np.tile(labels, 3)
    found = bound(tmp_path, inline(np.zeros(len(labels))), groupby={"labels": inline(labels)})
    distinct, numbers = np.unique(labels, return_inverse=True)
    assert (labels_of(found).tolist(), read_labels(found.groups).tolist()) == (
        distinct.tolist(),
        numbers.tolist(),
    )
