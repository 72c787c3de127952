import numpy as np
import pytest
import xarray as xr

from tests.support.results import coordinate, output_for, store, store_one
from treefold_engine.metadata.model import Metadata
from treefold_engine.outputs import Collapsed, Groups, Kept, Quantiles, Windowed
from treefold_workers.results import writer


def opened(path):
    return xr.open_zarr(path, chunks=None).load()


def test_coordinates_follow_their_axes(tmp_path):
    labels = Metadata(
        {
            "time": coordinate([0, 30, 60], 0, units="days since 2000-01-01", calendar="360_day"),
            "y": coordinate(np.float32([0.1, 0.2]), 1),
            "station": coordinate(["Åre", "b"], 1),
            "area": coordinate([[1, 2], [3, 4], [5, 6]], 0, 1),
            "depth": coordinate([[1], [2]], 1, 2),
            "z": coordinate([7], 2),
            "height": coordinate(2.0, units="m"),
        }
    )
    origins = [Quantiles((0.1, 0.9)), Kept(0), Kept(1), Collapsed(2)]
    store_one(tmp_path, np.zeros((2, 3, 2, 1)), labels, dims=["q", "time", "y", "z"], origins=origins)
    mean = opened(tmp_path)["mean"]
    assert set(mean.coords) == {"q", "time", "y", "station", "area", "height"}
    assert mean.q.values.tolist() == [0.1, 0.9]
    assert str(mean.time.values[1]) == "2000-02-01 00:00:00"
    assert mean.y.dtype == np.float32
    assert mean.station.values.tolist() == ["Åre", "b"]
    assert mean.area.dims == ("time", "y")
    assert (mean.height.item(), mean.height.units) == (2.0, "m")


def test_a_coordinate_gives_way_to_an_output_or_dimension_of_its_name(tmp_path):
    clashing = {"Mean": coordinate([5, 6], 1), "month": coordinate(7), "time": coordinate([1, 2, 3], 0)}
    labels = Metadata(clashing, groups=(coordinate([1, 2]),))
    store_one(tmp_path, np.ones((2, 2)), labels, dims=["month", "x"], origins=[Groups(), Kept(1)])
    dataset = opened(tmp_path)
    assert set(dataset.variables) == {"mean", "month"}
    assert dataset.month.values.tolist() == [1, 2]


DAYS = np.array(["2000-01-01", "2000-01-02", "2000-01-03", "2000-01-04"], "M8[D]")
HALVES = Windowed(0, first=1, step=4, scale=2)
PAST_BOTH_ENDS = Windowed(0, first=-2, step=7, scale=1)


@pytest.mark.parametrize(
    ("labels", "window", "expected"),
    [
        ([10, 20, 40, 80], Windowed(0, 2, 2, 2), np.array([20, 40, 80])),
        ([10, 21, 40, 80], HALVES, np.array([15.5, 60])),
        ([10, 20, 40, 80], PAST_BOTH_ENDS, np.array([-10, 160])),
        (np.uint8([0, 100, 150, 250]), PAST_BOTH_ENDS, np.array([-200, 450])),
        (np.float32([4, 3, 2, 1]), Windowed(0, -1, 8, 2), np.float32([4.5, 0.5])),
        ([1.0, np.nan, 3.0, 4.0], Windowed(0, 0, 2, 1), np.array([1.0, 3.0])),
        ([5.0], PAST_BOTH_ENDS, np.array([5.0, 5.0])),
        (DAYS, HALVES, np.array(["2000-01-01T12", "2000-01-03T12"], "M8[s]")),
        (DAYS, PAST_BOTH_ENDS, np.array(["1999-12-30", "2000-01-06"], "M8[D]")),
        (np.array([0, 1, "NaT", 3], "m8[s]"), HALVES, np.array([500, "NaT"], "m8[ms]")),
        (list("abcd"), HALVES, np.array(["a", "c"])),
        (list("abcd"), PAST_BOTH_ENDS, np.array(["a", "d"])),
    ],
)
@pytest.mark.parametrize("at_once", [1, 100])
def test_a_window_is_labelled_at_its_centre(tmp_path, monkeypatch, labels, window, expected, at_once):
    monkeypatch.setattr(writer, "LABELS_AT_ONCE", at_once)
    labels = Metadata({"x": coordinate(labels, 0)})
    result = store_one(tmp_path, np.zeros(len(expected)), labels, dims="x", origins=[window])
    np.testing.assert_array_equal(result.outputs["mean"].coordinates["x"].read(), expected, strict=True)


def test_centres_agree_with_coarsen_in_two_dimensions(tmp_path):
    grid = xr.DataArray(np.random.default_rng(0).random((4, 6)), dims=["y", "x"])
    origins = [Windowed(0, 1, 4, 2), Windowed(1, 1, 4, 2)]
    store_one(
        tmp_path, np.zeros((2, 3)), Metadata({"lat": coordinate(grid, 0, 1)}), dims="yx", origins=origins
    )
    np.testing.assert_allclose(opened(tmp_path).lat, grid.coarsen(y=2, x=2).reduce(np.mean))


def test_a_centre_on_the_date_line_stays_there(tmp_path):
    labels = Metadata({"lon": coordinate([179.0, -179.0], 0, units="degrees_east")})
    store_one(tmp_path, np.zeros(1), labels, dims=["lon"], origins=[HALVES])
    assert opened(tmp_path).lon.item() == 180


def test_nanosecond_times_stay_exact(tmp_path):
    start = 1_700_000_000_000_000_001
    labels = Metadata({"t": coordinate([start, start + 2], 0, units="nanoseconds since 1970-01-01")})
    store_one(tmp_path, np.zeros(1), labels, dims="t", origins=[HALVES])
    assert opened(tmp_path).t.values.astype("i8").tolist() == [start + 1]


@pytest.mark.parametrize(
    ("units", "op", "power", "expected"),
    [
        ("K", "mean", 1, "K"),
        ("K", "var", 2, "K^2"),
        ("m s-1", "var", 2, "m2 s-2"),
        ("1", "var", 2, "1"),
        ("K", "count", None, None),
        ("days since 2000-01-01", "max", 1, "days since 2000-01-01"),
        ("days since 2000-01-01", "std", 1, "days"),
    ],
)
def test_units_follow_the_op(tmp_path, units, op, power, expected):
    values = np.zeros(1)
    labels = Metadata(name="t", attrs={"units": units})
    result = store(tmp_path, {output_for(values, op=op, unit_power=power): values}, labels)
    assert result.labels("mean")["attrs"].get("units") == expected
