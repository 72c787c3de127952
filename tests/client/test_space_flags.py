"""`--regrid`, `--shapes` and `--points`."""

import json

import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import direct
from tests.support.climate import write_others
from tests.support.docs import examples
from tests.support.grids import globe, write
from tests.support.places import AT_SITES, BY_SHAPES, SITES, write_places

DATA = globe(30, days=40, gaps=0.1, dtype="f4")


@pytest.fixture(scope="module")
def maps(root):
    (maps := root / "flags").mkdir()
    write_places(maps)
    write(maps, "one.nc", DATA)
    write(maps, "two.nc", xr.Dataset({"v": DATA, "land": DATA[0, :, :].drop_vars("time") > 275}))
    write(maps, "coarse.nc", globe(60))
    return maps


@pytest.mark.parametrize(
    ("flags", "job"),
    [
        ("one.nc --regrid 60", {"of": "v.regrid(60)"}),
        (
            "two.nc -v v --where land --regrid coarse.nc --min-coverage 0.6 --op max --axis time",
            {"of": "where(land, v, nan).regrid(like, min_coverage=0.6)", "op": "max", "axis": "time"},
        ),
        (
            "one.nc --points sites.csv:name --op mean --groupby time.month",
            {"of": AT_SITES, "op": "mean", "groupby": "time.month"},
        ),
        (
            "one.nc --shapes lands.geojson:NAME --op mean --freq MS",
            {"of": "v", "op": "mean", "groupby": [{"by": "time", "freq": "MS"}, BY_SHAPES]},
        ),
    ],
)
def test_flags_spell_a_job(run, maps, tmp_path, flags, job):
    words = [
        f"{maps}/{word}" if word.partition(":")[0].endswith(("nc", "csv", "json")) else word
        for word in flags.split()
    ]
    outcome = run("reduce", *words, "-o", tmp_path / "out.nc")
    assert (outcome.status, outcome.err) == (0, "")
    expected = direct.run({"source": "two.nc", "inputs": SITES | {"like": "coarse.nc"}, **job}, maps).labelled
    found = xr.load_dataset(tmp_path / "out.nc")[job.get("op", "v")]
    assert found.dims == expected.dims
    assert_array_equal(found, expected)


def test_a_whole_file_is_regridded_under_its_names(run, maps, tmp_path):
    assert run("reduce", maps / "two.nc", "--regrid", "60", "-o", tmp_path / "out.nc").status == 0
    assert {name: each.shape for name, each in xr.load_dataset(tmp_path / "out.nc").items()} == {
        "v": (40, 3, 6),
        "land": (3, 6),
    }
    assert "Say what to reduce" in run("reduce", maps / "two.nc", "--regrid", "60", "--op", "mean").err


def test_the_manual_s_three_spellings_agree(client, run, folder, monkeypatch, tmp_path):
    write_others(folder)
    monkeypatch.setattr("treefold.local", lambda: client)
    python, job, shell = examples("docs/space.md")
    python.run(lazy := {})
    result = client.reduce(**json.loads(job.code))
    for name, words in zip(result, shell.commands(), strict=True):
        assert_allclose(lazy[name], result[name], rtol=1e-15)
        assert run(*words[1:-1], tmp_path / f"{name}.nc").status == 0
        written = xr.load_dataset(tmp_path / f"{name}.nc")
        assert_array_equal(written.get("t2m", written.get("mean")), result[name])
