"""Tables and plots of a part of an output."""

import base64
import io

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import imread

from tests.support.ocean import ocean
from tests.support.results import coordinate, store_one
from tests.support.sources import refused
from treefold_engine.labels.label_text import as_text
from treefold_engine.metadata.model import Metadata
from treefold_service.exports import plots
from treefold_service.exports.excerpt import Excerpt

OPTIONS = {
    "x": None,
    "y": None,
    "width": 400,
    "height": 300,
    "density": 1,
    "centred": None,
    "one_scale": True,
}


def view(result, box=None, **options):
    return result.view("mean", box, **OPTIONS | options)


def series(result, name="mean"):
    plot = Figure().subplots()
    plots.draw_series(plot, Excerpt.of(result.output(name)), 0, most_ticks=6)
    return plot


@pytest.mark.parametrize(
    ("values", "attrs", "texts"),
    [
        (np.array([0.1, 3, -0.0, np.nan, -np.inf], "f4"), {}, ["0.1", "3", "-0", "NaN", "-inf"]),
        (np.array([2**62 + 1, -1]), {"_FillValue": -1}, [str(2**62 + 1), "missing"]),
        (np.array([1 - 2j]), {}, ["1-2j"]),
        (np.array([12, 24], "m8[h]").astype("m8[ns]"), {}, ["12 hours", "24 hours"]),
        (np.array([36]), {"units": "hours", "dtype": "timedelta64[ns]"}, ["36 hours"]),
        (np.array([59]), {"units": "days since 2001-01-01", "calendar": "360_day"}, ["2001-02-30"]),
        (
            np.array([0, 6]),
            {"units": "hours since 2001-01-01"},
            ["2001-01-01T00:00:00", "2001-01-01T06:00:00"],
        ),
    ],
)
def test_values_read_as_what_they_mean(values, attrs, texts):
    assert as_text(values, attrs) == texts


def test_a_table_holds_its_box(tmp_path):
    values = np.arange(60000).reshape(3, 100, 200)
    labels = Metadata({"season": coordinate(["DJF", "JJA", "MAM"], 0)}, attrs={"units": "K"})
    result = store_one(tmp_path, values, labels, dims=["season", "y", "x"], chunks=(2, 30, 70))
    table = result.table("mean", "1:3,29:31,69:71")
    assert table["labels"] == [["JJA", "MAM"], ["29", "30"], ["69", "70"]]
    assert (table["cells"], table["units"]) == (list(map(str, values[1:, 29:31, 69:71].flat)), "K")
    with refused("too_large", "60,000 cells"):
        result.table("mean", None)
    for box in ("0:1", "0:4,0:1,0:1", "1:1,0:1,0:1", "0:1,0:1,0:1,x", "-1:1,0:1,0:1"):
        with refused("invalid_request", "'0:3,0:100,0:200'"):
            result.table("mean", box)


@pytest.mark.parametrize(("shift", "scheme"), [(0, "RdBu_r"), (5, "viridis")])
def test_each_cell_has_its_colour_where_the_view_says_that_it_lies(tmp_path, shift, scheme):
    values = np.random.default_rng(0).uniform(-1, 2, (6, 2, 5, 3)) + shift
    labels = Metadata(
        {"lon": coordinate([0, 10, 30, 60, 70, 90], 0), "lat": coordinate([60, 30, 0, -20, -60], 2)}
    )
    result = store_one(tmp_path, values, labels, dims=["lon", "level", "lat", "member"])
    drawn = view(result, "1:6,1:2,0:4,2:3", density=2)
    assert (drawn["x"]["axis"], drawn["y"]["axis"], drawn["centred"]) == (0, 2, not shift)
    image = imread(io.BytesIO(base64.b64decode(drawn["png"])))
    assert image.shape[:2] == (600, 800)
    low, high = (values.min(), values.max()) if shift else (-values.max(), values.max())
    for i, across in zip(drawn["x"]["positions"], drawn["x"]["centres"], strict=True):
        for j, down in zip(drawn["y"]["positions"], drawn["y"]["centres"], strict=True):
            expected = colormaps[scheme]((values[i, 1, j, 2] - low) / (high - low))
            np.testing.assert_allclose(image[int(down * 600), int(across * 800)], expected, atol=0.01)


def test_what_cannot_be_viewed_is_refused(tmp_path):
    with refused("invalid_request", "nothing to plot"):
        view(store_one(tmp_path / "empty", np.ones((0, 2))))
    result = store_one(tmp_path / "full", np.ones((2, 2)))
    for axes in ({"x": 2}, {"y": 0}, {"x": 1, "y": 1}):
        with refused("invalid_request", "different axes from 0 to 1"):
            view(result, **axes)


