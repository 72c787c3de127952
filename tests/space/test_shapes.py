"""Grouping by polygons, against shapely and exactextract."""

import json
import zipfile

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from numpy.testing import assert_allclose
from shapely import Point, Polygon, box

from tests.support import direct
from tests.support.grids import collection, curvilinear, field, refusal, scene, write
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_workers.compute.devices.cpu import Cpu

DATA = field(np.arange(87.5, -90, -5), np.arange(0, 360, 5), days=4, gaps=0.1)
SHAPES = {
    "ring": Point(20, 10).buffer(24).difference(Point(22, 12).buffer(9)),
    "overlapping": Polygon([(-31, -22), (33, 3), (-8, 41)]),
    "islands": shapely.MultiPolygon([box(171, -20, 180, -8), box(-180, -21, -168, -9), box(60, 60, 61, 71)]),
    "unsplit": Point(183, 40).buffer(11),
    "speck": box(101.1, 31.1, 101.2, 31.3),
    "cap": box(-180, -90, 180, -71),
}


def cells_of(data, turn):
    lon, lat = np.meshgrid(data.lon + turn, data.lat)
    return shapely.box(lon - 2.5, lat - 2.5, lon + 2.5, lat + 2.5), shapely.points(lon, lat)


def fractions(shape):
    return sum(shapely.area(shapely.intersection(cells_of(DATA, turn)[0], shape)) for turn in (-360, 0)) / 25


def centres(shape):
    # A centre on a border belongs to the shape to its north-east.
    inside = sum(shapely.contains(shape, cells_of(DATA + 0, turn + 1e-9)[1]) for turn in (-360, 0)) > 0
    return inside if inside.any() else fractions(shape) == fractions(shape).max()


def by(root, source, shapes, op, key=None, devices=(), settings=None, **fields):
    key = {"shapes": shapes, "by": "NAME", **(key or {})}
    job = {"source": source, "op": op, "groupby": key, **fields}
    return direct.run(job, root, *devices, **settings or {})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("shapes")
    write(root, "a.nc", DATA)
    write(root, "tiled.nc", DATA, (2, 7, 11))
    (root / "a.geojson").write_text(json.dumps(collection(SHAPES)))
    return root


def test_each_op_takes_the_cells_that_it_should(folder):
    ops = ["sum", "mean", "var", "max", "count", "median", "argmax"]
    found = by(folder, "a.nc", "a.geojson", ops)
    assert len(found.plan.passes) == 1
    assert found.labelled.shape == (4, 6) and list(found.labelled["shape"].values) == list(SHAPES)
    areas = np.cos(np.deg2rad(DATA.lat))
    for number, shape in enumerate(SHAPES.values()):
        part, dims = DATA[0].copy(data=fractions(shape)), ("lat", "lon")
        inside = DATA.where(centres(shape))
        expected = {
            "sum": (DATA * part.where(part > 0).values).sum(dims, min_count=1),
            **{
                op: getattr(DATA.weighted(part.drop_vars("time") * areas), op)(dims) for op in ("mean", "var")
            },
            **{op: getattr(inside, op)(dims) for op in ("max", "count", "median")},
            "argmax": inside.fillna(0).values.reshape(4, -1).argmax(axis=1),
        }
        for op in ops:
            is_empty = (inside.count(dims) == 0) & (op == "argmax")
            assert_allclose(
                np.where(is_empty, 0, found[op][:, number]), expected[op], 1e-9, 1e-12, err_msg=op
            )
    small = {"task_memory": 2**20, "leaf_bytes": 2**12}
    devices = [lambda name: ThreadsOnCpu() if name == "gpu" else Cpu()]
    tiled = by(folder, "tiled.nc", "a.geojson", ops, settings=small)
    on_gpu = by(folder, "tiled.nc", "a.geojson", ["mean", "max"], devices=devices, device="gpu")
    for other in (tiled, on_gpu):
        for op in other.values:
            assert_allclose(other[op], found[op], rtol=1e-14 * (op == "var"))


