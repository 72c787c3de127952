"""Every example in the pages on the SDK, the command line, labels and results, and in the cookbook."""

import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.support.docs import examples
from tests.support.paths import REPOSITORY

SET_UP, *STEPS = examples("docs/cookbook.md")
RECIPES = {heading: list(pair) for heading, pair in groupby(STEPS, lambda example: example.heading)}


def test_the_cookbook_has_its_five_recipes():
    assert len(RECIPES) == 5


@pytest.mark.parametrize("heading", RECIPES)
def test_a_recipe_agrees_with_xarray(heading, run):
    shell, python = RECIPES[heading]
    for program, *arguments in shell.commands():
        outcome = run(*arguments)
        assert (program, outcome.status, outcome.err) == ("treefold", 0, "")
    namespace = {}
    SET_UP.run(namespace)
    expected = python.run(namespace)
    (ours,) = xr.load_dataset(arguments[-1]).data_vars.values()
    assert ours.dims == expected.dims
    np.testing.assert_allclose(ours, expected, rtol=1e-11)
    for dim in expected.dims:
        np.testing.assert_array_equal(ours[dim], expected[dim])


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


def test_the_sdk_page(tmp_path, monkeypatch):
    subprocess.run([sys.executable, REPOSITORY / "tests/support/climate.py", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples("docs/sdk.md", "python"):
        example.run(namespace)
    assert namespace["stats"].to_xarray()["std"].attrs["units"] == "K"


def test_the_readme(run, service, folder):
    _, python, shell = examples("README.md")
    python.run({})
    reduce, _, curl = shell.commands()
    assert run(*reduce[1:]).status == 0
    job = service.submit(wait=60, **json.loads(curl[-1]))
    over_rest = np.array(job["outputs"]["std"]["values"], "float64")
    np.testing.assert_array_equal(over_rest, xr.load_dataset("climatology.nc")["std"])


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
