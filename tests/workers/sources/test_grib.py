"""GRIB, held to cfgrib on files that ecCodes wrote."""

import itertools
import json
import pickle
import sys

import numpy as np
import pytest
import xarray as xr

from tests.support import direct
from tests.support.docs import examples
from tests.support.gribs import GRID, SHAPE, flat, message
from tests.support.sources import assert_reads, loaded, opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.sources import describe
from treefold_workers.storage import Access
from treefold_workers.storage.local_file import LocalFile

FIRST = "regular_ll_pl_grib1"
LAMBERT = {
    "gridType": "lambert",
    "Ni": 8,
    "Nj": 5,
    "jScansPositively": 1,
    "latitudeOfFirstGridPointInDegrees": 21.0,
    "longitudeOfFirstGridPointInDegrees": 237.0,
    **dict.fromkeys(["LaDInDegrees", "Latin1InDegrees", "Latin2InDegrees"], 38.5),
    "LoVInDegrees": 262.5,
    **dict.fromkeys(["DxInMetres", "DyInMetres"], 3000),
}


def write(folder, messages, name="a.grib"):
    (folder / name).write_bytes(b"".join(messages))


def assert_as_cfgrib(folder):
    with xr.open_dataset(folder / "a.grib", engine="cfgrib", indexpath="", decode_timedelta=True) as dataset:
        assert dataset.data_vars
        for name, expected in dataset.items():
            variable = opened(folder, "a.grib", variable=name)
            assert (variable.dims, variable.attrs["units"]) == (expected.dims, expected.units)
            values = read_decoded(pickle.loads(pickle.dumps(variable.source)))[0]
            np.testing.assert_array_equal(values, expected.values, strict=True)
            assert set(variable.coordinate_names()) == set(expected.coords)
            for key, coordinate in expected.coords.items():
                assert loaded(variable.sibling(key)).equals(coordinate.variable), key
    assert [path.name for path in folder.iterdir()] == ["a.grib"]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"sample": FIRST},
        {"sample": FIRST, "packing": "grid_second_order"},
        {"bitsPerValue": 11},
        {"bitsPerValue": 0, "decimalScaleFactor": 2},
        {"values": np.full(SHAPE, 3.5)},
        {"packing": "grid_ccsds", "bitsPerValue": 0, "decimalScaleFactor": 3},
        *({"packing": f"grid_{name}"} for name in ("ccsds", "jpeg", "ieee", "complex")),
        {
            "packing": "grid_png",
            "grid": GRID | {"Ni": 36, "iDirectionIncrementInDegrees": 1.0},
            "bitsPerValue": 24,
            "values": np.arange(180) // 50 / 3,
        },
        {"bitsPerValue": 24},
        {"packing": "grid_complex_spatial_differencing"},
    ],
    ids=str,
)
def test_packings(tmp_path, keys, gaps):
    write(tmp_path, [message(seed=hour, dataTime=100 * hour, gaps=gaps, **keys) for hour in (0, 6)])
    assert_as_cfgrib(tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"sample": "regular_gg_pl_grib2", "grid": {}},
        {"sample": "reduced_gg_pl_32_grib2", "grid": {}},
        {"sample": "rotated_ll_pl_grib2", "grid": {}},
        {"sample": "polar_stereographic_pl_grib2", "grid": {}},
        {"grid": LAMBERT},
        {"alternativeRowScanning": 1},
        {"stepUnits": 0, "step": 75},
        {"sample": "regular_ll_sfc_grib2", "shortName": "tp", "stepRange": "6-12"},
    ],
    ids=str,
)
def test_grids_and_steps(tmp_path, keys):
    write(tmp_path, [message(**keys)])
    assert_as_cfgrib(tmp_path)


@pytest.mark.parametrize("by_columns", [0, 1])
def test_each_value_keeps_its_place_in_any_order_of_scanning(tmp_path, by_columns):
    latitude, longitude = np.meshgrid(np.arange(60, 10, -10), np.arange(45, 5, -5), indexing="ij")
    grid = GRID | {"longitudeOfFirstGridPointInDegrees": 45.0, "longitudeOfLastGridPointInDegrees": 10.0}
    values = (100 * latitude + longitude).ravel("F" if by_columns else "C")
    write(tmp_path, [message(grid=grid, values=values, iScansNegatively=1, jPointsAreConsecutive=by_columns)])
    variable = opened(tmp_path, "a.grib")
    north, east = (variable.sibling(name).labels().values for name in variable.dims)
    assert (read_decoded(variable.source)[0] == 100 * north[:, None] + east).all()


