"""GeoTIFF, held to what rasterio reads."""

import os
import sys

import numpy as np
import pytest
import rasterio

from tests.support.scenes import TRANSFORM, UTM, bands, write_scene
from tests.support.sources import assert_reads, loaded, opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.sources import describe
from treefold_workers.storage import Access

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16}
STRIPS = {"blockysize": 8}


def assert_as_rasterio(folder, name="a.tif"):
    with rasterio.open(folder / name) as file:
        for band in file.indexes:
            expected = file.read(band, masked=True)
            if (file.scales[band - 1], file.offsets[band - 1]) != (1, 0):
                expected = expected * file.scales[band - 1] + file.offsets[band - 1]
            values, missing = read_decoded(opened(folder, name, variable=f"band_{band}").source)
            assert (missing == np.ma.getmaskarray(expected) | np.isnan(expected.data)).all()
            assert (values[~missing] == expected.data[~missing]).all()


@pytest.mark.parametrize("blocks", [TILES, STRIPS], ids=["tiles", "strips"])
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("compress", ["none", "deflate", "lzw", "zstd"])
def test_layouts_codecs_and_predictors(tmp_path, blocks, interleave, compress):
    cases = [("uint8", 1), ("int16", 2), ("uint32", 2), ("float32", 3), ("float64", 2), ("float64", 3)]
    rng = np.random.default_rng(len(f"{blocks}{interleave}{compress}"))
    for dtype, predictor in cases:
        values = bands(dtype=dtype)
        options = {"bigtiff": rng.choice(["yes", "no"]), "endianness": rng.choice(["little", "big"])}
        options |= {} if compress == "none" else {"predictor": predictor}
        write_scene(tmp_path / dtype, values, interleave=interleave, compress=compress, **blocks, **options)
        band = rng.integers(3)
        assert_reads(opened(tmp_path, dtype, variable=f"band_{band + 1}").source, values[band], count=3)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", {"compress": "packbits"}),
        ("int8", {"compress": "lzma"}),
        ("int16", {"compress": "lerc_deflate", **TILES}),
        ("uint8", {"compress": "webp", "webp_lossless": True, **TILES}),
        ("uint8", {"compress": "jpeg", **TILES}),
        ("uint8", {"nbits": 1}),
        ("uint8", {"nbits": 1, "compress": "ccittfax4", "interleave": "band"}),
        ("float32", {"compress": "lerc", "max_z_error": 0.5}),
        ("uint16", {"nbits": 12, "compress": "deflate"}),
        ("float32", {"nbits": 16}),
        ("complex64", {"compress": "zstd"}),
        ("int16", {"dtype": "complex_int16"}),
    ],
)
def test_rarer_encodings(tmp_path, dtype, options):
    values = bands(dtype=dtype)
    write_scene(tmp_path / "a.tif", values % 2 if options.get("nbits") == 1 else values, **options)
    assert_as_rasterio(tmp_path)


def test_inks_give_red_green_and_blue(tmp_path):
    write_scene(tmp_path / "a.tif", bands(4, "uint8"), photometric="cmyk", **STRIPS)
    assert_as_rasterio(tmp_path)


def random_options(rng):
    def one(*choices):
        return choices[rng.integers(len(choices))]

    compress = one("none", "deflate", "lzw", "zstd", "packbits", "lzma", "lerc", "lerc_zstd", "jpeg", "webp")
    dtype = one("uint8", "uint8", "int8", "uint16", "int16", "uint32", "int64", "float32", "float64")
    dtype = "uint8" if compress in ("jpeg", "webp") or (dtype == "int64" and "lerc" in compress) else dtype
    count = one(3, 4) if compress == "webp" else one(1, 2, 3, 4)
    options = {"compress": compress, "bigtiff": one("yes", "no"), "sparse_ok": one(True, False)}
    options |= one(TILES, STRIPS) | {"interleave": "pixel" if compress == "webp" else one("pixel", "band")}
    options |= {"endianness": "little" if "lerc" in compress else one("little", "big")}
    if compress in ("none", "deflate", "lzw", "zstd"):
        depths = {"uint8": (1, 2, 7), "uint16": (9, 12), "uint32": (17, 24), "float32": (16,)}.get(dtype, ())
        predictors = () if compress == "none" else (2, 3) if "float" in dtype else (2,)
        options |= one({}, *({"nbits": n} for n in depths), *({"predictor": n} for n in predictors))
    if compress == "jpeg" and count == 3 and options["interleave"] == "pixel":
        options |= {"photometric": "ycbcr", "blockysize": 16}
    elif count in (2, 4):
        options["alpha"] = one("yes", "yes", "premultiplied", "unspecified")
    options["nodata"] = one(None, None, 0, 1)
    values = bands(count, dtype, (37, 45), rng.integers(99))
    values = values % 2 ** options["nbits"] if options.get("nbits", 8) < 8 else values
    values[:, 16:32] = values[-1, :3] = values[0, :, 5] = options["nodata"] or 0
    gaps = one({}, {}, {"mask": values[0] % 3 > 0}, {"tags": {"NODATA_VALUES": " ".join("0" * count)}})
    return values, options | ({} if dtype == "int64" else gaps)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
