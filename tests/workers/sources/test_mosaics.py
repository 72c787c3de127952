"""GeoTIFFs on one lattice whose edges differ, against rasterio's merge."""

import numpy as np
import pytest
import rasterio
from rasterio.merge import merge

from tests.support import direct
from tests.support.sources import geotiff, loaded, opened, refused
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.views import select
from treefold_workers.sources import placed

BY_DATE = {"concat": "time", "labels": "%Y%m%d"}


def with_nan(source):
    values, missing = read_decoded(source)
    return np.where(missing, np.nan, values)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("dtype", "nodata", "overlap"),
    [("u1", 0, None), ("u1", None, None), ("f4", np.nan, None), ("i2", 3, "last")],
)
def test_each_date_is_a_mosaic_on_the_union(tmp_path, monkeypatch, dtype, nodata, overlap):
    monkeypatch.setattr(placed, "_FILES_AT_ONCE", 2)
    rng, dates = np.random.default_rng(1), {}
    for number, day in enumerate([2, 1, 2, 3, 2, 3]):
        values = rng.choice([0, 3, 255, np.nan if dtype == "f4" else 9], rng.integers(4, 12, 2)).astype(dtype)
        path = tmp_path / f"{number}_2020010{day}.tif"
        dates.setdefault(day, []).append(geotiff(path, values, *rng.integers(-4, 5, 2), nodata))
    whole, place = merge(list(tmp_path.glob("*.tif")))
    options = {
        "bounds": rasterio.transform.array_bounds(*whole.shape[1:], place),
        "method": overlap or "first",
    }
    expected = np.concatenate([merge(dates[day], dtype="f8", nodata=-1, **options)[0] for day in (1, 2, 3)])
    expected[expected == -1] = np.nan

    variable = opened(tmp_path, "*.tif", overlap=overlap, **BY_DATE)
    np.testing.assert_equal(with_nan(variable.source), expected)
    steps = tuple(range(length)[::step] for length, step in zip(expected.shape, (1, -3, 5), strict=True))
    np.testing.assert_equal(with_nan(select(variable.source, steps)), expected[:, ::-3, ::5])
    assert loaded(variable.sibling("x")).values.tolist() == [
        place.c + 15 + 30 * n for n in range(whole.shape[2])
    ]
    assert loaded(variable.sibling("y")).values[0] == place.f - 15
    assert variable.sibling("spatial_ref").attrs["GeoTransform"] == " ".join(map(repr, place.to_gdal()))
    source = {"uri": "*.tif", "overlap": overlap, **BY_DATE}
    found = direct.run({"source": source, "op": ["sum", "count"], "axis": ["y", "x"]}, tmp_path)
    assert found["sum"].tolist() == np.nansum(expected, (1, 2)).tolist()
    assert found["count"].tolist() == np.isfinite(expected).sum((1, 2)).tolist()


def test_each_tile_has_its_own_scale_and_all_have_one_unit(tmp_path):
    geotiff(tmp_path / "a.tif", np.array([[1, 0, 3]], "u1"), nodata=0, scales=[2], units=["m"])
    geotiff(tmp_path / "b.tif", np.array([[5, 6, 7]], "i2"), column=1, units=["m"])
    assert with_nan(opened(tmp_path, "*.tif", overlap="first").source).tolist() == [[2, 5, 6, 7]]
    geotiff(tmp_path / "c.tif", np.array([[8]], "i2"), column=4, units=["km"])
    with refused("invalid_request", "c.tif", "'km'"):
        opened(tmp_path, "*.tif", overlap="first")
    in_metres = opened(tmp_path, "*.tif", overlap="first", units="m")
    assert with_nan(in_metres.source).tolist() == [[2, 5, 6, 7, 8000]]


