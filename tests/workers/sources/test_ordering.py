"""The order in which files are joined, and what happens where they overlap."""

import numpy as np
import pytest
import xarray as xr

from tests.support.sources import assert_reads, loaded, opened, refused, values_of
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.bounds import intervals
from treefold_engine.labels.dates import MICROS_IN_DAY
from treefold_workers.sources.opening import Files
from treefold_workers.storage import Access

DAYS = {"units": "days since 1970-01-01"}


def save(path, variables, coords):
    xr.Dataset(variables, coords).to_netcdf(path)


def series(folder, dim="time", attrs=DAYS, **files):
    """Each value is its file's number."""
    for number, (name, labels) in enumerate(files.items()):
        save(folder / f"{name}.nc", {"v": (dim, np.full(len(labels), number))}, {dim: (dim, labels, attrs)})


def scenes(folder, coords, dims=("y", "x")):
    for number, each in enumerate(coords):
        save(folder / f"{number}.nc", {"v": (dims, np.full((2, 2), number))}, each)


@pytest.mark.parametrize("seed", range(12))
def test_every_variable_takes_each_day_from_the_file_that_counts(tmp_path, seed):
    random = np.random.default_rng(seed)
    overlap, is_listed, direction = ("first", "last")[seed % 2], seed % 3 == 0, -1 if seed % 4 == 3 else 1
    files = [np.sort(random.choice(14, random.integers(2, 7), replace=False))[::direction] for _ in range(4)]
    for number, days in enumerate(files):
        epoch = number * (seed >= 6)
        attrs = {"units": f"days since 1970-01-{1 + epoch:02}", "bounds": "ends"}
        variables = {
            "v": (("x", "time"), np.stack([days, np.full(len(days), number)])),
            "w": ("time", 100 * number + days),
            "ends": (("time", "side"), days[:, None] - epoch + [0, 1]),
        }
        coords = {"time": ("time", days - epoch, attrs), "origin": ("time", np.full(len(days), number))}
        save(tmp_path / f"{number}.nc", variables, coords)
    owners = {}
    for number in range(4) if is_listed else sorted(range(4), key=lambda n: direction * files[n][0]):
        for day in files[number].tolist():
            owners[day] = number if overlap == "last" else owners.get(day, number)
    days = np.array(list(owners) if is_listed else sorted(owners)[::direction])
    numbers = np.array([owners[day] for day in days])

    uri = [f"{number}.nc" for number in range(4)] if is_listed else "*.nc"
    dataset = Files(StoredSource(uri=uri, concat="time", overlap=overlap), Access((str(tmp_path),)), "source")
    assert_reads(dataset.member("v").source, np.stack([days, numbers]))
    assert_reads(dataset.member("w").source, 100 * numbers + days)
    assert_reads(dataset.member("origin").source, numbers)
    time = dataset.member("w").sibling("time")
    stamps, starts, stops = intervals(time)
    for micros in time.times().micros, stamps.micros, starts, stops - MICROS_IN_DAY:
        assert (micros == days * MICROS_IN_DAY).all()


@pytest.mark.parametrize(
    ("files", "attrs", "numbers"),
    [
        ({"feb": [31, 32], "jan": [0, 1], "mar": [60]}, DAYS, [1, 1, 0, 0, 2]),
        ({"a": [0, 2, 4], "b": [1, 3]}, DAYS, [0, 1, 0, 1, 0]),
        ({"a": [2], "b": [1], "c": [0]}, DAYS, [2, 1, 0]),
        ({"a": [5, 5, 6], "b": [1, np.nan], "c": [np.nan, 3]}, DAYS, [1, 1, 2, 2, 0, 0, 0]),
        ({"a": [9, 3, 7], "b": [1, 5]}, {}, [1, 0, 0, 0, 1]),
        ({"a": [500, 250], "b": [1000, 850]}, {"units": "hPa"}, [1, 1, 0, 0]),
        ({"a": ["m10", "m11"], "b": ["m2"]}, {}, [1, 0, 0]),
        ({"a": [2, 3], "b": [0, 1]}, {"units": "months since 2000-01-01"}, [1, 1, 0, 0]),
    ],
)
def test_a_glob_is_in_the_order_of_its_labels(tmp_path, files, attrs, numbers):
    series(tmp_path, "along", attrs, **files)
    assert values_of(tmp_path, "*.nc").tolist() == numbers
    assert values_of(tmp_path, [f"{name}.nc" for name in files]).tolist() == sorted(numbers)


def test_each_glob_of_a_list_is_sorted_by_itself(tmp_path):
    series(tmp_path, a1=[9], a2=[8], b1=[2], b2=[1])
    assert values_of(tmp_path, ["a*.nc", "b*.nc"]).tolist() == [1, 0, 3, 2]


