"""Results can be read."""

import numpy as np
import pytest
import xarray as xr
from selenium.webdriver import ActionChains, Keys

from tests.support.console import key
from tests.support.ocean import ocean, write_ocean
from tests.support.servers import eventually

CUBE = xr.DataArray(
    np.arange(3 * 2 * 12 * 30, dtype="f4").reshape(3, 2, 12, 30) - 1000,
    {
        "time": xr.date_range("2000-01-01", periods=3, freq="MS"),
        "level": [850, 250],
        "lat": np.arange(55, -60, -10),
        "lon": np.arange(0, 300, 10),
    },
    name="wind",
    attrs={"units": "m/s"},
)


@pytest.fixture
def cube(page, root):
    if not (root / "cube.nc").exists():
        CUBE.to_netcdf(root / "cube.nc", engine="h5netcdf")
    page.write({"source": "cube.nc", "op": "max", "axis": []})
    page.start()
    page.drawn()


def reads(page, **at):
    place = ", ".join(f"{dim} {label}" for dim, label in at.items())
    page.find("#readout", f"{CUBE.sel(at).item():g} m/s at {place}")


def test_the_pointer_reads_any_cell_of_four_dimensions(page, cube):
    assert page.find(key("centred")).is_selected()
    first = page.drawn()
    page.click("[aria-label='Next time']")
    page.click("[aria-label='Next level']")
    page.find(".stepper", "level 250")
    assert page.drawn() != first
    page.find("#plot").send_keys(Keys.ARROW_RIGHT)
    reads(page, time="2000-02-01", level=250, lat=-5, lon=150)
    x, y = (page.find(f"#plot .{line}").rect[side] for line, side in (("upright", "x"), ("level", "y")))
    frame = page.find("#plot .upright").rect["height"], page.find("#plot .level").rect["width"]
    pointer = ActionChains(page.browser, duration=0)
    pointer.w3c_actions.pointer_action.move_to_location(x + 4 * frame[1] / 30, y - 2 * frame[0] / 12)
    pointer.perform()
    reads(page, time="2000-02-01", level=250, lat=15, lon=190)

    head, *rows = page.values()
    assert head[:2] == ["lat \\ lon [m/s]", "0"]
    np.testing.assert_array_equal(np.array(rows, float)[:, 1:], CUBE[1, 1, :, :24])
    page.click("[aria-label='Next lon']")
    page.find(".stepper", "lon 240 to 290")
    np.testing.assert_array_equal(np.array(page.table()[1:], float)[:, 1:], CUBE[1, 1, :, 24:])


def test_the_keyboard_steps_zooms_enlarges_and_turns(page, cube):
    width = page.find("#plot img").get_property("naturalWidth")
    page.tab_to("#plot")
    page.press(Keys.ARROW_UP, Keys.ARROW_UP, Keys.ARROW_LEFT, Keys.PAGE_DOWN)
    reads(page, time="2000-02-01", level=850, lat=5, lon=140)
    whole = page.drawn()
    page.press("+++")
    assert page.drawn() != whole
    for lon in (150, 160, 170, 180):  # Past the edge of the four columns on show.
        page.press(Keys.ARROW_RIGHT)
        reads(page, time="2000-02-01", level=850, lat=5, lon=lon)

    page.press(Keys.ENTER)
    eventually(lambda: page.find("dialog #plot img").get_property("naturalWidth") > 2 * width)
    page.press(Keys.ESCAPE)
    page.find("#result #plot")
    assert page.has_focus("#plot")

    page.tab_to("input[aria-label=level]")
    page.press(Keys.END)
    page.tab_to(key("y"))
    page.press("v")  # "values": a line.
    page.find(".stepper", "lat 5")
    page.find(key("x")).send_keys("t")
    page.find(".stepper", "lon 180")
    page.find("#plot").send_keys(Keys.ARROW_RIGHT)
    reads(page, time="2000-03-01", level=250, lat=5, lon=180)


def test_the_mouse_zooms_on_the_middle_or_on_a_click_and_pans(page, cube):
    def point_at_the_middle():
        page.drawn()
        page.find("#plot").send_keys(Keys.ARROW_RIGHT)

    plot = page.find("#plot")
    mouse = ActionChains(page.browser, duration=0)
    mouse.move_to_element_with_offset(
        plot, 0, plot.rect["height"] // 4
    ).perform()  # On its way to the button.
    page.find("#readout", "lat -")
    page.click("[aria-label='Zoom in']")
    page.find("#plot.zoomed")
    point_at_the_middle()
    reads(page, time="2000-01-01", level=850, lat=-5, lon=150)

    cell = page.find("#plot .level").rect["width"] / 15
    mouse.move_to_element(plot).click_and_hold().move_by_offset(round(-4 * cell), 0).release().perform()
    point_at_the_middle()
    reads(page, time="2000-01-01", level=850, lat=-5, lon=190)

    mouse.move_to_element_with_offset(plot, round(-3 * cell), 0).click().perform()
    clicked = eventually(lambda: "lon 190" not in (text := page.find("#readout").text) and text)
    for _ in range(2):
        page.click("[aria-label='Zoom in']")
    page.drawn()
    assert page.find("#readout").text == clicked


def test_places_and_dates_come_from_auxiliary_coordinates(page, root):
    write_ocean(root)
    page.open("ocean.nc", "tos")
    page.tick("job.more", "step0.mode.scan", "step0.op.max", "step0.op.mean")
    page.fill({"job.sel.time_centered": "2016"})
    page.start()
    page.drawn()
    page.find(".stepper", "time_centered 2016-01-16")
    page.find("#plot").send_keys(Keys.ARROW_UP, Keys.ARROW_UP)
    value = f"{ocean().tos[12, 4, 15].item():g}"
    page.find("#readout", f"{value} degC at time_centered 2016-01-16, y 4, x 15, nav_lat 33.75, nav_lon -176")
    assert page.values()[5][16] == f"{value}33.75, -176"
    page.run("document.querySelector('.scroll').scrollLeft = 500")
    assert page.is_in_view(page.find("tbody th"))

    page.write({"source": "stations.nc", "op": "sum", "axis": "day"})
    page.start()
    assert page.values()[:2] == [["name", "lat", "lon", "sum"], ["Oslo", "59.9", "10.7", "1"]]