def test_without_dates_only_tiles_are_a_mosaic(tmp_path):
    ones = np.ones((1, 4), "u1")
    geotiff(tmp_path / "a.tif", ones)
    geotiff(tmp_path / "b.tif", 2 * ones, column=3)
    assert with_nan(opened(tmp_path, "*.tif").source).tolist() == [[1, 1, 1, 1, 2, 2, 2]]
    assert opened(tmp_path, "*.tif", concat="scene").shape == (2, 1, 7)
    geotiff(tmp_path / "b.tif", ones, column=1)
    with refused("invalid_request", "a.tif", "b.tif", "same ground"):
        opened(tmp_path, "*.tif")
    geotiff(tmp_path / "s/20200101.tif", ones)
    geotiff(tmp_path / "s/20200102.tif", ones, column=3)
    with refused("invalid_request", "20200102.tif", "`concat`"):
        opened(tmp_path, "s/*.tif")


def test_a_folder_for_each_date_and_a_file_for_each_band(tmp_path):
    for name, value, column in [
        ("01/red", 1, 0),
        ("01/nir", 3, 0),
        ("17/red", 2, 1),
        ("17/nir", 8, 1),
        ("20/red", 9, 0),
    ]:
        geotiff(
            tmp_path / f"202001{name}.tif", np.full((1, 2), value, "u2"), 0, column, descriptions=[name[3:]]
        )
    job = {
        "source": "{time:%Y%m%d}/{variable}.tif",
        "of": "(nir - red) / (nir + red)",
        "op": "max",
        "axis": "time",
    }
    assert direct.run(job, tmp_path).only.tolist() == [[0.5, 0.6, 0.6]]
    by_description = job | {"source": {"uri": "*/*.tif", **BY_DATE}}
    assert direct.run(by_description, tmp_path).only.tolist() == [[0.5, 0.6, 0.6]]
    with refused("invalid_request", "which band"):
        opened(tmp_path, "*/*.tif", variable="band_1", **BY_DATE)


def test_a_band_is_missing_in_the_scenes_that_lack_it(tmp_path):
    bands = np.arange(1, 4, dtype="u1").reshape(3, 1, 1)
    geotiff(tmp_path / "20200101.tif", bands[:2], descriptions=["red", "nir"])
    geotiff(tmp_path / "20200102.tif", bands[1:] * 10, descriptions=["swir", "Red"])
    for name, expected in {"band_1": [1, 30], "nir": [2, np.nan], "swir": [np.nan, 20]}.items():
        np.testing.assert_equal(
            with_nan(opened(tmp_path, "*.tif", variable=name, **BY_DATE).source).ravel(), expected
        )
    every = direct.run({"source": {"uri": "*.tif", "variables": "*", **BY_DATE}, "op": "sum"}, tmp_path)
    assert [every[name] for name in ("band_1", "band_2", "swir")] == [31, 2, 20]


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(
    ("job", "expected", "is_sparing"),
    [
        ({"of": "band_1", "op": "sum"}, 12, True),
        ({"of": "band_1", "op": "mean", "isel": {"time": [1, 0, 0], "x": {"step": 2}}}, 7 / 3, True),
        ({"of": "(band_1 - 1) / (band_1 + 1)", "op": "max"}, 2 / 3, True),
        ({"of": "band_1", "op": "argmax"}, 2 * 2001 * 4002 - 2, True),
        ({"of": "fillna(band_1, 1)", "op": "sum"}, 2 * 2001 * 4002 + 8, False),
        ({"of": "isnan(band_1)", "op": "sum"}, 2 * 2001 * 4002 - 4, False),
        ({"of": "band_1", "op": "max", "skipna": False}, np.nan, False),
    ],
)
def test_what_lies_in_no_file_is_passed_over_where_it_cannot_count(
    tmp_path, monkeypatch, dtype, job, expected, is_sparing
):
    geotiff(tmp_path / "20200101.tif", np.full((1, 2), 1, dtype))
    geotiff(tmp_path / "20200102.tif", np.full((1, 2), 5, dtype), 2000, 4000)
    counts, assemble = [], placed._assembled
    monkeypatch.setattr(placed, "_assembled", lambda *given: counts.append(given[-1]) or assemble(*given))
    found = direct.run({"source": "{time:%Y%m%d}.tif", **job}, tmp_path).only
    np.testing.assert_allclose(found, expected, rtol=1e-7)
    assert (counts.count(0) < 3) == is_sparing
