"""Work goes on from earlier work."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from tests.support.climate import climate
from tests.support.console import key

MONTHLY = {
    "source": {"uri": "climate.nc", "variable": "t2m"},
    "op": ["mean", {"name": "std", "ddof": 1}],
    "axis": ["time", "lon"],
    "groupby": "time.month",
    "sel": {"time": {"start": "2001"}},
    "deadline": 90,
}


def reopen(page, service, request):
    job = service.submit(60, **request)
    page.browser.refresh()
    page.click(f'#jobs [data-key="{job["id"]}"]')
    page.find("#request-part", job["id"])
    return job


def test_an_earlier_job_shows_its_request_and_is_edited_or_run_again(page, service):
    earlier = reopen(page, service, MONTHLY)
    page.click("#request-part summary")
    assert json.loads(page.find("#request").text) == MONTHLY
    again = page.start("#again")
    assert again != earlier["id"]
    assert service.job({"id": again})["request"] == MONTHLY

    page.fill({"file": "half-typed"})
    page.click("#edit")
    assert page.value(key("job.sel.time")) == "from 2001"
    page.fill({"step0.key.0.by": "time.season"})
    assert service.job({"id": page.start()})["request"] == MONTHLY | {"groupby": "time.season"}
    page.find("#jobs [aria-current=true]", "by time.season for time from 2001")
    page.find("#jobs [aria-current=false]", "by time.month for time from 2001")
    page.click("#undo")
    assert page.value(key("file")) == "half-typed"


def test_a_result_is_the_source_of_another_job(page, service):
    reopen(page, service, MONTHLY)
    page.tick("output.std")
    page.click("#as-source")
    page.tick("step0.axis.lat", "step0.op.max", "step0.op.mean")
    page.start()
    spread = climate().t2m.sel(time=slice("2001", None)).groupby("time.month").std(["time", "lon"], ddof=1)
    np.testing.assert_allclose(np.array(page.values()[1:], float)[:, 1], spread.max("lat"), rtol=1e-12)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_the_copied_code_runs_the_same_job(page, service, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TREEFOLD_TOKEN", service.token)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    request = {"source": {"data": [1.0, 2.0], "dims": ["it's $HOME"]}, "op": "sum", "keepdims": True}
    jobs = {reopen(page, service, request)["id"]}

    def copied(part, language, word):
        page.click(f"{part} [aria-label='Copy as {language}']")
        code = page.find(f"{part} .snippet", word).text
        assert service.token not in code
        return code

    def check_newest():
        (newest,) = service.http.get("/v1/jobs?limit=1").json()["jobs"]
        assert newest["id"] not in jobs
        jobs.add(newest["id"])
        output = service.job(newest)["outputs"]["sum"]
        assert (output["values"], output["dtype"], output["dims"]) == ([3], "float64", ["it's $HOME"])

    for language, word in (("curl", "curl"), ("command", "treefold submit")):
        subprocess.run(copied("#job-copy", language, word), shell=True, check=True, timeout=90, cwd=tmp_path)
        check_newest()
    (fetched,) = tmp_path.glob("*.nc")
    assert xr.load_dataset(fetched)["sum"].item() == 3
    page.click("#edit")
    page.planned()
    exec(copied("#compose-copy", "Python", "treefold.Client"), {})
    check_newest()
    assert "float64 8B 3.0" in capsys.readouterr().out


def test_a_job_from_xarray_is_shown_edited_and_copied(page, service, client, monkeypatch, capsys):
    monkeypatch.setenv("TREEFOLD_TOKEN", service.token)
    monkeypatch.setenv("no_proxy", "*")
    reopen(page, service, client.open("climate.nc").pr.max(["time", "lon"]).treefold.to_job())
    expected = climate().pr.max(["time", "lon"])
    np.testing.assert_array_equal(np.array(page.values()[1:], float)[:, 1], expected)
    page.click("#edit")
    page.planned("lat 6")
    page.click("#compose-copy [aria-label='Copy as Python']")
    names = {}
    exec(page.find("#compose-copy .snippet").text, names)
    np.testing.assert_array_equal(names["result"].to_array()[0], expected)
    assert "lat: 6" in capsys.readouterr().out


def test_a_job_whose_data_was_not_kept_is_not_run_without_it(page, service):
    reopen(page, service, {"source": {"data": list(range(2000))}, "op": "sum"})
    page.click("#again")
    page.find("#job-error", "too large to be shown again")
