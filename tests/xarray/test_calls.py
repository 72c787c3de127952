"""xarray's calls, one by one: each gives xarray's answer, and those that can are one job."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.support.against_xarray import IS_WIDE, assert_alike, outline

pytestmark = pytest.mark.filterwarnings("ignore")


def listed(section):
    text = Path(__file__).with_name("calls.txt").read_text().partition(f"[{section}]\n")[2]
    return text.partition("\n\n")[0].splitlines()


def assigned(array, key, value):
    array = array.copy()
    array[key] = value
    return array


def run(code, ds, real):
    with xr.set_options(use_bottleneck=any(word in code for word in ("fill(", "max_gap", "rank("))):
        return eval(code, {"np": np, "xr": xr, "ds": ds, "real": real, "assigned": assigned})


@pytest.mark.parametrize(("number", "code"), list(enumerate(listed("lazy"))))
def test_a_call_is_one_job(number, code, ds, real, jobs):
    lazy, expected = run(code, ds, real), run(code, real, real)
    assert not jobs
    assert outline(lazy) == outline(expected)
    if IS_WIDE or number % 2 == 0:
        assert_alike(lazy.compute(), expected, 2e-5 if "pr" in code or "polyfit" in code else None)
        assert len(jobs) == 1


@pytest.mark.parametrize("code", listed("fallback"))
def test_a_call_falls_back(code, ds, real):
    if "rolling_exp" in code and not IS_WIDE:
        pytest.skip("numbagg compiles for seconds.")
    assert_alike(run(code, ds, real).compute(), run(code, real, real), 2e-5 if "pr" in code else None)
