"""The form never loses what was typed, or misleads."""

import json

import numpy as np
import pytest
import rasterio
import xarray as xr
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.support.climate import climate
from tests.support.console import key
from tests.support.scenes import write_scene
from tests.support.servers import eventually

TYPED = {"step0.key.0.by": "time", "step0.key.0.freq": "YS", "job.sel.lat": "-45 to 45"}
JOB = {
    "source": {"uri": "climate.nc", "variable": "t2m"},
    "op": ["mean", {"name": "quantile", "q": [0.1, 0.9]}],
    "axis": ["time", "lon"],
    "groupby": {"by": "time", "freq": "YS"},
    "sel": {"lat": {"start": -45, "stop": 45}},
}


def job_count(service):
    return len(service.http.get("/v1/jobs?limit=1000").json()["jobs"])


def test_what_was_typed_outlives_every_detour(page):
    page.open("climate.nc", "pr")
    page.tick("job.more", "step0.axis.time", "step0.axis.lon", "step0.op.quantile")
    page.fill(TYPED | {"step0.op.1.q": "0.1, 0.9"})
    page.click("#variables button", "t2m")
    page.fill({"file": "climte.nc"})
    page.find("[data-field=source] .error", "climte.nc")
    page.fill({"file": "climate.nc"})
    page.tick("step0.mode.rolling")
    page.fill({"step0.size.time": "30"})
    page.tick("step0.mode.axes", "step0.op.quantile", "step0.op.quantile")
    page.planned("q 2")
    assert page.job() == JOB

    page.browser.refresh()
    page.planned("q 2")
    assert {name: page.value(key(name)) for name in TYPED} == TYPED
    assert page.job() == JOB
    page.tick("step0.mode.blocks")
    assert page.job()["window"] == {"size": {"time": 30}, "stride": {"time": 30}}


def test_json_keeps_what_the_form_cannot_say_and_takes_files_and_variables(page, root):
    reducer = {
        "name": "wet",
        "init": "k = 0",
        "lift": "k = int64(x > 1)",
        "merge": "k = a.k + b.k",
        "finish": "k",
    }
    job = {"source": "x.nc", "op": reducer, "window": {"size": [2, 1, 1]}, "isel": {"time": {"step": 2}}}
    page.write(job)
    page.browse_to(root, "climate.nc")
    page.click("#variables button", "pr")
    page.planned("wet")
    job["source"] = {"uri": "climate.nc", "variable": "pr"}
    assert json.loads(page.value("#json")) == job
    page.click("#as-json")
    page.tick("step0.op.max")
    assert page.job() == job | {"op": [reducer, "max"]}

    for text, complaint in (('{"op": "sum", "op": "max"}', "twice"), ('{"op": "su', "not JSON")):
        page.write(text)
        page.click("#as-json")
        page.find("#json-part .error", complaint)
    page.browser.refresh()
    assert page.value("#json") == text


def test_values_of_the_wrong_kind_are_shown_and_kept(page):
    job = {
        "source": [1],
        "op": 5,
        "axis": {"a": 1},
        "groupby": [3],
        "window": 2,
        "sel": "x",
        "steps": [],
        "x": 1.5,
    }
    page.write(job)
    page.click("#as-json")
    assert page.value(key("step0.other.op")) == "5"
    assert page.job() == job


def test_only_run_starts_a_job_and_only_one(page, service):
    before = job_count(service)
    page.fill({"file": "regions.nc"})
    page.press(Keys.ENTER)
    page.planned()
    page.fill({"step0.key.0.by": "lat"})
    page.press(Keys.ENTER)
    page.planned("lat 6")
    assert job_count(service) == before

    ActionChains(page.browser).double_click(page.find("#run")).perform()
    page.drawn()
    assert job_count(service) == before + 1
    page.tick("step0.op.max")
    chord = ActionChains(page.browser).key_down(Keys.CONTROL).send_keys(Keys.ENTER, Keys.ENTER)
    chord.key_up(Keys.CONTROL).perform()
    page.find(key("output.max"))
    assert job_count(service) == before + 2

    page.browser.refresh()
    page.find("#job-title", "mean, max of region")


def test_a_glob_has_its_count_and_its_whole_length(page):
    page.open("years/*.nc", "pr")
    page.find("#source-note", "3 files, joined along time (1096)")
    page.find("#variables", "time 1096 × lat 6")  # noqa: RUF001
    page.tick("job.more", "step0.mode.blocks")
    assert page.find(key("job.sel.time")).get_attribute("placeholder") == "2000-01-01 to 2002-12-31"
    page.fill({"step0.size.time": "365", "job.sel.time": "2001"})
    page.start()
    head, *rows = page.values()
    assert head[:2] == ["lat \\ lon [mm]", "0"]
    expected = climate().pr.sel(time="2001").mean("time")
    np.testing.assert_allclose(np.array(rows, float)[:, 1:], expected, rtol=1e-12)


def test_an_error_stands_beside_its_field_until_it_is_fixed(page):
    page.open("climate.nc", "t2m")
    page.fill({"step0.key.0.by": "time.moth"})
    page.find(".keys .error", "Did you mean 'month'")
    page.click("#outlook", "Did you mean")
    assert page.has_focus(key("step0.key.0.by") + "[aria-invalid=true]")
    page.fill({"step0.key.0.by": "time.year"})
    page.planned("year 3")
    assert not page.browser.find_elements("id", "field-error")


def test_scenes_are_stacked_by_the_dates_in_their_names(page, root, downloads):
    (root / "stack").mkdir()
    for month in (1, 2, 3):
        write_scene(root / "stack" / f"s2_20220{month}05.tif", np.full((1, 4, 6), month, "u2"))
    page.browser.refresh()
    page.browse_to(root, "stack")
    page.click("#entries button", "*.tif")
    page.fill({"concat": "time", "labels": "%Y%m%d"})
    page.find("#source-note", "3 files, joined along time (3)")
    page.tick("job.more", "step0.axis.time")
    page.find(key("job.sel.time") + "[placeholder='2022-01-05 to 2022-03-05']")
    page.fill({"job.sel.time": "from 2022-02"})
    file = downloads / f"stack_band_1_mean_{page.start()[:8]}.tif"
    page.click("[aria-label='Download mean as GeoTIFF']")
    eventually(file.exists)
    with rasterio.open(file) as picture:
        np.testing.assert_array_equal(picture.read(), np.full((1, 4, 6), 2.5))


def test_files_that_overlap_are_settled_and_converted(page, root, client):
    (root / "runs").mkdir()
    for name, start, units in (("past", 0, "K"), ("scenario", 2, "degC")):
        days = xr.date_range("2000-01-01", periods=5)[start : start + 3]
        tas = xr.DataArray(np.full(3, 10.0), {"time": days}, name="tas", attrs={"units": units})
        tas.to_netcdf(root / "runs" / f"{name}.nc", engine="h5netcdf")
    page.open("runs/*.nc", "tas")
    page.fill({"units.tas": "K"})
    page.click("#outlook", "Set “Where files overlap”")
    assert page.has_focus(key("overlap"))
    Select(page.find(key("overlap"))).select_by_value("last")
    page.find("#source-note", "joined along time (5)")
    assert float(client.job(page.start()).result()) == pytest.approx((2 * 10 + 3 * 283.15) / 5)
