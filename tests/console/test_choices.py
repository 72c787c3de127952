"""What was chosen changes only by another choice."""

import numpy as np
import xarray as xr

from tests.support.climate import climate
from tests.support.console import key
from tests.support.servers import GUEST_TOKEN


def test_a_chosen_variable_outlives_other_files_and_clear(page, root):
    xr.Dataset({"u": ("x", [1.0]), "v": ("x", [2.0])}).to_netcdf(root / "uv.nc", engine="h5netcdf")
    page.fill({"file": "climate.nc"})
    page.find("#picks", "The first is ticked until you choose")
    page.click("#variables button", "t2m")
    page.fill({"units.t2m": "degC", "file": ""})
    page.settled()
    page.fill({"file": "regions.nc"})
    page.find("#picks", "There is no t2m here")
    page.planned()
    page.fill({"file": "uv.nc"})
    page.find("#picks .error", "no variable 't2m'")
    page.fill({"file": "climate.nc"})
    page.planned()
    assert page.job()["source"] == {"uri": "climate.nc", "variable": "t2m", "units": {"t2m": "degC"}}
    page.click("#clear")
    page.planned()
    assert page.job()["source"] == {"uri": "climate.nc", "variable": "t2m"}


def test_a_click_on_a_variable_turns_the_whole_job_to_it(page):
    page.open("climate.nc", "pr")
    page.click("#starters button", "Anomaly")
    for_rain = page.job()
    page.open("climate.nc", "t2m")
    page.find("#draft-note", "t2m took the place of pr")
    assert page.job()["steps"]["anomaly"] == "t2m - base.sel(month=time.month)"
    page.click(key("step0.key.0.by"))
    page.click("#variables button", "pr")
    assert page.job() == for_rain

    page.fill({"step1.of.0": "pr *"})
    page.click("#variables button", "t2m")
    assert page.value(key("step1.of.0")) == "pr * t2m"
    page.click("#variables button", "pr")
    page.find("#draft-note", "nothing was changed")
    assert page.value(key("step1.of.0")) == "pr * t2m"


def test_a_base_period_reaches_outside_the_selection(page, client):
    page.open("climate.nc", "t2m")
    page.click("#starters button", "Anomaly")
    page.tick("job.more", "step0.more")
    page.fill({"job.sel.time": "2002", "step0.sel.time": "2000 to 2001"})
    page.find("#fields .notes", "applies to anomaly, and not to base")
    assert "Passes\n2" in page.planned("time 365")
    (found,) = client.job(page.start()).result().values()
    t2m = climate().t2m
    base = t2m.sel(time=slice("2000", "2001")).groupby("time.month").mean()
    anomaly = t2m.sel(time="2002").groupby("time.month") - base
    expected = anomaly.weighted(np.cos(np.radians(t2m.lat))).mean(["lat", "lon"])
    np.testing.assert_allclose(found, expected, atol=1e-11)

    # A later step's range would be cut short unseen, so the service gets the job as it was typed.
    page.tick("step2.more")
    page.fill({"step2.sel.time": "2001 to 2002"})
    page.find("#field-error", "“2000 to 2001” of 'time' is cut short by the job's own selection, “time 2002”")


def test_selections_that_were_written_one_within_the_other_stay_so(page):
    steps = {"a": {"of": "t2m", "op": "max", "sel": {"lat": {"start": 0}}}, "b": "t2m - a"}
    job = {"source": "climate.nc", "steps": steps, "sel": {"lat": {"stop": 50}}}
    page.write(job)
    page.planned()
    page.click("#as-json")
    assert page.job() == job


def test_no_draft_is_lost_by_going_back(page):
    page.open("climate.nc", "t2m")
    page.fill({"step0.where": "pr > 1"})
    page.click("#clear")
    page.fill({"step0.where": "pr > 2"})
    for button, where in (("#undo", "pr > 1"), ("#redo", "pr > 2"), ("#undo", "pr > 1")):
        page.click(button)
        assert page.value(key("step0.where")) == where
    page.click("#clear")
    for where in ("pr > 1", "pr > 2"):
        page.click("#undo")
        assert page.value(key("step0.where")) == where


def test_a_join_belongs_to_its_files(page):
    page.open("years/*.nc", "pr")
    page.fill({"concat": "time"})
    page.fill({"file": "climate.nc"})
    page.find("#source-note", "“Join along” for other files comes back")
    assert page.job()["source"] == {"uri": "climate.nc", "variable": "pr"}
    page.fill({"file": "years/*.nc"})
    assert page.value(key("concat")) == "time"
    page.click("#clear")
    page.planned()
    assert page.job()["source"] == {"uri": "years/*.nc", "variable": "pr"}


def test_another_caller_s_link_shows_nothing_of_the_first(page, service):
    page.fill({"file": "private.nc"})
    page.click("#clear")
    page.find("#undo")
    for token, file in (("mistyped", None), (service.token, "private.nc"), (GUEST_TOKEN, "")):
        page.follow(f"{service.url}/#token={token}")
        if file is not None:
            assert page.value(key("file")) == file
    assert "private.nc" not in page.run("return JSON.stringify(sessionStorage)")


def test_several_variables_take_where_and_further_steps(page, client):
    page.open("climate.nc", "t2m")
    page.tick("variable.pr", "step0.axis.time")
    page.fill({"step0.where": "pr > 1"})
    expected = climate().where(climate().pr > 1).mean("time")
    np.testing.assert_allclose(client.job(page.start()).result()["pr"], expected.pr)
    page.tick("add-step")
    page.press("step1 / step2")
    np.testing.assert_allclose(client.job(page.start()).result()["step3"], expected.t2m / expected.pr)
