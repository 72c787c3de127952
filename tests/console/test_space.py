"""Regridding, points and shapes, written in the form."""

import json

import numpy as np
import xarray as xr
from numpy.testing import assert_allclose
from selenium.webdriver.support.select import Select

from tests.support.climate import climate
from tests.support.console import key


def test_regridding_to_degrees_and_to_a_file(page, client, root):
    xr.Dataset(coords={"lat": [-30.0, 30], "lon": [90.0, 270]}).assign(
        v=(("lat", "lon"), np.zeros((2, 2)))
    ).to_netcdf(root / "quarters.nc", engine="h5netcdf")
    page.open("climate.nc", "t2m")
    page.tick("step0.axis.time", "add-grid")
    page.find("#field-error", "Fill in “Regrid to”")
    page.fill({"step1.target": "22,5"})
    page.planned("lat 8")
    assert page.job()["steps"]["step1_regridded"] == "step1.regrid(22.5)"

    page.fill({"step1.target": "quarters.nc"})
    Select(page.find(key("step1.method"))).select_by_visible_text("Bilinear")
    page.planned("lat 2")
    [found] = client.job(page.start()).result().values()
    assert_allclose(found, climate().t2m.mean("time").interp(lat=[-30, 30], lon=[90, 270]), rtol=1e-6)

    page.fill({"step1.target": "nowhere.nc"})
    page.find(".step.named #field-error", "nowhere.nc")
    page.click(key("step1.remove"))
    assert "inputs" not in page.job()


def test_series_at_points_are_reduced_by_a_further_step(page, client, root):
    (root / "towns.csv").write_text("town;lat;lon\nOslo;59,9;10,7\nLima;-12,0;283,0\n")
    page.open("climate.nc", "t2m")
    page.click(key("add-points"))
    page.fill({"step0.target": "towns.csv", "step0.index": "town"})
    page.planned("town 2")
    page.click(key("add-step"))
    page.fill({"step1.of.0": "t2m_at_points"})
    page.tick("step1.op.max", "step1.axis.time")
    page.find(key("step1.axis.town"))
    [found] = client.job(page.start()).result().values()
    towns = {"lat": xr.Variable("town", [59.9, -12]), "lon": xr.Variable("town", [10.7, 283])}
    assert_allclose(found, climate().t2m.interp(towns).max("time"), rtol=1e-6)
    assert [row[0] for row in page.values()[1:]] == ["Oslo", "Lima"]


def test_means_over_shapes(page, client, root):
    ring = [[-20, 0], [110, 0], [110, 60], [-20, 60], [-20, 0]]
    north = {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"NAME": "North"}}
    shapes = {"type": "FeatureCollection", "features": [north | {"type": "Feature"}]}
    (root / "lands.geojson").write_text(json.dumps(shapes))
    page.open("climate.nc", "t2m")
    page.click(key("step0.add-shapes"))
    page.find("#field-error", "Give the file of the shapes")
    page.fill({"step0.key.1.shapes": "lands.geojson", "step0.key.1.by": "NAMES"})
    page.find(".keys #field-error", "NAME")
    page.fill({"step0.key.1.by": "NAME"})
    Select(page.find(key("step0.key.1.cover"))).select_by_visible_text("Whole, if their centre is inside")
    page.planned("shape 1")
    by = {"shapes": "lands.geojson", "by": "NAME", "cover": "center"}
    expected = client.reduce({"uri": "climate.nc", "variable": "t2m"}, "mean", groupby=by)
    assert_allclose(client.job(page.start()).result()["mean"], expected["mean"], rtol=0)
    assert page.drawn()
    page.click(key("step0.key.1.remove"))
    assert "groupby" not in page.job()