@pytest.mark.parametrize("seed", range(120))
def test_random_creation_options(tmp_path, seed):
    values, options = random_options(np.random.default_rng(seed))
    write_scene(tmp_path / "a.tif", values, **options)
    assert_as_rasterio(tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("nodata", [-3.4e38, -3.40282e38, 3.4e38, 1e38, 9.96921e36, -9999, 0.1, 0])
def test_values_near_nodata(tmp_path, dtype, nodata):
    most = np.finfo("float32").max
    near = nodata * (1 + np.arange(-20, 21) * 5e-8)
    values = np.array([*near, -most, most, 3e38, -1e36, -1e30, 1e-40, 50, np.inf, -np.inf]).astype(dtype)
    write_scene(tmp_path / "a.tif", values[None, None], nodata=nodata, endianness="big")
    assert_as_rasterio(tmp_path)


def test_a_nodata_value_with_a_fraction_on_integers(tmp_path):
    write_scene(tmp_path / "a.tif", bands(1, "int16"), nodata=7.5)
    assert_as_rasterio(tmp_path)


@pytest.mark.parametrize("name", ["a.TFW", "A.Tfw", "a.tif.AUX.XML", "A.TIF.Aux.xml"])
def test_sidecars_in_any_letter_case(tmp_path, name):
    values, usual = bands(1), name.lower()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        write_scene(tmp_path / "a.tif", values, values[0] > 9, profile="baseline", tfw=usual == "a.tfw")
    (tmp_path / "a.tif.msk").rename(tmp_path / "a.tif.Msk")
    (tmp_path / usual).rename(tmp_path / name)
    variable = opened(tmp_path, "a.tif")
    assert loaded(variable.sibling("x")).values[0] == TRANSFORM.c + 5
    assert (read_decoded(variable.source)[1] == (values[0] <= 9)).all()


def test_gdal_opens_no_file_that_the_metadata_names(tmp_path):
    (root := tmp_path / "root").mkdir()
    write_scene(outside := tmp_path / "outside.tif", bands(1))
    write_scene(root / "a.tif", bands(4, "uint8"), compress="lerc", alpha="yes")
    with rasterio.open(root / "a.tif", "r+") as file:
        file.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(outside))
    os.utime(outside, (0, 1))
    read_decoded(opened(root, "a.tif", variable="band_1").source)
    assert outside.stat().st_atime == 0


def stack(folder, *scenes):
    """Each band is a description and the value of all its pixels."""
    for number, scene in enumerate(scenes):
        values = np.array([value for _, value in scene], "uint8")[:, None, None]
        write_scene(folder / f"s{number}.tif", values, properties={"descriptions": [d for d, _ in scene]})
    return lambda name: values_of(folder, "s*.tif", concat="scene", variable=name).ravel().tolist()


@pytest.mark.parametrize(
    "second",
    [
        [("nir", 2), ("red", 1)],
        [("blue", 3), ("NIR", 2), ("Red", 1)],
        [("red", 1), ("", 2)],
        [("", 1), ("", 2)],
    ],
)
def test_bands_are_matched_by_description(tmp_path, second):
    read = stack(tmp_path, [("red", 1), ("nir", 2)], second)
    assert read("red") == read("band_1") == [1, 1]
    assert read("nir") == read("band_2") == [2, 2]


