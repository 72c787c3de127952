"""Leaves that are read natively give the same bits, errors and records as those that are read in Python."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, GzipCodec, TransposeCodec, ZstdCodec

from tests.support import direct
from treefold_engine.errors import TreefoldError
from treefold_engine.job import parse_job
from treefold_engine.settings import PlanSettings
from treefold_workers.compute.compiler.routine import Routine
from treefold_workers.compute.compiler.targets import KERNEL, linked
from treefold_workers.compute.devices.tape import Tape
from treefold_workers.formats.layouts import chunked
from treefold_workers.formats.native.reading import is_available
from treefold_workers.storage import Access
from treefold_workers.storage.file_log import logging_files
from treefold_workers.tasks import dispatch, prepare, streaming

pytestmark = pytest.mark.skipif(not is_available(), reason="Leaves are only read natively on Linux.")

DIMS, SHAPE = ("time", "lat", "lon"), (70, 12, 40)
VALUES = (280 + 10 * np.random.default_rng(0).standard_normal(SHAPE)).round(1).astype("float32")
VALUES[np.random.default_rng(1).random(SHAPE) < 0.05] = np.nan
CUBE = xr.Dataset(
    {"t": (DIMS, VALUES)},
    {
        "time": pd.date_range("2001-01-01", periods=70),
        "lat": np.linspace(-60, 60, 12),
        "lon": np.arange(40.0),
    },
)
TIME_MEAN = {"op": "mean", "axis": "time"}
# The last bits of a product follow the order in which its factors are taken.
PRODUCT = {"of": "t / 280", "op": "prod", "axis": ["time", "lon"]}


def in_zarr(chunks=(8, 12, 40), version=3, **encoding):
    def write(path):
        options = {"encoding": {"t": {"chunks": chunks, **encoding}}, "consolidated": False}
        CUBE.to_zarr(path, zarr_format=version, **options)

    return write


def in_netcdf(format="NETCDF4", **encoding):
    return lambda path: CUBE.to_netcdf(path, format=format, engine="netcdf4", encoding={"t": encoding})


def in_daily_files(path):
    path.mkdir()
    for day in range(SHAPE[0]):
        with h5py.File(path / f"{day:02}.h5", "w") as file:
            values = file.create_dataset("t", data=VALUES[day : day + 1], compression="gzip", shuffle=True)
            for axis, name in enumerate(DIMS):
                values.dims[axis].label = name


LZ4 = BloscCodec(cname="lz4", shuffle="shuffle")
WRITERS = {
    "blosc": in_zarr(compressors=[LZ4]),
    "raw tiles": in_zarr((16, 6, 20), compressors=None),
    "zstd maps": in_zarr((1, 12, 40), compressors=[ZstdCodec()]),
    "gzip shards": in_zarr(shards=(24, 12, 40), compressors=[GzipCodec()]),
    "transposed": in_zarr((35, 12, 40), filters=[TransposeCodec(order=(2, 0, 1))]),
    "zarr 2": in_zarr(version=2, compressors=numcodecs.LZ4(), filters=[numcodecs.Shuffle(4)]),
    "deflate": in_netcdf(zlib=True, shuffle=True, chunksizes=(3, 12, 40)),
    "packed": in_netcdf(dtype="int16", scale_factor=0.1, add_offset=280.0, _FillValue=-32767),
    "netcdf 3": in_netcdf("NETCDF3_64BIT"),
    "daily": in_daily_files,
}


@pytest.fixture
def played(monkeypatch):
    """How many turns each native call has made, now that the least input is read natively."""
    turns, play = [], Tape.play

    def counting(tape, wanted):
        stop = play(tape, wanted)
        turns.append(stop - wanted.start)
        return stop

    monkeypatch.setattr(Tape, "play", counting)
    monkeypatch.setattr(streaming, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(chunked, "LEAST_NATIVE_BYTES", 0)
    return turns


def run(root, job, source="f"):
    return direct.run({"source": source, **job}, root, leaf_bytes=2**16)


def in_python(action):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "LEAST_ELEMENTS", np.inf)
        patch.setattr(chunked, "LEAST_NATIVE_BYTES", np.inf)
        return action()


def same_both_ways(root, job, source="f"):
    ours, theirs = run(root, job, source), in_python(lambda: run(root, job, source))
    assert {name: each.tobytes() for name, each in ours.values.items()} == {
        name: each.tobytes() for name, each in theirs.values.items()
    }
    assert ours.warnings == theirs.warnings
    return ours


@pytest.mark.parametrize("name", WRITERS)
def test_every_layout_gives_the_same_bits(tmp_path, played, name):
    WRITERS[name](tmp_path / "f")
    source = "f/*.h5" if name == "daily" else "f"
    means = same_both_ways(tmp_path, TIME_MEAN, source).only
    np.testing.assert_allclose(means, np.nanmean(VALUES.astype("float64"), 0), rtol=2e-7)
    assert sum(played)
    same_both_ways(tmp_path, PRODUCT, source)


@pytest.mark.parametrize(
    "job",
    [
        {"op": "mean", "groupby": "time.month"},
        {"of": "t", "op": "mean", "axis": ["lat", "lon"], "weights": "cos(radians(lat))"},
        {"op": "argmax", "axis": "time"},
        {"of": "t > 280", "op": "longest_run", "axis": "time"},
        {**TIME_MEAN, "isel": {"time": {"start": 5, "stop": 61}}},
        {**TIME_MEAN, "isel": {"time": {"start": 5}, "lon": {"start": 2, "stop": 37}}},
    ],
    ids=str,
)
def test_every_kind_of_fold_gives_the_same_bits(tmp_path, played, job):
    WRITERS["blosc"](tmp_path / "f")
    same_both_ways(tmp_path, job)
    assert sum(played)


@pytest.mark.parametrize(
    "steps", [{"lat": 3}, {"lat": {"step": -1}}, {"time": {"step": 2}}, {"lon": [1, 2, 7]}], ids=str
)
def test_other_selections_give_the_same_bits(tmp_path, played, steps):
    WRITERS["blosc"](tmp_path / "f")
    same_both_ways(tmp_path, {**TIME_MEAN, "isel": steps})


def test_two_files_are_read_together(tmp_path, played):
    WRITERS["blosc"](tmp_path / "f")
    in_netcdf(zlib=True, chunksizes=(8, 12, 40))(tmp_path / "g")
    job = {"inputs": {"g": "g"}, "of": "t + g.t", "op": "max", "axis": "time"}
    np.testing.assert_array_equal(same_both_ways(tmp_path, job).only, 2 * np.nanmax(VALUES, 0))
    assert sum(played)


def test_an_ordered_fold_over_several_axes_is_not_recorded(tmp_path, played):
    WRITERS["transposed"](tmp_path / "f")
    latest = {"name": "latest", "init": "s = 0", "merge": "s = where(b.s != 0, b.s, a.s)", "ordered": True}
    assert run(tmp_path, {"op": latest, "skipna": True}).only == VALUES[~np.isnan(VALUES)][-1]
    assert not played


def test_a_level_is_selected(tmp_path, played):
    in_zarr((8, 1, 40), compressors=[LZ4])(tmp_path / "f")
    outcome = same_both_ways(tmp_path, {"op": "max", "axis": "time", "isel": {"lat": 3}})
    np.testing.assert_array_equal(outcome.only, np.nanmax(VALUES[:, 3], 0))
    assert sum(played)


def test_a_sparse_reduction_keeps_its_pairs(tmp_path, played):
    WRITERS["blosc"](tmp_path / "f")
    same_both_ways(tmp_path, {"steps": {"coarse": "t.regrid(t.isel(lon=slice(0, 40, 4)), method='nearest')"}})


def test_maps_are_stacked(tmp_path, played):
    for day in range(16):
        np.save(tmp_path / f"{day:02}.npy", VALUES[day])
    outcome = same_both_ways(tmp_path, {"op": "max", "axis": "day"}, {"uri": "*.npy", "concat": "day"})
    np.testing.assert_array_equal(outcome.only, np.nanmax(VALUES[:16], 0))
    assert sum(played)


def test_python_goes_on_where_a_chunk_is_absent(tmp_path, played):
    in_zarr((1, 12, 40), compressors=[LZ4])(tmp_path / "f")
    (tmp_path / "f/t/c/69/0/0").unlink()
    outcome = same_both_ways(tmp_path, TIME_MEAN)
    np.testing.assert_allclose(outcome.only, np.nanmean(VALUES[:69].astype("float64"), 0), rtol=2e-7)
    assert sum(played)
    assert 0 in played


def test_files_that_are_packed_differently_keep_their_own_scales(tmp_path, played):
    for day in range(8):
        with netCDF4.Dataset(tmp_path / f"{day}.nc", "w") as file:
            file.createDimension("time", 1)
            file.createDimension("x", 100)
            values = file.createVariable("t", "i2", ("time", "x"))
            values.scale_factor = 2.0**-day
            values[:] = 3
    assert (same_both_ways(tmp_path, TIME_MEAN, "*.nc").only == 3).all()


@pytest.mark.parametrize("name", ["blosc", "zstd maps", "zarr 2", "raw tiles"])
def test_a_damaged_chunk_is_the_same_error(tmp_path, played, name):
    WRITERS[name](tmp_path / "f")
    chunk = tmp_path / "f/t" / ("2.0.0" if name == "zarr 2" else "c/2/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-9])
    with pytest.raises(TreefoldError, match="truncated or corrupt") as ours:
        run(tmp_path, TIME_MEAN)
    with pytest.raises(TreefoldError) as theirs:
        in_python(lambda: run(tmp_path, TIME_MEAN))
    assert str(ours.value) == str(theirs.value)


def planned(root, source="f"):
    return prepare(parse_job({"source": source, **TIME_MEAN}), Access((str(root),)), PlanSettings())


@pytest.mark.parametrize("moved", ["c/2/0/0", "c/2", "c"])
def test_no_link_leads_outside_the_roots(tmp_path, played, moved):
    (root := tmp_path / "root").mkdir()
    WRITERS["blosc"](root / "f")
    prepared = planned(root)
    (root / "f/t" / moved).rename(tmp_path / "outside")
    (root / "f/t" / moved).symlink_to(tmp_path / "outside")
    with pytest.raises(TreefoldError, match="outside the roots"):
        direct.execute(prepared, str(tmp_path / "result"))


@pytest.mark.parametrize(("name", "file"), [("blosc", "f/t/zarr.json"), ("deflate", "f"), ("netcdf 3", "f")])
def test_a_source_that_changed_after_planning_is_refused(tmp_path, played, name, file):
    WRITERS[name](tmp_path / "f")
    prepared = planned(tmp_path)
    os.utime(tmp_path / file, (1, 1))
    with pytest.raises(TreefoldError, match="changed"):
        direct.execute(prepared, str(tmp_path / "result"))


@pytest.mark.parametrize("name", ["blosc", "gzip shards"])
def test_what_was_read_is_recorded_alike(tmp_path, played, name):
    WRITERS[name](tmp_path / "f")
    prepared = planned(tmp_path)

    def records(result):
        with logging_files() as log:
            ((report,),) = direct.execute(prepared, str(tmp_path / result))
        return dict(log.seen), report.bytes_read

    ours = records("ours")
    assert ours == in_python(lambda: records("theirs"))
    assert sum(played)
    assert any(ours[0].values())


def test_a_leaf_can_be_cancelled_between_native_calls(tmp_path, played, monkeypatch):
    zarr.create_array(tmp_path / "f", data=np.ones((4, 2**20), "float32"), chunks=(1, 2**20))
    monkeypatch.setattr(streaming, "_BYTES_BETWEEN_CHECKS", 1)
    prepared = prepare(parse_job({"source": "f", "op": "sum"}), Access((str(tmp_path),)), PlanSettings())
    (task,) = prepared.plan.outline.first_stage.tasks

    def check_cancelled():
        if len(played) == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        dispatch.run(prepared, task, str(tmp_path / "result"), [], check_cancelled)
    assert played == [1, 1]


def test_threads_that_first_need_a_routine_together_share_its_code():
    @linked
    def successor():
        time.sleep(0.05)
        routine = Routine(KERNEL, 1)
        routine.give(routine.arguments[0] + 1)
        return routine

    with ThreadPoolExecutor(4) as threads:
        kernels = set(threads.map(lambda _: successor(), range(4)))
    assert kernels == {successor()}
    assert successor().call(41) == 42
