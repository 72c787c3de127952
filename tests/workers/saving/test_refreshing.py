"""A refresh reads what has changed, and gives the bits of a fresh run."""

import os
from functools import partial

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr

from tests.support.days import GRID, DailyFiles, DailyStore, maps
from tests.support.saving import SavingJob
from tests.support.scenes import write_scene

DAY_BYTES = 4 * np.prod(GRID)
MONTHLY = {"of": "v", "op": ["mean", "std"], "groupby": "time.month"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def first_run(tmp_path, **request):
    job = SavingJob({**request, "refreshable": True}, tmp_path, tmp_path / "storage")
    assert job.run().plan["bytes_reused"] == 0
    return job


def refreshed(job):
    """The new job and its ending, which has been held against a job that is not refreshable."""
    job = job.refresh()
    ending = job.run()
    fresh = SavingJob(job.request | {"refreshable": False}, job.root, job.storage).run()
    assert (ending.bits, ending.warnings) == (fresh.bits, fresh.warnings)
    return job, ending


def test_ten_years_are_refreshed_from_a_few_large_states(tmp_path, random):
    path = tmp_path / "days.zarr"
    store = DailyStore(path, random, 3650, chunk=14)
    job = first_run(tmp_path, source={"uri": "days.zarr", "append_only": True}, **MONTHLY)
    store.append(path, 1)
    _, ending = refreshed(job)
    assert 0 < ending.bytes_read < 0.02 * 3651 * DAY_BYTES
    assert ending.tasks_run < ending.plan["tasks"] / 5


@pytest.mark.parametrize(
    "fields",
    [
        {"op": ["sum", "argmax", "last"], "axis": "time"},
        {"op": "var", "groupby": {"by": "time", "freq": "MS"}},
        {"op": "mean", "groupby": ["time.season", "time.dayofweek"]},
        {"op": "mean", "axis": [1, 2]},
    ],
    ids=["over time", "new groups", "two keys", "a series"],
)
def test_an_archive_grows_past_any_round_number(tmp_path, random, fields):
    files = DailyFiles(tmp_path / "days", random, 119)
    job = first_run(tmp_path, source=files.source, **fields)
    files.append(10)
    assert 10 * DAY_BYTES <= refreshed(job)[1].bytes_read <= 38 * DAY_BYTES


def test_a_file_is_replaced_removed_and_put_back(tmp_path, random):
    files = DailyFiles(tmp_path / "days", random, 100)
    job = first_run(tmp_path, source=files.source, op=["mean", "argmin"], axis="time")
    files.write(50)
    job, ending = refreshed(job)
    assert 0 < ending.plan["bytes_read"] == ending.bytes_read <= 28 * DAY_BYTES
    assert ending.plan["bytes_read"] + ending.plan["bytes_reused"] == 100 * DAY_BYTES
    for edit in (files.file(70).unlink, lambda: files.write(70)):
        edit()
        job, ending = refreshed(job)
        assert ending.plan["bytes_reused"] >= 50 * DAY_BYTES


def test_a_step_is_computed_again_when_one_that_it_uses_has_changed(tmp_path, random):
    for month in range(8):
        time = xr.date_range(f"2001-{month + 1}", periods=28)
        latitudes = {"time": time, "lat": np.linspace(-60, 60, GRID[0])}
        dataset = xr.Dataset({"v": (("time", "lat", "x"), maps(random, 28))}, latitudes)
        dataset.to_netcdf(tmp_path / f"{month}.{'nc' if month < 7 else 'next'}")
    base = {"of": "v", "op": "mean", "groupby": "time.dayofweek", "sel": {"time": {"stop": "2001-02"}}}
    anomaly = "v - base.sel(dayofweek=time.dayofweek)"
    series = {"of": anomaly, "op": "mean", "axis": ["lat", "x"], "weights": "cos(radians(lat))"}
    job = first_run(tmp_path, source={"uri": "*.nc"}, steps={"base": base, "series": series})

    (tmp_path / "7.next").rename(tmp_path / "7.nc")
    job, ending = refreshed(job)
    first, second = ending.plan["passes"]
    assert (first["bytes_read"], second["bytes_reused"]) == (0, 7 * second["bytes_read"])

    (xr.load_dataset(tmp_path / "1.nc") + 1).to_netcdf(tmp_path / "1.nc")
    first, second = refreshed(job)[1].plan["passes"]
    assert first["bytes_read"] and first["bytes_reused"] and not second["bytes_reused"]


def write_zipped(path, values):
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr.create_array(store, data=values)


def write_netcdf(path, values, **options):
    xr.Dataset({"v": (("t", "y", "x"), values)}).to_netcdf(path, **options)


WRITERS = {
    "classic.nc": partial(write_netcdf, engine="scipy"),
    "deflated.nc": partial(write_netcdf, engine="h5netcdf", encoding={"v": {"zlib": True}}),
    "lzf.nc": partial(write_netcdf, engine="h5netcdf", encoding={"v": {"compression": "lzf"}}),
    "one.npz": np.savez_compressed,
    "scene.tif": write_scene,
    "store.zip": write_zipped,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_of_any_format_stands_until_it_is_written_again(tmp_path, random, name):
    WRITERS[name](tmp_path / name, maps(random, 1))
    job = first_run(tmp_path, source=name, op="max", isel={"-1": [4, 0, 1]})
    assert refreshed(job)[1].bytes_read == 0
    WRITERS[name](tmp_path / name, maps(random, 1))
    assert refreshed(job)[1].plan["bytes_reused"] == 0


def test_icechunk_commits(tmp_path, random):
    def commit(edit):
        session = repository.writable_session("main")
        made = edit(session.store)
        return made, session.commit("An edit")

    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(tmp_path / "repo")))
    store, first = commit(lambda at: DailyStore(at, random, 200))
    job = first_run(tmp_path, source="repo", **MONTHLY)
    commit(lambda at: store.append(at, 1))
    commit(lambda at: store.write(at, 100))
    job, ending = refreshed(job)
    assert 0 < ending.bytes_read == ending.plan["bytes_read"] <= 56 * DAY_BYTES
    job, ending = refreshed(job)
    assert ending.bytes_read == 0

    repository.reset_branch("main", first)
    assert refreshed(job)[1].plan["bytes_reused"] == 0