def test_dates_in_descriptions_do_not_keep_bands_apart(tmp_path):
    read = stack(tmp_path, [("20200105_B4", 1), ("20200105_B8", 2)], [("20210203_B8", 2), ("20210203_B4", 1)])
    assert read("band_1") == [1, 1]


@pytest.mark.parametrize(
    "scenes",
    [
        ([("B04", 1)], [("B08", 2)]),
        ([("red", 1), ("nir", 2)], [("", 2), ("", 1)], [("nir", 2), ("red", 1)]),
        ([("", 1), ("", 2)], [("red", 1), ("nir", 2)], [("nir", 2), ("red", 1)]),
        ([("", 1), ("nir", 2)], [("nir", 2), ("", 1)]),
    ],
)
def test_bands_that_cannot_be_matched(tmp_path, scenes):
    with refused("invalid_request", "s1.tif", "same description"):
        stack(tmp_path, *scenes)("band_1")


def test_a_description_that_two_bands_share(tmp_path):
    read = stack(tmp_path, *[[("t", 1), ("t", 2)]] * 2)
    assert read("band_2") == [2, 2]
    with refused("invalid_request", "band_1 or band_2"):
        read("t")


def test_a_cloud_optimised_file_and_its_overviews(tmp_path):
    values = bands(1, shape=(300, 400))
    write_scene(tmp_path / "a.tif", values, values[0] > 9, driver="COG", blocksize=128)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.overviews(1)
    assert_as_rasterio(tmp_path)
    variables = describe("a.tif", Access((str(tmp_path),)))["variables"]
    assert [name for name, entry in variables.items() if entry["role"] == "data"] == ["band_1"]


@pytest.mark.parametrize("point", ["Area", "Point"])
def test_coordinates_and_attributes(tmp_path, point):
    properties = {
        "scales": [1e-4, 1],
        "offsets": [-0.1, 0],
        "units": ["1", "K"],
        "descriptions": ["red", "t"],
    }
    write_scene(tmp_path / "a.tif", bands(2), properties=properties, nodata=7)
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT=point)
    assert_as_rasterio(tmp_path)
    variable = opened(tmp_path, "a.tif", variable="band_1")
    assert (variable.dims, variable.coordinate_names()) == (("y", "x"), ["y", "x", "spatial_ref"])
    assert (variable.attrs["long_name"], variable.attrs["units"]) == ("red", "1")
    with rasterio.open(tmp_path / "a.tif") as file:
        assert loaded(variable.sibling("x")).values.tolist() == [file.xy(0, n)[0] for n in range(70)]
        assert loaded(variable.sibling("y")).values.tolist() == [file.xy(n, 0)[1] for n in range(50)]
    assert rasterio.CRS.from_wkt(variable.sibling(variable.attrs["grid_mapping"]).attrs["crs_wkt"]) == UTM


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("uint16", 0), ("uint16", None), ("int16", -9999), ("float32", np.nan), ("float32", -3.4028235e38)],
)
@pytest.mark.parametrize("blocks", [TILES, STRIPS], ids=["tiles", "strips"])
def test_nodata_and_sparse_blocks(tmp_path, dtype, nodata, blocks):
    values = bands(2, dtype)
    values[:, 16:32] = values[0, 3, 4] = nodata or 0
    nodata = nodata and float(values[0, 3, 4])
    write_scene(tmp_path / "a.tif", values, nodata=nodata, sparse_ok=True, **blocks)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert file.get_tag_item(f"BLOCK_OFFSET_0_{16 // blocks['blockysize']}", "TIFF", 1) is None
    assert_as_rasterio(tmp_path)


def test_a_nodata_value_that_no_float_holds(tmp_path):
    import tifffile

    most = 2**64 - 1
    values = np.array([[most, most - 1]], "uint64")
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, str(most))])
    assert read_decoded(opened(tmp_path, "a.tif").source)[1].tolist() == [[True, False]]