def test_whole_cells_weights_and_other_keys(folder):
    shape, dims = SHAPES["ring"], ("lat", "lon")
    for cover, cells in {"touched": fractions(shape) > 0, "center": centres(shape)}.items():
        found = by(folder, "a.nc", "a.geojson", "sum", {"cover": cover, "as": "land"}).labelled
        assert_allclose(found.sel(land="ring"), DATA.where(cells).sum(dims))
    people = abs(DATA.lon - 100) * DATA[0].drop_vars("time").copy(data=fractions(shape))
    key = {"shapes": "a.geojson", "by": "NAME"}
    job = {"source": "tiled.nc", "of": "v", "op": "mean", "weights": "abs(lon - 100)", "where": "v > 270"}
    found = direct.run(job | {"groupby": ["time.month", key, "lat > 5"]}, folder).labelled
    for month, north in np.ndindex(2, 2):
        own = DATA.where((DATA > 270) & (DATA.time.dt.month == month + 1) & ((DATA.lat > 5) == north))
        assert_allclose(found.sel(shape="ring")[month, north], own.weighted(people).mean(), rtol=1e-12)


def test_a_scene_agrees_with_exactextract_and_reads_only_its_shapes(tmp_path):
    from exactextract import exact_extract

    rng = np.random.default_rng(0)
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    source = scene(tmp_path, "a.tif", rng.random((96, 96)), "EPSG:32633", 400e3, 5.8e6, 30, **tiles)
    corners = np.add([400e3, 5.8e6], [[100, -100], [2500, -2500], [2790, -1400], [9000, 0]])
    shapes = {
        str(k): shapely.convex_hull(shapely.multipoints(at + rng.uniform(0, 200, (9, 2))))
        for k, at in enumerate(corners)
    }
    expected = exact_extract(str(tmp_path / source), collection(shapes)["features"][:3], ["mean", "sum"])
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform
    in_degrees = {
        name: shapely.transform(each, to_degrees, interleaved=False) for name, each in shapes.items()
    }
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    for given, rtol in (
        (collection(shapes, crs=named), 1e-6),
        (collection(in_degrees | {"far": box(-170, -60, -60, 60)}), 1e-4),
    ):
        found = by(tmp_path, source, json.loads(json.dumps(given)), ["mean", "sum"])
        for op in ("mean", "sum"):
            assert_allclose(found[op][:3], [each["properties"][op] for each in expected], rtol)
            assert np.isnan(found[op][3:]).all()
        assert found.plan.bytes_read <= 8 * 16 * 16 * 8


def test_shapes_lie_on_a_curvilinear_grid(tmp_path):
    data, shape = curvilinear(), Point(-177, 35).buffer(7)
    found = by(
        tmp_path,
        {"uri": write(tmp_path, "a.nc", data), "variable": "v"},
        collection({"a": shape}),
        ["sum", "max"],
    )
    moved = shapely.transform(shape, lambda points: np.add(points, [360, 0]))
    cells = shapely.polygons(np.stack([data.lon_b % 360, data.lat_b], axis=-1))
    parts = shapely.area(shapely.intersection(cells, moved)) / shapely.area(cells)
    assert_allclose(found["sum"], (data.v * parts).sum(), atol=0.02)
    assert (
        found["max"]
        == data.v.values[shapely.contains_xy(moved, data.lon.values % 360, data.lat.values)].max()
    )


def save(path, shapes, crs="EPSG:4326"):
    geometries, names = shapely.to_wkb(list(shapes.values())), np.array(list(shapes), object)
    pyogrio.raw.write(
        path, geometries, [names], ["NAME"], crs=crs, geometry_type="MultiPolygon", promote_to_multi=True
    )


def test_every_format_gives_the_same(folder):
    expected = by(folder, "a.nc", "a.geojson", "mean").only
    save(folder / "a.shp", SHAPES)
    save(folder / "a.gpkg", SHAPES)
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        for suffix in ("shp", "shx", "dbf", "prj"):
            archive.write(folder / f"a.{suffix}", f"countries/A.{suffix.upper()}")
    for name in ("a.shp", "a.gpkg", "a.zip"):
        assert_allclose(by(folder, "a.nc", name, "mean", {"by": "name"}).only, expected, rtol=1e-14)
    ring = shapely.segmentize(SHAPES["ring"], 0.1)
    save(
        folder / "b.shp",
        {"ring": shapely.transform(ring, pyproj.Proj("EPSG:3857"), interleaved=False)},
        "EPSG:3857",
    )
    assert_allclose(by(folder, "a.nc", "b.shp", "mean").only[:, 0], expected[:, 0], rtol=1e-7)


