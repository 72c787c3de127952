"""Every example in the SDK's, the command line's and the cookbook's pages."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import write_climate
from tests.support.docs import examples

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
    write_climate(tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples("docs/sdk.md", "python"):
        example.run(namespace)
    assert namespace["stats"].to_xarray()["std"].attrs["units"] == "K"