@pytest.mark.parametrize("internal", [True, False])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_masks(tmp_path, internal, dtype):
    values = bands(dtype=dtype)
    values[:, 0, :2] = 0, np.iinfo("uint8" if dtype == "uint8" else "int32").max
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        write_scene(tmp_path / "a.tif", values, values[1] // 20 != 2, **TILES)
    assert (tmp_path / "a.tif.msk").exists() != internal
    assert_as_rasterio(tmp_path)


@pytest.mark.parametrize(
    "options", [{"alpha": "yes"}, {"alpha": "yes", "nodata": 5}, {"alpha": "unspecified"}]
)
@pytest.mark.filterwarnings("ignore::rasterio.errors.NodataShadowWarning")
def test_an_alpha_band(tmp_path, options):
    values = bands(4, "uint8")
    values[3, :9] = 0
    write_scene(tmp_path / "a.tif", values, photometric="rgb", **options)
    assert_as_rasterio(tmp_path)


@pytest.mark.parametrize("sidecar", ["a.tif.aux.xml", "a.tfw"])
def test_sidecars_count_and_stay_under_the_roots(tmp_path, sidecar):
    (root := tmp_path / "root").mkdir()
    write_scene(root / "a.tif", bands(1), profile="baseline", tfw="yes", nodata=7)
    if sidecar == "a.tfw":
        (root / "a.tif.aux.xml").unlink()
    assert_as_rasterio(root)
    assert loaded(opened(root, "a.tif").sibling("x")).values[0] == TRANSFORM.c + 5
    (root / sidecar).rename(tmp_path / sidecar)
    (root / sidecar).symlink_to(tmp_path / sidecar)
    with refused("forbidden", sidecar):
        opened(root, "a.tif")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"crs": "EPSG:32634"}, "is in EPSG:32634"),
        ({"crs": None}, "no projection"),
        ({"transform": TRANSFORM @ rasterio.Affine.translation(0.05, 0)}, "do not coincide"),
        ({"transform": TRANSFORM @ rasterio.Affine.scale(1, 2)}, "do not coincide"),
        ({"transform": TRANSFORM @ rasterio.Affine.rotation(5)}, "another grid"),
    ],
)
def test_scenes_that_do_not_fit(tmp_path, options, words):
    write_scene(tmp_path / "s1.tif", bands(1))
    write_scene(tmp_path / "s2.tif", bands(1), **options)
    with refused("invalid_request", "s2.tif", words):
        opened(tmp_path, "s*.tif", concat="scene")


def test_scenes_that_were_probably_meant_to_be_stacked(tmp_path):
    for name in ("s1.tif", "s2.tif"):
        write_scene(tmp_path / name, bands(1))
    with refused("invalid_request", "s1.tif", "s2.tif", "`concat`"):
        opened(tmp_path, "s*.tif")
    assert not opened(tmp_path, "s*.tif", concat="scene").warnings


def test_scenes_side_by_side(tmp_path):
    values = bands(1)
    write_scene(tmp_path / "s1.tif", values[..., :30])
    write_scene(
        tmp_path / "s2.tif", values[..., 30:], transform=TRANSFORM @ rasterio.Affine.translation(30, 0)
    )
    assert_reads(opened(tmp_path, "s*.tif", concat="x").source, values[0])


@pytest.mark.parametrize("compress", ["none", "deflate", "lzw"])
def test_a_file_cut_short_anywhere_is_refused(tmp_path, compress):
    values = bands(1)
    write_scene(tmp_path / "a.tif", values, values[0] > 9, compress=compress, **STRIPS)
    content = (tmp_path / "a.tif").read_bytes()
    for length in [*range(5, len(content), 193), len(content) - 1]:
        (tmp_path / f"{length}.tif").write_bytes(content[:length])
        with refused("unreadable_source", f"{length}.tif", "truncated"):
            read_decoded(opened(tmp_path, f"{length}.tif").source)


def test_what_is_refused(tmp_path, monkeypatch):
    import tifffile

    tifffile.imwrite(tmp_path / "pages.tif", bands(5), photometric="minisblack")
    write_scene(tmp_path / "inks.tif", bands(4, "uint8"), photometric="cmyk", interleave="band")
    with refused("unreadable_source", "several images"):
        opened(tmp_path, "pages.tif")
    with refused("unreadable_source", "separate planes"):
        opened(tmp_path, "inks.tif")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("unreadable_source", "needs rasterio", 'pip install ".[geo]"'):
        opened(tmp_path, "inks.tif")
