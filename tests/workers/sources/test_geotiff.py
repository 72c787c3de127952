"""GeoTIFF, held to what rasterio reads."""

import sys

import numpy as np
import pytest
import rasterio

from tests.support.scenes import TRANSFORM, UTM, bands, write_scene
from tests.support.sources import assert_reads, loaded, opened, refused
from treefold_workers.data.sources import describe, read_decoded
from treefold_workers.data.storage import Access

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
            assert (missing == np.ma.getmaskarray(expected)).all()
            assert (values[~missing] == expected.compressed()).all()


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


def test_jpeg_in_ycbcr_gives_red_green_and_blue(tmp_path):
    """Decoders differ in how they spread the colours between pixels, so these are flat."""
    values = np.broadcast_to(np.array([200, 90, 30], "uint8")[:, None, None], (3, 32, 64))
    write_scene(tmp_path / "a.tif", values, compress="jpeg", photometric="ycbcr", **TILES)
    assert_as_rasterio(tmp_path)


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
        ({"transform": TRANSFORM @ rasterio.Affine.translation(0.05, 0)}, "other values"),
        ({"transform": TRANSFORM @ rasterio.Affine.scale(1, 2)}, "other values"),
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
    (warning,) = opened(tmp_path, "s*.tif").warnings
    assert "along 'y'" in warning and "`concat`" in warning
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
    write_scene(tmp_path / "lerc.tif", bands(1, "float32"), compress="lerc")
    with refused("unreadable_source", "several images"):
        opened(tmp_path, "pages.tif")
    with refused("unreadable_source", "LERC"):
        opened(tmp_path, "lerc.tif")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("unreadable_source", "needs rasterio", 'pip install ".[geo]"'):
        opened(tmp_path, "lerc.tif")
