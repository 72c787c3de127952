import os

import h5py
import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from tests.support.servers import eventually
from tests.support.sources import opened, refused, values_of
from treefold_engine.arrays.progress import OpeningProgress, reporting_to
from treefold_workers.sources.surveys import on_disk, series, surveyors


def write(folder, day, x=(10, 20), value=None, **options):
    values = np.full((1, 2), day if value is None else value, "f4")
    coords = {"time": ("time", [day], {"units": "days since 2000-01-01"}), "x": list(x)}
    dataset = xr.Dataset({"v": (("time", "x"), values), "w": (("time", "x"), -values)}, coords)
    dataset.to_netcdf(folder / f"day{day}.nc", **options)


@pytest.fixture
def opens(monkeypatch):
    """The name of each file that h5py opens in this process."""
    names, start = [], h5py.File.__init__

    def note(self, file, *arguments, **options):
        if hasattr(file, "readinto"):
            names.append(os.path.basename(file._file.name))
        start(self, file, *arguments, **options)

    monkeypatch.setattr(h5py.File, "__init__", note)
    return names


def total(folder):
    job = {"source": {"uri": "day*.nc", "variable": "v"}, "op": "sum", "groupby": "time.month"}
    return direct.run(job, folder).only.tolist()


def test_each_file_is_opened_once_and_again_only_if_it_changes(tmp_path, opens):
    for day in range(4):
        write(tmp_path, day, encoding={"v": {"zlib": True}})
    assert total(tmp_path) == [[6, 6]]
    assert sorted(opens) == ["day0.nc", "day1.nc", "day2.nc", "day3.nc"]
    opens.clear()
    write(tmp_path, 2, value=20, encoding={"v": {"zlib": True}})
    write(tmp_path, 31)
    assert total(tmp_path) == [[24, 24], [31, 31]]
    assert sorted(opens) == ["day0.nc", "day2.nc", "day31.nc"]


def test_a_new_process_opens_only_the_files_that_are_new_or_changed(tmp_path, opens, monkeypatch):
    monkeypatch.setenv("TREEFOLD_SURVEY_CACHE", str(tmp_path / "surveys"))
    monkeypatch.setattr(on_disk, "LEAST_FILES", 2)
    (folder := tmp_path / "days").mkdir()
    for day in range(4):
        write(folder, day)
    assert total(folder) == [[6, 6]]
    write(folder, 2, value=20)
    write(folder, 31)
    for expected in ["day0.nc", "day2.nc", "day31.nc"], ["day0.nc"]:
        series._cache.clear()
        opens.clear()
        assert total(folder) == [[24, 24], [31, 31]]
        assert sorted(opens) == expected

    # What an earlier job was allowed to read is not kept with them.
    series._cache.clear()
    source = opened(tmp_path, "days/day*.nc", variable="v").source
    assert {part.layout.location.sandbox.roots for part in source.parts} == {(str(tmp_path),)}
    assert set(opens) == {"day0.nc"}


def test_a_file_that_is_replaced_under_its_old_size_and_time_has_its_own_dates(tmp_path):
    for day in (0, 1, 40):
        write(tmp_path, day, value=1)
        os.utime(tmp_path / f"day{day}.nc", (1e9, 1e9))
    (tmp_path / "day40.nc").rename(tmp_path / "next")
    assert total(tmp_path) == [[2, 2]]
    (tmp_path / "day1.nc").write_bytes((tmp_path / "next").read_bytes())
    os.utime(tmp_path / "day1.nc", (1e9, 1e9))
    assert total(tmp_path) == [[1, 1], [1, 1]]


def test_every_variable_of_a_file_opens_it_once(tmp_path, opens):
    names = [f"v{number}" for number in range(20)]
    dataset = xr.Dataset({name: ("x", np.full(4, n)) for n, name in enumerate(names)}, {"x": np.arange(4)})
    dataset.to_netcdf(tmp_path / "wide.nc", encoding={name: {"zlib": True} for name in names})
    outcome = direct.run({"source": {"uri": "wide.nc", "variables": "*"}, "op": "sum"}, tmp_path)
    assert [outcome[name] for name in names] == [4 * n for n in range(20)]
    assert opens == ["wide.nc"]


def test_other_processes_share_the_work(tmp_path, monkeypatch):
    def after_the_child(*arguments):
        eventually(lambda: progress.done)
        return own(*arguments)

    for day in range(6):
        write(tmp_path, day, format="NETCDF3_64BIT" if day == 3 else "NETCDF4")
    own, progress = surveyors.take_survey, OpeningProgress()
    for name, value in {"FILES_FOR_A_PROCESS": 1, "_BATCH": 2, "_cores": lambda: 2}.items():
        monkeypatch.setattr(surveyors, name, value)
    monkeypatch.setattr(surveyors, "take_survey", after_the_child)
    with reporting_to(progress):
        assert values_of(tmp_path, "day*.nc", variable="w")[:, 0].tolist() == [0, -1, -2, -3, -4, -5]
    assert (progress.done, progress.total) == (5, 5)


def test_a_file_at_fault_is_named_every_time(tmp_path):
    for day in range(4):
        write(tmp_path, day, x=(10, 30) if day == 3 else (10, 20))
    for _ in range(2):
        with refused("invalid_request", "'x' in", "day3.nc has other values"):
            opened(tmp_path, "day*.nc", variable="v")
    os.truncate(tmp_path / "day2.nc", 500)
    with refused("unreadable_source", "day2.nc is truncated"):
        opened(tmp_path, "day*.nc", variable="v")


def test_what_is_remembered_stays_behind_the_roots(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    write(inner, 0)
    write(tmp_path, 1)
    (inner / "day1.nc").symlink_to(tmp_path / "day1.nc")
    assert values_of(tmp_path, "inner/day*.nc", variable="v").shape == (2, 2)
    with refused("forbidden", "day1.nc"):
        opened(inner, "day*.nc", variable="v")
