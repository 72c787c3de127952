"""The manual's tables of CDO's operators, against CDO."""

import re
import shlex
import shutil
import subprocess
from glob import glob

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import climate
from tests.support.docs import examples
from tests.support.paths import REPOSITORY

ROWS = re.findall(r"(?m)^\| `(.+?)` \| `(.+?)` \|", (REPOSITORY / "docs/cdo.md").read_text("utf-8"))


@pytest.fixture
def files(folder, monkeypatch):
    place = folder / "cdo"
    if not place.exists():
        place.mkdir()
        dataset = climate().rename(t2m="tas")
        dataset.lon.attrs["units"] = "degrees_east"
        dataset.time.encoding["dtype"] = "float64"
        dataset.to_netcdf(place / "in.nc")
        for number, (year, part) in enumerate(dataset[["tas"]].groupby("time.year")):
            part.to_netcdf(place / f"tas_{year}.nc")
            first_days = part.isel(time=slice(20)).assign_coords(time=dataset.time[:20])
            first_days.to_netcdf(place / f"run_{number}.nc")
    return place


def treefold(run, files, words):
    """The service's paths start at its root."""
    words = [str(files / word) if word.endswith(".nc") else word for word in words]
    outcome = run(*words)
    assert outcome.status == 0, outcome.err
    return data_of(files / "out.nc")


def data_of(path):
    dataset = xr.load_dataset(path, decode_coords="all", decode_times=False)
    return {name: np.sort(each.values[each.notnull()], axis=None) for name, each in sorted(dataset.items())}


@pytest.mark.skipif(not shutil.which("cdo"), reason="CDO is not installed")
@pytest.mark.parametrize(("theirs", "ours"), ROWS, ids=[row[0] for row in ROWS])
def test_a_row_gives_cdo_s_values(run, files, theirs, ours):
    if not theirs.startswith("cdo "):
        theirs, ours = f"cdo {theirs} in.nc out.nc", f"treefold reduce in.nc -o out.nc {ours}"
    cdo, *words = shlex.split(theirs)
    words = [name for word in words for name in sorted(glob(word, root_dir=files)) or [word]]
    subprocess.run([cdo, "-s", "-O", *words], cwd=files, check=True)
    wanted = data_of(files / "out.nc")
    got = treefold(run, files, shlex.split(ours)[1:])
    if " -k " in ours:
        assert list(got) == list(wanted)
    tolerance = 2e-2 if "coslat" in ours else 0.1 if "cell_area" in ours else 1e-9
    for mine, reference in zip(got.values(), wanted.values(), strict=True):
        np.testing.assert_allclose(mine, reference, rtol=tolerance, atol=1e-10)


def test_the_first_example(run, files):
    ((_, *words),) = examples("docs/cdo.md", "sh")[0].commands()
    assert list(treefold(run, files, words)) == ["pr", "tas"]


def test_several_ops_follow_the_kept_name(run, files):
    words = "reduce in.nc -k -v tas --op min,max --axis time -o out.nc"
    assert list(treefold(run, files, words.split())) == ["tas_max", "tas_min"]


@pytest.mark.parametrize("flags", ["--of t2m*2 --op mean", "-v t2m,pr --op corr"])
def test_what_has_no_name_to_keep_is_refused(run, flags):
    outcome = run("reduce", "climate.nc", "--keep-names", *flags.split())
    assert outcome.status == 1 and "--keep-names is for stored variables" in outcome.err