def test_months_since_other_epochs_have_an_order(tmp_path):
    series(tmp_path, attrs={"units": "months since 2001-01-01"}, a=[0, 1])
    series(tmp_path, attrs={"units": "months since 2000-01-01"}, b=[0], c=[11], d=[12])
    assert values_of(tmp_path, "[ac].nc").tolist() == [1, 0, 0]
    with refused("invalid_request", "a.nc", "d.nc", "`overlap`"):
        opened(tmp_path, "*.nc")


@pytest.mark.parametrize("uri", ["*.nc", ["a.nc", "b.nc", "c.nc"]])
def test_files_that_share_a_time_are_named(tmp_path, uri):
    series(tmp_path, a=[0, 9], b=[20, 21], c=[9, 10])
    with refused("invalid_request", "a.nc", "c.nc", "1970-01-10", "`overlap`", "`concat`"):
        opened(tmp_path, uri, concat="time")


def test_one_label_in_two_precisions_is_shared(tmp_path):
    series(tmp_path, "depth", {}, a=np.array([0.1, 0.2], "f4"), b=[0.2, 0.3])
    assert values_of(tmp_path, "*.nc", overlap="last").tolist() == [0, 1, 1]


def test_one_period_under_two_stamps_is_shared(tmp_path):
    for number, stamps in enumerate([[0.0, 1], [1.5, 2.5]]):
        ends = (("time", "side"), np.floor(stamps)[:, None] + [0, 1])
        time = ("time", stamps, DAYS | {"bounds": "ends"})
        save(tmp_path / f"{number}.nc", {"v": ("time", [number] * 2), "ends": ends}, {"time": time})
    assert values_of(tmp_path, "*.nc", overlap="first").tolist() == [0, 0, 1]


def test_stacked_times_are_sorted_and_may_not_repeat(tmp_path):
    scenes(tmp_path, [{"time": ((), day, DAYS)} for day in (5, 5, 2)])
    with refused("invalid_request", "0.nc", "1.nc", "1970-01-06"):
        opened(tmp_path, "*.nc")
    assert values_of(tmp_path, "*.nc", overlap="last")[:, 0, 0].tolist() == [2, 1]
    assert loaded(opened(tmp_path, "*.nc", overlap="last").sibling("time")).size == 2
    assert opened(tmp_path, "[12].nc", concat="run").sibling("time").dims == ("run",)


def test_counters_say_nothing_and_the_dates_beside_them_do(tmp_path):
    counter = {"time_counter": ("time_counter", [0.0, 0], {"axis": "T"})}
    scenes(tmp_path, [counter] * 2, ("time_counter", "x"))
    assert values_of(tmp_path, "*.nc")[:, 0].tolist() == [0, 0, 1, 1]
    dated = [counter | {"centre": ("time_counter", days, DAYS)} for days in ([2, 3], [0, 1], [3, 4])]
    scenes(tmp_path, dated, ("time_counter", "x"))
    assert values_of(tmp_path, "[01].nc")[:, 0].tolist() == [1, 1, 0, 0]
    with refused("invalid_request", "0.nc", "2.nc", "`overlap`"):
        opened(tmp_path, "*.nc")


def test_observations_may_share_a_time(tmp_path):
    coords = [{"obs": [0, 1], "time": ("obs", days, DAYS)} for days in ([1, 2], [0, 1])]
    scenes(tmp_path, coords, ("obs", "x"))
    assert values_of(tmp_path, "*.nc")[:, 0].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(("concat", "second"), [("run", [1.0, 2]), ("run", [1e3, 2e3]), ("z", [3.0, 4])])
def test_coordinates_in_other_units_are_refused(tmp_path, concat, second):
    series(tmp_path, "z", {"units": "km"}, a=[1.0, 2])
    series(tmp_path, "z", {"units": "m"}, b=second)
    with refused("invalid_request", "a.nc", "b.nc", "'km'", "'m'"):
        opened(tmp_path, "*.nc", concat=concat)


def test_units_matter_by_their_meaning_and_only_where_they_are_used(tmp_path):
    for number, (rain, wind, height) in enumerate([("m", "m/s", "m"), ("mm", "m s-1", "metres")]):
        variables = {"rain": (("z", "x"), [[1.0]], {"units": rain}), "wind": ("z", [number], {"units": wind})}
        save(tmp_path / f"{number}.nc", variables, {"z": ("z", [10 + number], {"units": height})})
    dataset = Files(StoredSource(uri="*.nc"), Access((str(tmp_path),)), "source")
    assert loaded(dataset.member("wind")).values.tolist() == [0, 1]
    assert loaded(dataset.member("z")).values.tolist() == [10, 11]
    with refused("invalid_request", "'mm'", "`units`"):
        dataset.member("rain")
    with refused("invalid_request", "'mm'"):
        dataset.member("wind").sibling("rain").labels()


def test_a_file_without_dates_has_no_place_among_dated_ones(tmp_path):
    scenes(tmp_path, [{"time": ("time", [0, 1], DAYS)}, {}], ("time", "x"))
    with refused("invalid_request", "1.nc", "has no 'time'"):
        opened(tmp_path, "*.nc", concat="time")