@pytest.mark.parametrize(
    ("days", "ticks"),
    [
        (range(15, 7200, 30), ["2005", "2010", "2015", "2020"]),
        (range(360), ["2001-01", "2001-03", "2001-05", "2001-07", "2001-09", "2001-11"]),
    ],
)
def test_a_model_calendar_has_round_ticks(tmp_path, days, ticks):
    labels = Metadata({"time": coordinate(days, 0, units="days since 2001-01-01", calendar="360_day")})
    plot = series(store_one(tmp_path, np.ones(len(days)), labels, dims=["time"]))
    assert [tick.get_text() for tick in plot.get_xticklabels()] == ticks


def test_axes_have_units_that_people_use(tmp_path):
    leads = np.array([0, 12, 72], "m8[h]").astype("m8[ns]")
    plot = series(store_one(tmp_path, leads, Metadata({"lead": coordinate(leads, 0)}), dims=["lead"]))
    assert (plot.get_xlabel(), plot.get_ylabel()) == ("lead [hours]", "mean [days]")
    assert plot.lines[0].get_xydata().tolist() == [[0, 0], [12, 0.5], [72, 3]]


def test_a_histogram_is_bars_and_an_anomaly_is_centred(tmp_path):
    plot = series(store_one(tmp_path / "h", np.array([5, 9, 2]), dims=["bin"]))
    assert [bar.get_height() for bar in plot.patches] == [5, 9, 2]
    low, high = series(store_one(tmp_path / "a", np.array([0.5, 2]), name="anomaly"), "anomaly").get_ylim()
    assert -low == high >= 2


@pytest.mark.parametrize(
    ("first", "step", "ticks"),
    [
        ("1999-01-31", "30 D", ["Apr\n1999", "Jul", "Oct", "Jan\n2000"]),
        ("1999-12-31T12", "2 h", ["12:00\n1999-12-31", "18:00", "00:00\n2000-01-01", "06:00"]),
    ],
)
def test_a_date_axis_names_the_period_that_it_starts_in(tmp_path, first, step, ticks):
    dates = np.datetime64(first, "ns") + np.arange(12) * np.timedelta64(int(step[:-2]), step[-1])
    plot = series(store_one(tmp_path, np.ones(12), Metadata({"time": coordinate(dates, 0)}), dims=["time"]))
    low, high = plot.get_xlim()
    assert [
        tick.get_text() for tick in plot.get_xticklabels() if low <= tick.get_position()[0] <= high
    ] == ticks


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_a_curvilinear_map_has_north_up_however_it_is_stored(tmp_path, rows, columns, is_transposed):
    grid = ocean().isel(y=slice(None, None, rows), x=slice(None, None, columns), time_counter=0)
    grid = grid.transpose("x", "y") if is_transposed else grid
    places = {
        name: coordinate(grid[name].values, 0, 1, **grid[name].attrs) for name in ("nav_lat", "nav_lon")
    }
    result = store_one(tmp_path, grid.tos.values, Metadata(places), dims=grid.tos.dims)
    drawn = view(result)
    corner = {grid.tos.dims[drawn[side]["axis"]]: np.argmin(drawn[side]["centres"]) for side in "xy"}
    assert (grid.nav_lat[corner], grid.nav_lon[corner]) == (50, 150)
    assert grid.tos.dims[drawn["y"]["axis"]] == "y"


def test_meridians_and_parallels_are_named_where_they_meet_the_edges(tmp_path):
    grid = ocean()
    places = {
        name: coordinate(grid[name].values, 0, 1, **grid[name].attrs) for name in ("nav_lat", "nav_lon")
    }
    output = store_one(tmp_path, grid.tos.values[0], Metadata(places), dims=["y", "x"]).output("mean")
    figure = Figure()
    plot = figure.subplots()
    plots.draw_maps(figure, np.array([[plot]]), Excerpt.of(output), (1, 0), [1, 1], (4, 3))
    across = {tick.get_text(): tick.get_position()[0] for tick in plot.get_xticklabels()}
    up = {tick.get_text(): tick.get_position()[1] for tick in plot.get_yticklabels()}
    assert across == pytest.approx({"160°E": 0.5, "180°": 10.5, "160°W": 20.5})
    assert up == pytest.approx({"40°N": 2, "20°N": 6})


def test_an_axis_is_labelled_by_the_coordinate_that_tells_its_positions_apart(tmp_path):
    stations = {"id": [7, 9], "country": ["NO", "NO"], "name": ["Oslo", "Bodø"]}
    labels = Metadata({name: coordinate(values, 0) for name, values in stations.items()})
    table = store_one(tmp_path, np.ones(2), labels, dims=["id"]).table("mean", "1:2")
    assert (table["names"], table["labels"]) == (["name"], [["Bodø"]])
    assert table["others"] == {
        "id": {"axes": [0], "labels": ["9"]},
        "country": {"axes": [0], "labels": ["NO"]},
    }