@pytest.mark.parametrize("sample", [FIRST, "regular_ll_pl_grib2"])
def test_an_ensemble_in_any_order_with_fields_absent(tmp_path, sample):
    ensemble = {"productDefinitionTemplateNumber": 1} if sample != FIRST else {}
    axes = {"shortName": "tu", "number": (0, 3), "dataDate": (19991231, 20000101), "step": (0, 6)}
    places = list(itertools.product(*axes.values(), (500, 850)))
    order = np.random.default_rng(0).permutation(len(places))[:-3]
    keys = (dict(zip([*axes, "level"], places[n], strict=True)) for n in order)
    write(tmp_path, [message(sample, seed=n, **ensemble, **each) + bytes(n) for n, each in enumerate(keys)])
    assert_as_cfgrib(tmp_path)
    assert np.isnan(values_of(tmp_path, "a.grib", variable="t")).any()


def test_the_manuals_example(tmp_path):
    places = itertools.product((0, 1), (6, 12), (500, 850))
    keys = {"shortName": "t", "productDefinitionTemplateNumber": 1}
    write(
        tmp_path,
        [flat(sum(at), **keys, number=at[0], step=at[1], level=at[2]) for at in places],
        "ensemble.grib2",
    )
    job, _ = examples("docs/formats.md", "json")
    assert direct.run(json.loads(job.code), tmp_path).only[:, 0, 0].tolist() == [856.5, 862.5]


def test_a_file_of_many_kinds_opens_whole(tmp_path):
    surface = {"sample": "regular_ll_sfc_grib2"}
    unnamed = {"discipline": 209, "parameterCategory": 9}
    messages = [
        *(flat(level, shortName="t", level=level) for level in (500, 850)),
        flat(5, shortName="z", level=500, sample=FIRST),
        flat(1, shortName="t", **surface),
        flat(2, shortName="2t", **surface),
        flat(10, shortName="10u", **surface),
        *(flat(n, **surface, **unnamed, parameterNumber=n) for n in (7, 8)),
        message("regular_gg_sfc_grib2", {}, shortName="msl"),
    ]
    write(tmp_path, [b"TTAA00 KWBC 010000\r\r\n", *messages])
    found = describe("a.grib", Access((str(tmp_path),)))["variables"]
    data = {name for name, entry in found.items() if entry["role"] == "data"}
    assert data == {
        "t_isobaricInhPa",
        "t_surface",
        "z",
        "t2m",
        "u10",
        "msl",
        "unknown_209_9_7",
        "unknown_209_9_8",
    }
    np.testing.assert_array_equal(values_of(tmp_path, "a.grib", variable="z")[:, 0, 0], [np.nan, 5])
    for name, height in ("t2m", 2), ("u10", 10):
        assert (
            opened(tmp_path, "a.grib", variable=name).sibling(f"heightAboveGround_{name}").labels()[0]
            == height
        )
    job = {
        "source": "a.grib",
        "of": "t_isobaricInhPa - t_surface",
        "op": "mean",
        "sel": {"isobaricInhPa": 850},
    }
    assert direct.run(job, tmp_path).only == 849


def test_analyses_beside_forecasts_have_no_step(tmp_path):
    era5 = {"sample": "regular_ll_sfc_grib1"}
    analyses = [flat(hour, shortName="2t", dataTime=100 * hour, **era5) for hour in (6, 7, 8)]
    write(tmp_path, [*analyses, *(flat(n, shortName="tp", dataTime=600, step=n, **era5) for n in (1, 2))])
    assert values_of(tmp_path, "a.grib", variable="t2m")[:, 0, 0].tolist() == [6, 7, 8]
    job = {"source": {"uri": "a.grib", "variable": "tp"}, "op": "sum", "axis": ["time", "step"]}
    assert (direct.run(job, tmp_path).only == 3).all()


def test_fields_that_share_a_message_and_its_bitmap(tmp_path):
    def sections(content):
        position = 16
        while position < len(content) - 4:
            yield (section := content[position : position + int.from_bytes(content[position : position + 4])])
            position += len(section)

    u, v = (message(shortName=name, gaps=True, values=np.arange(40.0) + ord(name)) for name in "uv")
    write(tmp_path, [u, v], "apart.grib")
    second = [b"\0\0\0\6\6\xfe" if each[4] == 6 else each for each in sections(v) if each[4] >= 4]
    body = b"".join([*sections(u), *second, b"7777"])
    write(tmp_path, [u[:8], (16 + len(body)).to_bytes(8), body])
    for name in "uv":
        np.testing.assert_array_equal(
            *(values_of(tmp_path, f"{n}.grib", variable=name) for n in ("a", "apart"))
        )


