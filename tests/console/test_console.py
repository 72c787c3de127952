"""The console in a real browser, on a real service."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
import zarr
from selenium.webdriver import ActionChains, Keys

from tests.support.climate import climate
from tests.support.servers import eventually

MONTHLY = climate().t2m.groupby("time.month").mean(...)


def browse_to(page, root, name):
    page.find("#entries button")
    if str(root) in page.find("#entries").text:  # With several roots, they are listed first.
        page.click("#entries button", str(root))
    page.click("#entries button", name)


def compose_monthly_means(page, root):
    browse_to(page, root, "climate.nc")
    page.click("#variables button", "t2m")
    for dim in ("time", "lat", "lon"):
        page.click("#axes label", dim)
    page.type("#groupby", "time.month")
    page.find("#plan", "month 12)")


def run_json(page, job):
    page.click("#as-json")
    page.type("#json", json.dumps(job))
    page.click("#run")


def test_from_a_file_to_a_download(page, root, downloads):
    assert "token" not in page.browser.current_url
    page.find("#workers", "thread")
    compose_monthly_means(page, root)
    page.find("#plan svg circle")
    page.click("#run")
    page.find("#job-status", "succeeded")
    page.find("#result label", "Line")
    eventually(lambda: page.find("#view img").get_property("naturalWidth"))

    page.click("#result label", "Table")
    head, *rows = page.table()
    assert head == ["month", "mean"]
    np.testing.assert_allclose(np.array(rows, float), np.c_[MONTHLY.month, MONTHLY], rtol=1e-13)

    page.click("#result button", "NetCDF")
    eventually((downloads / "mean.nc").exists)
    xr.testing.assert_allclose(xr.load_dataset(downloads / "mean.nc")["mean"], MONTHLY)
    page.find("#jobs [aria-current=true]", "succeeded")


def test_the_copied_code_runs_the_same_job(page, root, service, monkeypatch):
    monkeypatch.setenv("TREEFOLD_TOKEN", service.token)
    compose_monthly_means(page, root)
    page.click("#copy-python")
    code, namespace = page.find("#snippet", "treefold.Client").text, {}
    exec(code, namespace)
    np.testing.assert_allclose(namespace["result"]["mean"], MONTHLY, rtol=1e-13)

    page.click("#copy-curl")
    command = page.find("#snippet", "curl").text
    assert service.token not in code + command
    if not shutil.which("curl"):
        pytest.skip("curl is not on the PATH.")
    answer = subprocess.check_output(command, shell=True, env={**os.environ, "no_proxy": "*"})
    assert json.loads(answer)["outputs"]["mean"]["values"] == namespace["result"]["mean"].tolist()


def test_windows_selections_and_maps(page, root):
    browse_to(page, root, "climate.nc")
    page.click("#variables button", "pr")
    page.click("#compose label", "Blocks")
    page.type("#sizes [data-dim=time]", "365")
    page.click("#more summary")
    for end in ("from", "to"):
        page.type(f"[aria-label='time {end}']", "2001")
    page.click("#run")
    page.find("#result label", "Map")
    page.click("#result label", "Table")
    head, *rows = page.table()
    assert head[:3] == ["time", "lat \\ lon", "0"]
    expected = climate().pr.sel(time="2001").mean("time")
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected, rtol=1e-12)


def test_an_error_stands_beside_its_field_until_it_is_fixed(page, root):
    compose_monthly_means(page, root)
    page.type("#groupby", "time.moth")
    page.find("[data-field=groupby] .error", "Did you mean 'month'")
    assert page.find("#groupby").get_attribute("aria-invalid") == "true"
    page.type("#groupby", "time.year")
    page.find("#plan", "year 3")
    assert not page.browser.find_elements("id", "field-error")


def test_a_long_job_shows_progress_and_cancels(page, root):
    zarr.create_array(root / "endless.zarr", shape=(2**41,), chunks=(2**22,), dtype="f4", overwrite=True)
    page.browser.refresh()
    browse_to(page, root, "endless.zarr")
    page.find("#plan", "TiB")
    page.click("#run")
    try:
        page.find("#job-status", "running")
        eventually(lambda: page.find("#progress").get_property("value") > 0)
    finally:
        page.click("#cancel")
    page.find("#job-status", "cancelled")
    page.click("#delete")
    page.browser.switch_to.alert.accept()
    page.find("#job-facts", "deleted")


def test_a_failed_job_says_why(page):
    run_json(page, {"source": {"data": [2**62] * 4}, "op": "sum"})
    page.find("#job-error", "(overflow)")


def test_large_integers_keep_their_digits(page):
    run_json(page, {"source": {"data": [2**62, 1]}, "op": ["sum", "count"]})
    assert page.table() == [["sum", "count"], [str(2**62 + 1), "2"]]


def test_names_from_files_stay_text(page, root):
    name = "<img src=x onerror=alert(1)>'"
    xr.Dataset({name: ((name + "d", "y"), np.ones((2, 3)), {"units": name})}).to_netcdf(
        root / f"{name}.nc", engine="h5netcdf"
    )
    page.browser.refresh()
    browse_to(page, root, name)
    page.find("#variables", name)
    page.click("#axes label", "y · 3")
    page.click("#run")
    page.find("#job-title", name)
    page.click("#result label", "Table")
    assert page.table()[0] == [name + "d", "mean"]
    assert not page.browser.find_elements("css selector", "img[src=x]")


def test_signing_in_and_running_by_keyboard_on_a_phone(page, service):
    def press(*keys):
        ActionChains(page.browser).send_keys(*keys).perform()

    def tab_to(selector):
        for _ in range(300):
            if page.browser.execute_script("return document.activeElement.matches(arguments[0])", selector):
                return
            press(Keys.TAB)
        pytest.fail(f"Tab never reaches {selector}")

    page.resize(360, 740)
    page.click("#sign-out")
    page.find("#sign-in")
    press("wrong", Keys.ENTER)
    page.find("#token-error", "token")
    press(service.token, Keys.ENTER)
    page.find("#entries button")
    tab_to("#uri")
    press("regions.nc", Keys.TAB)
    page.find("#plan", "mean")
    tab_to("#ops [value=max]")
    press(Keys.SPACE)
    tab_to("#run")
    press(Keys.ENTER)
    assert page.table() == [["mean", "max"], ["1.5", "3"]]
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_the_api_page_lists_every_route(page, service):
    page.browser.get(f"{service.url}/docs")
    for path in service.http.get("/openapi.json").json()["paths"]:
        page.find("summary code", path)
    page.click("summary", "POST/v1/jobs")
    page.find("details[open]", "wait")


@pytest.mark.parametrize("path", ["/", "/docs", "/console/main.js"])
def test_pages_need_no_token_and_allow_no_other_host(service, path):
    response = service.as_caller(None).get(path)
    assert response.status_code == 200
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "http" not in response.headers["Content-Security-Policy"]
