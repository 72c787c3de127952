"""The command line, on a real service."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support.climate import climate
from treefold.cli import _spelling as spelling

DS = climate()
T2M = ("reduce", "climate.nc", "--variable", "t2m")

FLAGS = {
    "--op var --ddof 1 --dim time,lon": lambda: DS.t2m.var(["time", "lon"], ddof=1),
    "--op max --axis -1 --keepdims --no-skipna": lambda: DS.t2m.max("lon", skipna=False, keepdims=True),
    "--op mean --axis time --sel time=2001 --sel lat=-45:15": lambda: DS.t2m.loc["2001", -45:15].mean("time"),
    "--op min --axis lon --isel time=10:0:-3,lat=-1": lambda: DS.t2m[10:0:-3, -1].min("lon"),
    "--op mean --rolling time=4 --center --min-count 4": lambda: DS.t2m.rolling(time=4, center=True).mean(),
    "--op max --rolling 3 --axis time": lambda: DS.t2m.rolling(time=3).max(),
    "--op max --rolling time=3 --min-count 0": lambda: DS.t2m.rolling(time=3, min_periods=1).max(),
    "--op mean --coarsen lat=2,lon=3": lambda: DS.t2m.coarsen(lat=2, lon=3, boundary="trim").mean(),
    "--op mean --freq QS": lambda: DS.t2m.resample(time="QS").mean(),
    "--op mean --groupby lat --bins -90,0,inf": lambda: DS.t2m.groupby_bins("lat", [-90, 0, np.inf]).mean(),
    "--op mean --axis time --weights pr": lambda: DS.t2m.weighted(DS.pr).mean("time"),
    "--op count --where regions.nc": lambda: DS.t2m.where((DS.lat > 0) | (DS.lon >= 180)).count(),
    "--op quantile --q 0.1,0.5 --axis time": lambda: DS.t2m.quantile([0.1, 0.5], "time"),
    "--op cov --operand climate.nc:pr --axis time": lambda: xr.cov(DS.t2m, DS.pr, "time"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("flags", FLAGS)
def test_flags_agree_with_xarray(run, tmp_path, flags):
    outcome = run(*T2M, *flags.split(), "-o", tmp_path / "out.npy")
    assert (outcome.status, outcome.err) == (0, "")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), FLAGS[flags](), rtol=1e-9, strict=True)


def test_a_parameter_goes_to_the_ops_that_take_it(run):
    flags = "--op mean,std,max,quantile --ddof 1 --q 0.5 --dtype float32 --json"
    outputs = json.loads(run(*T2M, *flags.split()).out)["outputs"]
    assert [output["dtype"] for output in outputs.values()] == ["float32", "float32", "float64", "float32"]
    assert outputs["std"]["values"] == np.float32(DS.t2m.std(ddof=1))


def test_files_are_joined_and_a_series_is_printed_with_its_labels(run):
    files = sorted(Path("years").glob("*.nc"))
    flags = "-v pr --concat time --op count --freq YS --axis time,lat,lon"
    printed = run("reduce", *files, *flags.split()).out
    assert printed == "time        count\n2000-01-01  17568\n2001-01-01  17520\n2002-01-01  17520\n"


def test_every_format(run, tmp_path):
    for suffix in ("nc", "zarr", "csv", "json", "png", "npy"):
        outcome = run(*T2M, "--op", "min,max", "--axis", "lat,lon", "-o", tmp_path / f"out.{suffix}")
        assert (outcome.status, outcome.err) == (0, "")
    expected = DS.t2m.max(["lat", "lon"])
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "out.nc")["max"], expected)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "out.zarr")["max"], expected)
    table = pd.read_csv(tmp_path / "out.csv", converters={"max": float})
    as_json = json.loads((tmp_path / "out.json").read_text())
    for values in (table["max"], as_json["max"]["values"], np.load(tmp_path / "out.max.npy")):
        np.testing.assert_array_equal(values, expected)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.iterdir())) == 7


def test_a_store_is_replaced_only_on_request_and_a_folder_never(run, tmp_path):
    def write(op, name, *more):
        return run(*T2M, "--op", op, "-o", tmp_path / name, *more)

    assert write("min", "out.zarr").status == 0
    assert "conflict" in write("max", "out.zarr").err
    assert write("max", "out.zarr", "--overwrite").status == 0
    assert list(xr.open_zarr(tmp_path / "out.zarr")) == ["max"]
    (tmp_path / "notes.zarr").mkdir()
    (tmp_path / "notes.zarr/paper.tex").touch()
    assert "never overwritten" in write("max", "notes.zarr", "--overwrite").err


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("reduce climate.nc --op mean", "invalid_request", "t2m"),
        ("reduce climate.nc -v t2m --op maen", "invalid_request", "mean"),
        ("reduce climate.nc -v t2m --op mean --axis depth", "invalid_request", "lat"),
        ("reduce climate.nc -v t2m --op mean --ddof 1", "invalid_request", "ddof"),
        ("reduce climate.nc -v t2m --op mean --rolling time", "invalid_request", "time=5"),
        ("reduce climate.nc -v t2m --op mean --isel time=a", "invalid_request", "whole number"),
        ("reduce climate.nc -v t2m --op mean -o out.xlsx", "invalid_request", ".csv"),
        ("reduce climate.nc -v t2m --op mean -o nowhere/out.nc", "invalid_request", "no folder"),
        ("reduce ../climate.nc --op mean", "forbidden", "root"),
        ("jobs --token wrong", "unauthorized", "token"),
        ("cancel nothing", "not_found", "nothing"),
        ("submit absent.json", "invalid_request", "absent.json"),
        ("serve --max-qeue 3", "invalid_request", "max_queue"),
        ("kernel --op sum --target wasm", "invalid_request", "ptx"),
    ],
)
def test_an_error_is_one_line_with_its_code(run, command, code, said):
    outcome = run(*command.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert outcome.err.startswith(f"error ({code}): ")
    assert said in outcome.err


JOB = '{\n"source": {"data": [1, NaN, 2]},\n"op": {"name": "sum", "as": "Σé"}, "skipna": true\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_job_files_as_people_save_them(run, tmp_path, encoding):
    (tmp_path / "job.json").write_text(JOB, encoding, newline="\r\n")
    assert run("submit", tmp_path / "job.json").out.split() == ["Σé", "3.0"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'{"op": "sum",\n "source": "a",}', "line 2"),
        (b'{"op": "sum", "op": "max"}', "'op' appears twice"),
        (b'{\n"source": "caf\xe9"}', "line 2, is not UTF-8"),
        (b"[]", "one JSON object"),
        (b'{"op": "sum"}', "'source' is required"),
        (b"[" * 100_000, "nested"),
    ],
    ids=range(6),
)
def test_a_bad_job_file_names_its_fault(run, tmp_path, content, said):
    (tmp_path / "job.json").write_bytes(content)
    assert said in run("submit", tmp_path / "job.json").err


def test_submit_list_fetch_and_cancel(run, tmp_path):
    (tmp_path / "job.json").write_text(JOB, "utf-8")
    id = run("submit", tmp_path / "job.json", "--no-wait").out.strip()
    assert run("fetch", id).out.split() == ["Σé", "3.0"]
    assert run("jobs").out.splitlines()[1].split()[:2] == [id, "succeeded"]
    assert run("cancel", id).out.split() == [id, "succeeded"]


def test_info_is_the_same_with_and_without_a_service(run, monkeypatch):
    served = run("info", "climate.nc").out
    monkeypatch.delenv("TREEFOLD_URL")
    assert run("info", "climate.nc").out == served
    assert "(time: 1096, lat: 6, lon: 8)" in served


def test_names_cannot_steer_the_terminal(run):
    xr.Dataset({"v": ("x", [1.0], {"units": "\x1b[2J"})}).to_netcdf("escape.nc", engine="h5netcdf")
    assert r"\x1b[2J" in run("info", "escape.nc").out


@pytest.mark.parametrize(("target", "mark"), [("llvm", "define "), ("ptx", ".entry")])
def test_kernel(run, target, mark):
    assert mark in run("kernel", "--op", "sum", "--dtype", "float32", "--target", target).out


def test_certs(run, tmp_path):
    assert run("certs", tmp_path / "tls").status == 0
    assert any(b"BEGIN CERTIFICATE" in path.read_bytes() for path in (tmp_path / "tls").iterdir())


def test_health(run, service):
    assert run("health", service.url).out == "ok\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2000", "2000"),
        (":2000-06", slice(None, "2000-06")),
        ("2000-01-01T06:30:2000-01-02T12:00:00:2", slice("2000-01-01T06:30", "2000-01-02T12:00:00", 2)),
        ("2000-01-01T06:2001", slice("2000-01-01T06", "2001")),
    ],
)
def test_a_time_of_day_does_not_end_a_range(text, expected):
    variables = {"time": {"dtype": "int64", "attrs": {"units": "days since 2000-01-01"}}}
    assert spelling.labels([f"time={text}"], variables) == {"time": expected}


@pytest.mark.parametrize("axis", ["time", "time --isel lat=0", "time --isel lat=0,lon=0"])
def test_a_missing_whole_number_is_printed_as_nan(run, axis):
    outcome = run("reduce", "climate.nc", "--of", "t2m > 300", "--op", "sum", "--axis", *axis.split())
    assert "nan" in outcome.out and "-9223" not in outcome.out


def test_a_rolling_histogram_must_allow_partial_windows(run, tmp_path):
    flags = *T2M, "--op", "histogram", "--bins", "0,400", "--rolling", "time=3", "-o", tmp_path / "out.npy"
    assert "--min-count 0" in run(*flags).err
    assert run(*flags, "--min-count", "0").status == 0
    counts = DS.t2m.notnull().rolling(time=3, min_periods=1).sum()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy")[..., 0], counts)