def test_a_message_of_the_first_edition_past_16_mib(tmp_path):
    grid = GRID | {"Ni": 2100, "Nj": 2100, "ijDirectionIncrementGiven": 0}
    large = message(FIRST, grid, np.arange(2100**2) % 7, bitsPerValue=32, shortName="u")
    assert len(large) > 2**24
    write(tmp_path, [large, flat(4, sample=FIRST, shortName="t")])
    assert (values_of(tmp_path, "a.grib", variable="t") == 4).all()
    assert (values_of(tmp_path, "a.grib", variable="u").ravel() == np.arange(2100**2) % 7).all()


def test_a_field_that_comes_twice_spoils_only_its_variable(tmp_path):
    write(tmp_path, [flat(1, shortName="t"), flat(2, shortName="u"), flat(3, shortName="t")])
    with refused("invalid_request", "'t' comes twice", "2020-01-01"):
        opened(tmp_path, "a.grib", variable="t")
    assert (values_of(tmp_path, "a.grib", variable="u") == 2).all()


@pytest.mark.parametrize("sample", [FIRST, "regular_ll_pl_grib2"])
def test_no_message_is_lost_unnoticed(tmp_path, sample):
    first, second = (message(sample, step=step) for step in (0, 6))
    cut = [[first, second[:length]] for length in (5, 20, 100, len(second) - 1)]
    for number, messages in enumerate([*cut, [first, b"X", second[1:]], [first[:-9], second]]):
        write(tmp_path, messages, f"{number}.grib")
        with refused("unreadable_source", "truncated"):
            opened(tmp_path, f"{number}.grib")


PLACES = list(itertools.product("tu", (500, 850), range(3, 21, 3)))


@pytest.fixture(scope="module")
def forecast():
    return [flat(level + step, shortName=name, level=level, step=step) for name, level, step in PLACES]


def write_index(folder, name, messages, places=PLACES):
    starts = itertools.accumulate(map(len, messages), initial=0)
    lines = []
    for number, (start, content, (param, level, step)) in enumerate(
        zip(starts, messages, places, strict=False), 1
    ):
        mars = {
            "date": "20200101",
            "time": "0000",
            "levtype": "pl",
            "levelist": str(level),
            "step": str(step),
        }
        noaa = f"{number}:{start}:d=2020010100:{param}:{level} mb:{step} hour fcst:"
        ecmwf = json.dumps(mars | {"param": param, "_offset": start, "_length": len(content)})
        lines.append(noaa if name.endswith(".idx") else ecmwf)
    (folder / name).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("index", ["a.grib.idx", "a.index"])
def test_an_index_spares_the_scan(tmp_path, forecast, index, monkeypatch):
    def read_into(self, start, out):
        starts.extend([start] * (len(out) > 8))
        own(self, start, out)

    write(tmp_path, forecast)
    write_index(tmp_path, index, forecast)
    starts, own = [], LocalFile.read_into
    monkeypatch.setattr(LocalFile, "read_into", read_into)
    variable = opened(tmp_path, "a.grib", variable="u")
    assert set(starts) == {n * len(forecast[0]) for n in (0, 12, 23)}
    assert (read_decoded(variable.source)[0][..., 0, 0] == np.add.outer(range(3, 21, 3), (850, 500))).all()


@pytest.mark.parametrize("index", ["a.grib.idx", "a.index"])
def test_an_index_that_is_out_of_date_gives_no_wrong_value(tmp_path, forecast, index):
    for messages, places in (forecast[:5], PLACES), (forecast, PLACES[::-1]), ([b"x" * 99] * 24, PLACES):
        write(tmp_path, forecast)
        write_index(tmp_path, index, messages, places)
        assert values_of(tmp_path, "a.grib", variable="u")[-1, :, 0, 0].tolist() == [868, 518]
    write(tmp_path, [forecast[n] for n in (0, 2, 1, *range(3, 24))])
    write_index(tmp_path, index, forecast)
    with refused("unreadable_source", "The index beside"):
        values_of(tmp_path, "a.grib", variable="t")


def test_from_a_bucket(tmp_path, forecast, s3):
    write(tmp_path, forecast)
    write(tmp_path, forecast, "b.grib")
    write_index(tmp_path, "b.index", forecast)
    root = s3.new_bucket()
    s3.upload(tmp_path, root)
    for name in "a.grib", "b.grib":
        assert_reads(opened(root, name, variable="u").source, values_of(tmp_path, "a.grib", variable="u"), 3)


def test_without_the_extra(tmp_path, monkeypatch):
    write(tmp_path, [message()])
    monkeypatch.setitem(sys.modules, "eccodes", None)
    with refused("unreadable_source", "needs eccodes", 'pip install ".[grib]"'):
        opened(tmp_path, "a.grib")
