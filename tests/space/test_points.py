"""`interp` against xarray's, and stations from CSV files."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import direct
from tests.support.grids import field, refusal, scene, value, write
from treefold_engine.job import parse_job
from treefold_engine.settings import PlanSettings
from treefold_workers.storage import Access
from treefold_workers.tasks import prepare

DATA = field(np.arange(90, -91, -10), np.arange(0, 360, 10), days=5, gaps=0.02)
CLEAN = 'name,lat,lon\nZürich,47.38,8.54\nNA,-22.56,17.08\n"Lima, Peru",-12.05,282.96\n'
SITES = xr.Dataset(
    {"lat": ("name", [47.38, -22.56, -12.05]), "lon": ("name", [8.54, 17.08, 282.96])},
    {"name": ["Zürich", "NA", "Lima, Peru"]},
)
AT_SITES = "v.interp(lat=sites.lat, lon=sites.lon)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("points")
    write(root, "a.nc", DATA, (5, 4, 6))
    return root


def at_sites(root, content, of=AT_SITES):
    (root / "sites.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"source": "a.nc", "inputs": {"sites": {"uri": "sites.csv", "index": "name"}}, "of": of}


@pytest.mark.parametrize(
    "keys",
    [
        {"lat": 12.5},
        {"lat": [95, 12.5, -3], "lon": [301.5, 7]},
        {"lon": 33, "time": ["2001-01-31T06:00", "2000-01-01", "2001-02-02T18:00"]},
        {"lat": 5, "lon": 14, "time": "2001-02-01T12:00"},
        {"lat": [12.5, 15, 88], "method": "nearest"},
    ],
)
def test_labels_that_are_written_out(folder, keys):
    found = value(folder, "a.nc", f"v.interp({', '.join(f'{k}={v!r}' for k, v in keys.items())})")
    xr.testing.assert_allclose(found, DATA.interp(**keys), rtol=1e-13)


def test_longitudes_wrap_on_a_global_grid_alone(folder):
    found = value(folder, "a.nc", "v.interp(lon=[-2.5, 357.5, -170])")
    assert_allclose(found[..., 0], 0.25 * DATA[..., -1] + 0.75 * DATA[..., 0])
    assert_array_equal(found[..., 1:], np.stack([found[..., 0], DATA.sel(lon=190)], axis=-1))
    region = value(folder, "a.nc", "v.sel(lon=slice(340, 20)).interp(lon=[-2.5, 100])")
    assert_array_equal(region[..., 0], found[..., 0])
    assert region[..., 1].isnull().all()


def test_a_track_takes_each_point_at_its_own_time(folder):
    rows = "name,lat,lon,when\na,1,2,31.01.2001 06:00\nb,33,41,2 Feb 2001\nc,,41,2.2.2001\n"
    found = direct.run(at_sites(folder, rows, AT_SITES[:-1] + ", time=sites.when)"), folder).only
    expected = [
        DATA.interp(lat=1, lon=2, time="2001-01-31T06"),
        DATA.interp(lat=33, lon=41, time="2001-02-02"),
    ]
    assert_allclose(found, [*expected, np.nan])
    moving = value(folder, "a.nc", "v.interp(lat=time.day + 0.5)")
    assert_allclose(moving, DATA.interp(lat=DATA.time.dt.day + 0.5))


def test_a_column_is_reduced_like_any_array(tmp_path):
    (tmp_path / "a.csv").write_text("town;people\nA;1 408\nB;12\nTotal;1 420\n")
    assert direct.run({"source": {"uri": "a.csv", "variable": "people"}, "op": "sum"}, tmp_path).only == 1420


def test_stations_read_only_their_chunks(folder):
    job = at_sites(folder, CLEAN)
    prepared = prepare(parse_job(job), Access((str(folder),)), PlanSettings())
    chunks = 4  # Lima lies between two.
    (reports,) = direct.execute(prepared, str(folder / "stations.zarr"))
    assert (
        sum(report.bytes_read for report in reports) == prepared.plan.bytes_read == chunks * (5 * 4 * 6 * 8)
    )


def test_places_on_a_projected_grid(tmp_path):
    y, x = np.indices((8, 8))
    source = scene(tmp_path, "a.tif", 3.0 * x + y, "EPSG:32633", 400e3, 5.8e6, 30)
    lon, lat = pyproj.Proj("EPSG:32633")(400e3 + 15 + 30 * 2.25, 5.8e6 - 15 - 30 * 4.5, inverse=True)
    (tmp_path / "s.csv").write_text(f"id,lat,lon\n007,{lat},{lon}\n008,0,0\n")
    found = value(tmp_path, source, "band_1.interp(lat=s.lat, lon=s.lon)", s="s.csv")
    assert_allclose(found, [11.25, np.nan])
    assert found.dims == ("row",) and list(found.id.values) == ["007", "008"]


EUROPEAN = (
    "Name;Latitude;Longitude\r\nZürich;47,38;8,54\r\nNA;-22,56;17,08\r\nLima, Peru;\u221212,05;282,96\r\n"
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN.encode("utf-8-sig"),
        CLEAN + "Total,12.77,308.58\n\nSource: the weather service\n",
        "sep=;\r\n" + EUROPEAN,
        "Stations, as of May;;\r\n;;\r\n" + EUROPEAN.replace("\r\n", ";\r\n;;;\r\n"),
        EUROPEAN.replace(";", "\t").encode("utf-16"),
        "# Made by hand, in 2020, by us\n\n"
        + CLEAN.replace(",", ", ").replace(",  P", ", P").replace("\n", "\r"),
        'name,lat,lon\nZürich,"47,38","8,54"\nNA,"-22,56","17,08"\n"Lima, Peru","-12,05","282,96"',
        ",name,lat,lon\n" + "".join(f"{k},{row}\n" for k, row in enumerate(CLEAN.splitlines()[1:])),
    ],
)
def test_a_file_as_people_save_it(folder, content):
    found = direct.run(at_sites(folder, content), folder).labelled
    xr.testing.assert_allclose(found, DATA.interp(lat=SITES.lat, lon=SITES.lon), rtol=1e-13)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8 in line 2"),
        (CLEAN.replace("17.08", "17°E"), "line 3, 'lon'"),
        (CLEAN.replace(".", ","), "semicolons"),
        (CLEAN.replace("NA", "Zürich"), "as in line 2"),
        (CLEAN.partition("\n")[2], "Add a header"),
        (CLEAN.replace("lon", "lat"), "two columns"),
        ("name\tlat\tlon\na\t47,380\t8,540\n", "mark thousands"),
        ("name,lat,lon\na,01/02/2001,3\n", "two dates"),
        ("name,lat,lon\n", "no rows"),
    ],
)
def test_a_file_that_is_unclear_is_refused_with_the_cause(folder, content, words):
    assert words in refusal(folder, at_sites(folder, content), "unreadable_source")


@pytest.mark.parametrize(
    ("of", "words"),
    [
        ("v.interp(lats=3)", "'lat'"),
        ("v.interp(time=3)", "dates as text"),
        ("v.interp(lat=time.rename(time='t'))", "those to interpolate at"),
        ("v.interp(lat=3, method='cubic')", "'linear' or 'nearest'"),
        ("v.isel(lat=[1, 1]).interp(lat=3)", "repeat"),
    ],
)
def test_mistakes_are_named(folder, of, words):
    assert words in refusal(folder, {"source": "a.nc", "of": of})
