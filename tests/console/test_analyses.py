"""Analyses are written, planned, read and refreshed."""

import numpy as np
import pytest
import xarray as xr
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.support.climate import climate
from tests.support.console import key
from tests.support.ocean import ocean, write_ocean


def expected_from_starters():
    t2m = climate().t2m
    anomaly = (t2m.groupby("time.month") - t2m.groupby("time.month").mean()).drop_vars("month")
    index = anomaly.weighted(np.cos(np.radians(t2m.lat))).mean(["lat", "lon"])
    years = (t2m.time - t2m.time[0]) / np.timedelta64(1, "D") / 365.25
    above = (t2m > t2m.quantile(0.9, "time")).where(t2m.notnull()).groupby("time.year").sum(min_count=1)
    return {
        "Anomaly": ("mean_anomaly", index),
        "Anomaly maps": ("anomaly", anomaly),
        "Climatology": ("std", t2m.groupby("time.month").std()),
        "Index": ("times_above", above),
        "Trend": ("trend", xr.cov(anomaly, years, "time") / years.var(ddof=1)),
        "Composite": ("composite_anomaly", anomaly.where(index > index.std()).mean("time")),
    }


@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Degrees of freedom")
def test_each_starting_point_gives_what_it_says(page, client):
    page.open("climate.nc", "t2m")
    for starter, (name, expected) in expected_from_starters().items():
        page.click("#starters button", starter)
        page.planned(name)
        found = client.job(page.start()).result().to_xarray()[name]
        np.testing.assert_allclose(found, expected.transpose(*found.dims), rtol=1e-4, atol=1e-11)
        assert found.attrs.get("units", "1") == {"Index": "1", "Trend": "K year-1"}.get(starter, "K")


def test_steps_are_typed_planned_and_corrected_by_keyboard(page):
    page.open("years/*.nc", "t2m")
    page.tick("step0.axis.time", "add-step")
    page.press("t2m - step")
    page.find("[role=option]", "step1")
    page.press("1 + rain")
    assert page.find(".step.named:last-of-type .error mark").text == "rain"
    page.click("#outlook", "“Of” in step2, column 15")
    assert page.has_focus(key("step1.of.0"))
    page.press(*[Keys.DELETE] * 4, "t2m")
    plan = page.planned("step2 (")
    assert all(words in plan for words in ("Passes\n2", "Scratch", "Memory a task", "step1 reads t2m"))


def test_partial_windows_and_empty_results_are_told(page):
    page.open("climate.nc", "t2m")
    page.tick("step0.mode.rolling")
    page.fill({"step0.size.time": "30"})
    page.tick("step0.more")
    assert "partial" not in page.planned() and page.value(key("step0.min_count")) == "30"
    padding = Select(page.find(key("step0.padding")))
    padding.select_by_value("")
    page.fill({"step0.size.time": "10"})
    assert page.value(key("step0.min_count")) == ""
    padding.select_by_value("trailing")
    assert page.value(key("step0.min_count")) == "10"
    page.fill({"step0.min_count": "0"})
    page.find("#plan .notes", "With “Fewest valid values” at 10")
    page.find("#outlook", "1 note")
    page.start()
    page.find("#job .notes", "partial")
    page.tick("step0.mode.blocks")
    page.fill({"step0.size.time": "3000"})
    page.find("#plan .warnings", "no elements")
    assert "partial" not in page.planned()
    page.tick("step0.mode.axes", "job.more")
    page.fill({"job.sel.time": "from 2050"})
    page.find("#field-error", "selects nothing")


def test_a_histogram_is_read_bar_by_bar(page, client):
    page.open("climate.nc", "pr")
    page.click(key("step0.all-ops"))
    page.tick("step0.op.histogram", "step0.op.mean")
    page.fill({"step0.op.0.bins": "0, 1, 5, 50"})
    page.planned("bin 3")
    page.start()
    page.drawn()
    page.find("#plot").send_keys(Keys.ARROW_RIGHT)
    counts, _ = np.histogram(climate().pr, [0, 1, 5, 50])
    page.find("#readout", f"{counts[1]} at bin [1, 5)")
    assert client.job(page.shown()).result().to_xarray()["bin"].attrs["units"] == "mm"


def test_refresh_reads_only_the_new_file(page, root):
    (root / "arriving").mkdir()
    years = sorted((root / "years").iterdir())
    for year in years[:2]:
        (root / "arriving" / year.name).hardlink_to(year)
    page.open("arriving/*.nc", "pr")
    page.tick("step0.axis.lat", "step0.axis.lon", "step0.axis.time")
    page.fill({"step0.key.0.by": "time.year"})
    page.start()
    assert not page.browser.find_element("id", "refresh").is_displayed()
    page.tick("refreshable")
    page.planned("States")
    first = page.start()
    (root / "arriving" / years[2].name).hardlink_to(years[2])
    page.start("#refresh")
    page.find("#job-facts", "reused")
    page.find("#jobs [aria-current=true]", f"refreshes {first[:8]}")
    page.find("#storage", "of your 64")
    expected = climate().pr.groupby("time.year").mean(...)
    np.testing.assert_allclose(np.array(page.values()[1:], float)[:, 1], expected, rtol=1e-12)


def test_starting_points_find_dates_in_an_auxiliary_coordinate(page, client, root):
    write_ocean(root)
    page.open("ocean.nc", "tos")
    page.click("#starters button", "Trend")
    tos = ocean().tos
    anomaly = tos.groupby("time_centered.month") - tos.groupby("time_centered.month").mean()
    years = (tos.time_centered - np.datetime64("2015-01-01")).values / np.timedelta64(1, "D") / 365.25
    expected = np.polyfit(years, anomaly.values.reshape(24, -1), 1)[0].reshape(10, 30)
    np.testing.assert_allclose(client.job(page.start()).result()["trend"], expected, atol=1e-9)