def test_sidecars_obey_the_roots(tmp_path):
    (root := tmp_path / "root").mkdir()
    save(root / "a.shp", SHAPES)
    (root / "a.dbf").rename(tmp_path / "a.dbf")
    job = {"source": write(root, "a.nc", DATA), "op": "mean", "groupby": {"shapes": "a.shp", "by": "NAME"}}
    assert "lacks its .dbf" in refusal(root, job, "unreadable_source")
    (root / "a.dbf").symlink_to(tmp_path / "a.dbf")
    refusal(root, job, "forbidden")
    refusal(root, job | {"groupby": {"shapes": str(tmp_path / "a.dbf")}}, "forbidden")


def test_features_are_mended_and_joined(folder):
    bow = Polygon([(0, 0), (20, 20), (20, 0), (0, 20)])
    crossing = Polygon([(170, -10), (-170, -10), (-170, 10), (170, 10)])
    given = [("two", box(0, 0, 20, 20)), ("bow", bow), ("two", box(10, 0, 30, 20)), ("pacific", crossing)]
    meant = {"two": box(0, 0, 30, 20), "bow": shapely.make_valid(bow), "pacific": box(170, -10, 190, 10)}
    found, expected = (by(folder, "a.nc", collection(each), "sum") for each in (given, meant))
    assert_allclose(found.only, expected.only, rtol=1e-14)
    assert "'bow' is not valid" in found.warnings[1] and "'pacific' is taken to cross" in found.warnings[0]


@pytest.mark.parametrize(
    ("key", "fields", "words"),
    [
        ({"by": "NAMES"}, {}, "'NAME'"),
        ({"freq": "MS"}, {}, "no 'freq'"),
        ({}, {"axis": "lat"}, "'lon' too"),
        ({}, {"op": "longest_run"}, "no order"),
        ({"shapes": collection({"well": Point(1, 2)})}, {}, "'well' is a Point"),
        ({"shapes": collection({"swapped": box(30, 100, 40, 110)})}, {}, "Longitude comes first"),
        ({"shapes": collection({"wide": box(120, 0, -80, 9)})}, {}, "either way round"),
        ({"shapes": collection({None: box(0, 0, 9, 9)})}, {}, "has no 'NAME'"),
        ({"shapes": collection({})}, {}, "no shapes"),
    ],
)
def test_mistakes_are_named(folder, key, fields, words):
    job = {"source": "a.nc", "op": "mean", "groupby": {"shapes": "a.geojson", "by": "NAME", **key}, **fields}
    assert words in refusal(folder, job)


@pytest.mark.parametrize("seed", range(4))
def test_random_polygons_on_uneven_grids(tmp_path, seed):
    rng = np.random.default_rng(seed)
    edges = [np.cumsum(rng.integers(1, 4, 12)) * sign for sign in rng.choice([-1, 1], 2)]
    data = field(*((each[:-1] + each[1:]) / 2 for each in edges), days=1).to_dataset()
    for name, each in zip(("lat", "lon"), edges, strict=True):
        data[f"{name}_b"], data[name].attrs["bounds"] = (
            ((name, "two"), np.c_[each[:-1], each[1:]]),
            f"{name}_b",
        )
    data = data.isel(lon=slice(None, None, 1 + seed % 2))
    points = rng.uniform(-0.2, 1.2, (30, 7, 2)) * [edges[1][-1], edges[0][-1]]
    shapes = shapely.make_valid(shapely.polygons(np.r_[points[:15].round(), points[15:]]), method="structure")
    found = by(tmp_path, write(tmp_path, "a.nc", data, (1, 4, 3)), collection(dict(enumerate(shapes))), "sum")
    x, y = data.lon_b.values, data.lat_b.values[:, None]
    cells = shapely.box(x[:, 0], y[..., 0], x[:, 1], y[..., 1])
    parts = shapely.area(shapely.intersection(shapes[:, None, None], cells)) / shapely.area(cells)
    assert_allclose(np.nan_to_num(found.only[0]), (parts * data.v.values).sum((1, 2)), 1e-12, 1e-7)


@pytest.mark.parametrize("limit", ["MOST_FEATURES", "MOST_VERTICES"])
def test_shapes_past_a_limit_are_refused(folder, monkeypatch, limit):
    monkeypatch.setattr(f"treefold_engine.space.features.{limit}", 5)
    job = {"source": "a.nc", "op": "mean", "groupby": {"shapes": "a.geojson"}}
    assert "over 5 " in refusal(folder, job, "too_large")
