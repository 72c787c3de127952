"""No way of writing a result touches what its job reads, and no flag is dropped."""

import json
import os

import numpy as np
import pytest
import typer
import xarray as xr

import treefold
from treefold.cli._app import app


@pytest.fixture
def here(folder, request, monkeypatch):
    """A folder of its own under the service's root, with two stores, three arrays and links to them."""
    here = folder / f"kept-{abs(hash(request.node.name))}"
    here.mkdir()
    dataset = xr.Dataset({"v": ("x", [1.0, 2]), "w": ("x", [3.0, 4])}, {"x": [10, 20]})
    dataset.to_zarr(here / "a.zarr", zarr_format=2)
    dataset.to_zarr(here / "view.zarr", zarr_format=2, consolidated=False)
    (here / "view.zarr/linked").symlink_to(here / "a.zarr/v")
    for name in ("1", "2", "mask.sum"):
        np.save(here / f"{name}.npy", np.array([1, 0]))
    (here / "link.zarr").symlink_to("a.zarr")
    (here / "link.npy").symlink_to("2.npy")
    monkeypatch.chdir(here)
    before = contents(here)
    yield here
    assert before.items() <= contents(here).items()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def absolute(fields):
    return json.loads(json.dumps(fields).replace("@", f"{os.getcwd()}/"))


V = {"uri": "@a.zarr", "variable": "v"}
STORE_CASES = [
    ({"source": "@a.zarr/v"}, "a.zarr"),
    ({"source": V}, "a.zarr"),
    ({"source": V}, "a.zarr/new.zarr"),
    ({"source": "@a.zarr/v"}, "a.zarr/new.zarr"),
    ({"source": V}, "link.zarr"),
    ({"source": "@link.zarr/v"}, "a.zarr"),
    ({"source": {"uri": "@view.zarr", "variable": "linked"}}, "a.zarr"),
    ({"source": {"uri": "@a*.zarr", "variable": "v"}}, "a.zarr"),
    ({"source": "@1.npy", "weights": V}, "a.zarr"),
    ({"source": "@1.npy", "where": V}, "a.zarr"),
    ({"source": "@1.npy", "groupby": {"labels": "@a.zarr/x", "axis": 0}}, "a.zarr"),
]
FILE_CASES = [
    ({"source": "@1.npy"}, "1.npy"),
    ({"source": {"uri": "@[12].npy", "concat": 0}}, "2.npy"),
    ({"source": "@link.npy"}, "2.npy"),
    ({"source": "@1.npy", "where": "@2.npy"}, "link.npy"),
    ({"source": V}, "a.zarr/v/sum.csv"),
    ({"source": "@1.npy", "where": "@mask.sum.npy", "op": ["min", "sum"]}, "mask.npy"),
]


def test_no_output_save_or_flag_writes_over_a_source(client, run, here):
    for fields, path in STORE_CASES + FILE_CASES:
        job = absolute({"op": "sum"} | fields)
        if path.endswith(".zarr"):
            with pytest.raises(treefold.TreefoldError, match="job's inputs") as refused:
                client.submit(**job, output=str(here / path), overwrite=True)
            assert (refused.value.code, refused.value.field) == ("conflict", "output")
        finished = client.submit(**job)
        with pytest.raises(treefold.TreefoldError, match="job's inputs"):
            client.job(finished.id).save(path, overwrite=True)
        (here / "job.json").write_text(json.dumps(job))
        for words in (("submit", "job.json"), ("fetch", finished.id)):
            assert "job's inputs" in run(*words, "-o", path, "--overwrite").err
    assert "job file" in run("submit", "job.json", "-o", "job.json").err


def test_an_earlier_result_that_a_job_reads_is_kept(client, here):
    first = client.submit(str(here / "1.npy"), "max", axis=[], output=str(here / "first.zarr"))
    with pytest.raises(treefold.TreefoldError, match="job's inputs"):
        client.submit(first, "sum", output=str(here / "first.zarr"), overwrite=True)
    assert first.result()["max"].tolist() == [1, 0]


def test_what_a_job_does_not_read_may_be_replaced(client, here):
    job = client.submit({"uri": str(here / "[12].npy"), "concat": 0}, "sum", output=str(here / "1.npy.zarr"))
    for _ in range(2):
        job.save("3.npy")
        job.save("sum.zarr", overwrite=True)
    assert np.load("3.npy") == xr.open_zarr("sum.zarr")["sum"] == 2


def test_save_replaces_nothing_but_a_store(client, tmp_path):
    job = client.submit(np.ones(2), "sum")
    job.save(tmp_path / "o.zarr")
    (tmp_path / "o.zarr/sum/notes.txt").write_text("precious")
    with pytest.raises(treefold.TreefoldError, match=r"notes\.txt"):
        job.save(tmp_path / "o.zarr", overwrite=True)
    assert (tmp_path / "o.zarr/sum/notes.txt").read_text() == "precious"


def test_every_flag_that_takes_one_value_refuses_a_second(run):
    refused = 0
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                outcome = run(name, option.opts[0], "1", option.opts[-1], "2")
                assert outcome.status == 1 and "more than once" in outcome.err, (name, option.opts)
                refused += 1
    assert refused > 40


@pytest.mark.parametrize(
    "words",
    [
        "reduce a.nc --op sum --skipna --no-skipna",
        "serve --max-queue 1 --max-queue=2",
        "serve --log-level info --log_level debug",
    ],
)
def test_other_spellings_of_a_repeat_are_refused(run, words):
    assert "more than once" in run(*words.split()).err