def test_a_zarr_store_is_read_again_unless_it_only_grows(tmp_path, random):
    path = tmp_path / "days.zarr"
    store = DailyStore(path, random, 200)
    plain = first_run(tmp_path, source="days.zarr", **MONTHLY)
    growing = first_run(tmp_path, source={"uri": "days.zarr", "append_only": True}, **MONTHLY)
    store.append(path, 1)
    assert 0 < refreshed(growing)[1].bytes_read <= 28 * DAY_BYTES
    store.write(path, 3)
    plan = refreshed(plain)[1].plan
    assert plan["bytes_reused"] == plan["bytes_kept"] == 0
    assert "set 'append_only'" in plan["notes"][0]


def test_a_chunk_that_arrives_late_in_a_growing_store_is_read(tmp_path, random):
    path = tmp_path / "days.zarr"
    DailyStore(path, random, 100)
    (path / "v/c/9").rename(tmp_path / "late")
    job = first_run(tmp_path, source={"uri": "days.zarr", "append_only": True}, **MONTHLY)
    job, ending = refreshed(job)
    assert ending.bytes_read == 0 and "absent" in ending.warnings[0]
    (tmp_path / "late").rename(path / "v/c/9")
    assert not refreshed(job)[1].warnings


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_replaced_under_its_old_size_and_time_is_read(tmp_path, name):
    def write(value):
        WRITERS[name](tmp_path / name, np.full((1, 1, 1), value, "u1" if name.endswith("tif") else "f4"))
        os.utime(tmp_path / name, (1e9, 1e9))
        return (tmp_path / name).stat().st_size

    size = write(5)
    job = first_run(tmp_path, source=name, op="max")
    assert write(6) == size
    assert refreshed(job)[1].plan["bytes_reused"] == 0


@pytest.mark.parametrize(
    "layout",
    [{"chunks": (1, 1), "shards": (50, 2)}, {"chunks": (50, 2)}, {"chunks": (25, 1), "shards": (50, 2)}],
    ids=["a chunk in a shard", "steps in a chunk", "steps in a chunk in a shard"],
)
@pytest.mark.parametrize("where", [np.s_[60:62, 1], np.s_[62]], ids=["beside others", "a whole step"])
def test_values_that_arrive_in_an_array_that_was_made_beforehand_are_read(tmp_path, layout, where):
    array = zarr.create_array(tmp_path / "a", shape=(100, 2), dtype="f8", fill_value=0, **layout)
    array[:60], array[60:62, 0] = 1, 1
    job = first_run(tmp_path, source={"uri": "a", "append_only": True}, op="sum")
    assert refreshed(job)[1].bytes_read == 0
    array[where] = 1
    assert refreshed(job)[1].bits["sum"][2] == np.float64(124).tobytes()


@pytest.mark.parametrize("uri", ["days.zarr", "days.zarr/v"])
@pytest.mark.parametrize("moved", ["numbers", "epoch"])
def test_a_store_whose_dates_have_moved_is_read_again(tmp_path, random, uri, moved):
    DailyStore(tmp_path / "days.zarr", random, 60)
    job = first_run(tmp_path, source={"uri": uri, "append_only": True}, op="sum")
    group = zarr.open_group(tmp_path / "days.zarr")
    group["v"][:] = np.concatenate([group["v"][1:], maps(random, 1)])
    if moved == "numbers":
        group["time"][:] += 1
    else:
        group["time"].attrs["units"] = "days since 2001-01-02"
    job, ending = refreshed(job)
    assert ending.plan["bytes_reused"] == 0
    assert refreshed(job)[1].bytes_read == 0


def test_a_zipped_store_is_known_by_its_file_whatever_is_promised(tmp_path):
    write_zipped(tmp_path / "a.zip", np.zeros(4))
    job = first_run(tmp_path, source={"uri": "a.zip", "append_only": True}, op="sum")
    write_zipped(tmp_path / "a.zip", np.ones(4))
    assert refreshed(job)[1].bits["sum"][2] == np.float64(4).tobytes()


def test_the_plan_says_why_quantiles_are_read_again(tmp_path, random):
    files = DailyFiles(tmp_path / "days", random, 20)
    plan = refreshed(first_run(tmp_path, source=files.source, op="median", axis="time"))[1].plan
    assert plan["bytes_reused"] == 0
    assert "quantiles" in plan["notes"][0]


def test_states_of_other_settings_or_another_release_are_not_used(tmp_path, random, monkeypatch):
    job = first_run(tmp_path, source=DailyFiles(tmp_path / "days", random, 20).source, op="max", axis=0)
    assert refreshed(job)[1].bytes_read == 0
    with monkeypatch.context() as patch:
        patch.setattr("treefold_engine.__version__", "next")
        assert refreshed(job)[1].bytes_read == 20 * DAY_BYTES
    job.settings["leaf_bytes"] = 2**20
    assert refreshed(job)[1].bytes_read == 20 * DAY_BYTES
