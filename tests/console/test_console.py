"""The console in a real browser, on a real service: a first job, and getting in."""

import numpy as np
import pytest
import xarray as xr
import zarr
from selenium.webdriver import Keys

from tests.support.climate import climate
from tests.support.console import key
from tests.support.servers import eventually


def test_from_a_file_to_one_download_of_all_outputs(page, root, downloads):
    assert "token" not in page.browser.current_url
    page.find("#workers", "thread")
    page.browse_to(root, "climate.nc")
    page.click("#variables button", "t2m")
    page.tick("step0.op.std", "step0.axis.time", "step0.axis.lat", "step0.axis.lon")
    page.fill({"step0.key.0.by": "time.month"})
    assert "Memory a task" in page.planned("month 12)")
    job = page.start()
    page.drawn()
    months = climate().t2m.groupby("time.month")
    expected = xr.Dataset({"mean": months.mean(...), "std": months.std(...)})
    head, *rows = page.values()
    assert head == ["month", "mean [K]", "std [K]"]
    np.testing.assert_allclose(np.array(rows, float), expected.to_dataframe().reset_index(), rtol=1e-12)

    page.click("[aria-label='Download all as NetCDF']")
    file = downloads / f"climate_t2m_{job[:8]}.nc"
    eventually(file.exists)
    xr.testing.assert_allclose(xr.load_dataset(file), expected)
    page.click("[aria-label='Download mean as NumPy']")
    file = downloads / f"climate_t2m_mean_{job[:8]}.npy"
    page.find("#result", f"The browser is saving {file.name}")
    eventually(file.exists)
    np.testing.assert_allclose(np.load(file), expected["mean"])
    page.find("#jobs [aria-current=true]", "succeeded")


def test_a_long_job_shows_progress_and_cancelling_keeps_the_keyboard(page, root):
    zarr.create_array(root / "endless.zarr", shape=(2**41,), chunks=(2**22,), dtype="f4", overwrite=True)
    page.fill({"file": "endless.zarr"})
    page.planned("TiB")
    page.click("#run")
    try:
        page.find("#job-status", "running")
        eventually(lambda: page.find("#progress").get_property("value") > 0)
    finally:
        page.find("#cancel").send_keys(Keys.ENTER)
    page.find("#job-status", "cancelled")
    assert page.has_focus("#edit")
    page.click("#delete")
    page.browser.switch_to.alert.accept()
    page.find("#job-facts", "deleted")
    assert page.has_focus("#job")


def test_a_failed_job_says_why_and_large_integers_keep_their_digits(page):
    page.write({"source": {"data": [2**62] * 4}, "op": "sum"})
    page.click("#run")
    page.find("#job-error", "(overflow)")
    page.write({"source": {"data": [2**62, 1]}, "op": ["sum", "count"]})
    page.start()
    assert page.table() == [["sum", "count"], [str(2**62 + 1), "2"]]


def test_names_from_files_stay_text(page, root):
    name = "<img src=x onerror=alert(1)>'"
    dataset = xr.Dataset({name: ((name + "d", "y"), np.ones((2, 3)), {"units": name})})
    dataset.to_netcdf(root / f"{name}.nc", engine="h5netcdf")
    page.open(f"{name}.nc", name)
    page.tick("step0.axis.y")
    page.start()
    page.find("#job-title", name)
    assert page.values()[0] == [name + "d", f"mean [{name}]"]
    assert not page.browser.find_elements("css selector", "img[src=x]")


def test_signing_in_and_running_by_keyboard_on_a_phone(page, service):
    page.resize(360, 640)
    page.fill({"file": "private.nc"})
    page.click("#sign-out")
    page.find("#sign-in")
    page.press("wrong", Keys.ENTER)
    page.find("#token-error", "token")
    page.press(service.token, Keys.ENTER)
    page.find("#entries button")
    page.tab_to(key("file"))
    page.press("climate.nc", Keys.ENTER)
    page.planned()
    page.tab_to(key("step0.axis.time"))
    page.press(Keys.SPACE)
    page.tab_to("#run")
    page.press(Keys.ENTER)
    page.drawn()

    place = page.run("return document.querySelector('#plot').getBoundingClientRect()")
    assert 0 <= place["top"] < place["bottom"] <= 640
    # Drawn at the size that it is shown, so its labels do not shrink.
    eventually(lambda: abs(page.find("#plot img").get_property("naturalWidth") - place["width"]) <= 1)
    assert page.run("return document.documentElement.scrollWidth") <= 360
    page.tab_to("#plot")
    page.press(Keys.ARROW_UP)
    page.find("#readout", "lat 15, lon 180")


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
