"""Random chains of calls give the same on lazy arrays as on xarray's own."""

import functools
import os
import subprocess
import sys

import pytest
import xarray as xr

from tests.support.against_xarray import IS_WIDE, assert_alike, outline
from tests.support.chains import chain, run, weather
from tests.support.paths import REPOSITORY

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = [("standard", True), ("noleap", True), ("standard", False), ("360_day", False)]
FIRST = int(os.environ.get("TREEFOLD_FIRST_SEED", 0))
SEEDS = range(FIRST, FIRST + (300 if IS_WIDE else 40))


@pytest.fixture(scope="module")
def datasets(client, root):
    @functools.cache
    def both(calendar, is_sorted):
        real, path = weather(calendar, is_sorted), root / f"weather-{calendar}-{is_sorted}.zarr"
        real.to_zarr(
            path, consolidated=False, encoding={"tas": {"chunks": (20, 3, 4)}, "k": {"chunks": (7, 4, 6)}}
        )
        return real, client.open(path)

    return both


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_agrees_with_xarray(datasets, jobs, seed):
    real, ds = datasets(*KINDS[seed % len(KINDS)])
    lines, expected = chain(seed, real)
    print(*lines, sep="\n")
    # xarray's answer comes from NumPy, since these round in their own ways. Ours must not depend on them.
    is_accelerated = seed % 3 == 0
    with xr.set_options(use_flox=is_accelerated, use_numbagg=is_accelerated, use_bottleneck=is_accelerated):
        lazy = run(lines, ds)
    if is_accelerated and any("groupby([" in line for line in lines):
        lazy = lazy.transpose(*expected.dims) if isinstance(lazy, xr.DataArray) else run(lines, ds)
    assert outline(lazy) == outline(expected)
    text = "".join(lines)
    assert_alike(lazy.compute(), expected, 5e-5 if "pr" in text or "32" in text else 1e-7)
    assert len(jobs) == 1 or any(word in text for word in ("ds.region", "(ds.land, [", "idxmax", "variable"))


def test_chains_agree_where_no_accelerator_is_installed(service, weather_store):
    code = f"""
import sys, warnings
sys.modules.update(dict.fromkeys(["flox", "numbagg", "bottleneck", "opt_einsum", "scipy", "numba"]))
warnings.simplefilter("ignore")
import treefold
from tests.support.against_xarray import assert_alike
from tests.support.chains import chain, run, weather
ds = treefold.Client({service.url!r}, token={service.token!r}).open({weather_store!r})
for seed in {SEEDS[::4]}:
    lines, expected = chain(seed, weather())
    assert_alike(run(lines, ds).compute(), expected, 5e-5)
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
