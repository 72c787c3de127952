"""Every example in the pages on the SDK, the command line, labels and results, and in the README."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import xarray as xr

from tests.support.docs import examples
from tests.support.paths import REPOSITORY


def test_the_command_line_page(run):
    for example in examples("docs/command-line.md"):
        if example.language == "json":
            Path("job.json").write_text(example.code)
            continue
        for _, *arguments in example.commands():
            outcome = run(*arguments)
            assert (outcome.status, outcome.err) == (0, ""), arguments
            assert outcome.out
    wet = (xr.load_dataset("climate.nc").pr > 1).groupby("time.year").sum()
    np.testing.assert_array_equal(xr.load_dataset("wet-days.nc").wet_days, wet)


def test_the_tutorial(run, client, monkeypatch):
    monkeypatch.setattr("treefold.local", lambda: client)
    monkeypatch.setattr(client, "close", lambda: None)
    _, shell = examples("docs/tutorial.md", "sh")
    assert [run(*words).status for _, *words in shell.commands()] == [0, 0]
    namespace = {}
    for example in examples("docs/tutorial.md", "python"):
        example.run(namespace)
    (line,) = namespace["plt"].gca().lines
    namespace["plt"].close()
    months = xr.load_dataset("climate.nc").t2m.groupby("time.month")
    anomaly = months - months.mean()
    series = anomaly.weighted(np.cos(np.deg2rad(anomaly.lat))).mean(["lat", "lon"])
    np.testing.assert_allclose(line.get_ydata(), series.rolling(time=31, center=True).mean(), atol=1e-12)
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in ("mean.png", "anomaly.png"))


def test_the_sdk_page(tmp_path, monkeypatch):
    subprocess.run([sys.executable, REPOSITORY / "tests/support/climate.py", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples("docs/sdk.md", "python"):
        example.run(namespace)
    assert namespace["stats"].to_xarray()["std"].attrs["units"] == "K"


def test_the_lazy_page(client, folder, monkeypatch):
    monkeypatch.setattr("treefold.local", lambda: client)
    namespace = {}
    for example in examples("docs/lazy.md", "python"):
        example.run(namespace)
    (printed,) = examples("docs/lazy.md", "text")
    ours, shown = (
        re.sub(r"[\d.]+ \w*B|\d|\s|(?<=task|read)s", "", text)
        for text in (repr(namespace["series"].treefold.plan()), printed.code)
    )
    assert ours == shown


def test_the_readme(run, service, folder):
    python, _, shell = examples("README.md")
    names = {}
    python.run(names)
    t2m = xr.load_dataset("climate.nc").t2m
    anomaly = t2m.groupby("time.month") - t2m.groupby("time.month").mean()
    xr.testing.assert_allclose(
        names["series"], anomaly.weighted(np.cos(np.deg2rad(t2m.lat))).mean(["lat", "lon"])
    )
    reduce, _, curl = shell.commands()
    assert run(*reduce[1:]).status == 0
    job = service.submit(wait=60, **json.loads(curl[-1]))
    stored = xr.load_dataset("hot-days.nc", mask_and_scale=False)["sum"]
    assert job["outputs"]["sum"]["values"] == stored.values.tolist()
    hot_days = (t2m > 300).where(t2m.notnull()).groupby("time.year").sum(min_count=1)
    np.testing.assert_array_equal(xr.load_dataset("hot-days.nc")["sum"], hot_days)
    assert hot_days.sum() > 0


def test_the_labels_page(client, folder):
    (example,) = examples("docs/labels.md", "json")
    t2m = xr.load_dataset("climate.nc").t2m.sel(time=slice("2001", "2002"))
    weights = np.cos(np.radians(t2m.lat))
    expected = [month.weighted(weights).mean().item() for _, month in t2m.groupby("time.month")]
    np.testing.assert_allclose(client.reduce(**json.loads(example.code))["mean"], expected, rtol=1e-12)


def test_the_results_page(run):
    shell, python = examples("docs/results.md")
    ((_, *arguments),) = shell.commands()
    assert run(*arguments).status == 0
    assert python.run({}) == "K^2"
