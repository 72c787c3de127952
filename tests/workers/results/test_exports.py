import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread

from tests.support.results import coordinate, exported, output_for, store, store_one
from treefold_engine.dtypes import BF16, NUMBERS
from treefold_engine.errors import TreefoldError
from treefold_engine.metadata.model import Metadata
from treefold_engine.outputs import Kept, Quantiles
from treefold_service.exports import as_csv, as_json, as_netcdf, as_npy, as_png

DTYPES = [*NUMBERS.values(), *map(np.dtype, ["M8[ns]", "M8[D]", "M8[M]", "m8[s]", "m8[h]"])]
LABELS = Metadata(
    {
        "time": coordinate([0, 31, 60], 0, units="days since 2000-01-01"),
        "site": coordinate(['a,"b"', "Åre"], 1),
        "area": coordinate([[1, 2], [3, 4], [5, 6]], 0, 1),
    },
    name="rain",
    attrs={"units": "mm"},
)


@pytest.fixture(params=["whole", "in pieces"])
def _pieces(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(as_npy, "BYTES_AT_ONCE", 32)
        monkeypatch.setattr(as_netcdf, "BYTES_AT_ONCE", 64)
        monkeypatch.setattr(as_json, "VALUES_AT_ONCE", 3)
        monkeypatch.setattr(as_csv, "CELLS_AT_ONCE", 7)


@pytest.fixture
def mixed(tmp_path):
    """A mean beside quantiles, which have one dimension more."""
    rng = np.random.default_rng(0)
    mean, tails = rng.random((3, 2)), rng.random((2, 3, 2))
    origins = [Quantiles((0.1, 0.9)), Kept(0), Kept(1)]
    outputs = {
        output_for(mean, dims=["time", "site"], chunks=(2, 1)): mean,
        output_for(tails, "tails", ["q", "time", "site"], origins, op="quantile"): tails,
    }
    return store(tmp_path / "mixed", outputs, LABELS), xr.open_zarr(tmp_path / "mixed", chunks=None).load()


def netcdf(tmp_path, result, name, **options):
    (tmp_path / "out.nc").write_bytes(exported(result, name, "nc"))
    return xr.load_dataset(tmp_path / "out.nc", **options)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (3, 2, 5)], ids=str)
@pytest.mark.usefixtures("_pieces")
def test_every_shape_in_every_format(tmp_path, shape):
    values = np.random.default_rng(0).random(shape)
    result = store_one(tmp_path / "r", values, chunks=(2, 1, 3)[: len(shape)])
    np.testing.assert_array_equal(np.load(io.BytesIO(exported(result, "mean", "npy"))), values, strict=True)
    assert json.loads(exported(result, "mean", "json")) == np.asarray(values).tolist()
    table = pd.read_csv(io.BytesIO(exported(result, "mean", "csv")), converters={"mean": float})
    assert table["mean"].tolist() == np.ravel(values).tolist()
    np.testing.assert_array_equal(netcdf(tmp_path, result, "mean")["mean"], values, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_in_every_format(tmp_path, dtype):
    values = np.array([0, 1, 3]).astype(dtype)
    result = store_one(tmp_path / "r", values)
    loaded = np.load(io.BytesIO(exported(result, "mean", "npy")))
    assert (loaded.dtype, loaded.tobytes()) == ("V2" if dtype == BF16 else dtype, values.tobytes())
    assert json.loads(exported(result, "mean", "json")) == result.values("mean")
    assert (netcdf(tmp_path, result, "mean", auto_complex=True)["mean"].values == values).all()
    column = pd.read_csv(io.BytesIO(exported(result, "mean", "csv"))).iloc[:, 1]
    parse = {"M": pd.to_datetime, "m": pd.to_timedelta}.get(dtype.kind, pd.to_numeric)
    assert (parse(column).to_numpy() == values).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([np.nan, np.inf, -np.inf, 0.1]), ["NaN", "Infinity", "-Infinity", 0.1]),
        (np.array(np.nan, BF16), "NaN"),
        (np.float32([0.1]), [float(np.float32(0.1))]),
        (np.array([complex(1, np.nan)]), [[1.0, "NaN"]]),
        (np.array(2 + 3j), [2.0, 3.0]),
        (np.array(["2000-01-02", "NaT"], "M8[D]"), ["2000-01-02", "NaT"]),
        (np.array("2000-01-02T03", "M8[s]"), "2000-01-02T03:00:00"),
        (np.array([5, "NaT"], "m8[s]"), [5, "NaT"]),
        (np.array(5, "m8[s]"), 5),
        (np.array([2**64 - 1], "u8"), [2**64 - 1]),
    ],
)
def test_json_spells_what_it_lacks(tmp_path, values, expected):
    result = store_one(tmp_path, values)
    assert result.values("mean") == expected
    assert json.loads(exported(result, "mean", "json")) == expected


def test_labels_are_json_with_readable_dates(mixed):
    labels = json.loads(json.dumps(mixed[0].labels("tails"), allow_nan=False))
    assert labels["dims"] == ["q", "time", "site"]
    assert labels["attrs"] == {"long_name": "quantile of rain", "units": "mm"}
    assert labels["coords"]["time"]["data"] == [0, 31, 60]
    assert labels["coords"]["time"]["text"][2] == "2000-03-01T00:00:00"
    assert labels["coords"]["area"]["dims"] == ["time", "site"]


@pytest.mark.usefixtures("_pieces")
def test_one_file_holds_all_outputs_with_their_labels(tmp_path, mixed):
    result, dataset = mixed
    for engine in ("netcdf4", "h5netcdf"):
        xr.testing.assert_identical(
            netcdf(tmp_path, result, None, engine=engine), dataset.drop_attrs(deep=False)
        )
    table = pd.read_csv(
        io.BytesIO(exported(result, None, "csv")),
        parse_dates=["time"],
        index_col=[0, 1, 2],
        float_precision="round_trip",
    )
    expected = dataset.to_dataframe(["q", "time", "site"])
    assert table.index.tolist() == expected.index.tolist()
    np.testing.assert_allclose(table, expected[["area", "mean", "tails"]], rtol=1e-14)
    named = json.loads(exported(result, None, "json"))
    assert list(named) == ["mean", "tails"]
    assert named["tails"]["values"] == dataset.tails.values.tolist()
    with pytest.raises(TreefoldError, match="holds one array"):
        result.export(None, "npy")


def test_csv_keeps_a_missing_scalar_and_other_calendars(tmp_path):
    assert pd.read_csv(io.BytesIO(exported(store_one(tmp_path / "a", np.nan), "mean", "csv"))).shape == (1, 1)
    labels = Metadata(
        {"time": coordinate([59, np.nan], 0, units="days since 2000-01-01", calendar="360_day")}
    )
    result = store_one(tmp_path / "b", np.float32([0.1, 2]), labels, dims=["time"])
    assert exported(result, "mean", "csv") == b"time,mean\r\n2000-02-30T00:00:00,0.1\r\nNaT,2.0\r\n"


def test_csv_text_cannot_become_a_formula(tmp_path):
    labels = Metadata({"@x": coordinate(["=1+1", " +A1", "-A1", "\tx", "-5", "a=b"], 0)})
    result = store_one(tmp_path, -np.ones(6), labels, name="=SUM(A1)", dims=["@x"])
    table = pd.read_csv(io.BytesIO(exported(result, None, "csv")))
    assert table["'@x"].tolist() == ["'=1+1", "' +A1", "'-A1", "'\tx", "-5", "a=b"]
    assert table["'=SUM(A1)"].tolist() == [-1] * 6


@pytest.mark.parametrize("format", ["npy", "nc", "png"])
def test_memory_does_not_grow_with_the_result(tmp_path, monkeypatch, format):
    monkeypatch.setattr(as_npy, "BYTES_AT_ONCE", 2**20)
    monkeypatch.setattr(as_netcdf, "BYTES_AT_ONCE", 2**20)
    monkeypatch.setattr(as_png, "MOST_CELLS", 50)
    exported(store_one(tmp_path / "warm", np.eye(2)), "mean", format)
    values = np.ones((4096, 4096), "f4")
    result = store_one(tmp_path / "r", values, chunks=(4096, 1024))
    tracemalloc.start()
    try:
        size = sum(map(len, result.export("mean", format)[1]))
        assert size and tracemalloc.get_traced_memory()[1] < values.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "values",
    [
        np.array([np.nan, np.inf]),
        np.array([1e308, -1e308]),
        np.arange(9000.0).reshape(1, -1),
        np.array(["2000-01-01", "NaT", "2001-01-01"], "M8[ns]"),
        np.full((2, 2), np.nan),
        np.eye(3, dtype=bool),
        np.eye(3).astype("M8[D]"),
        np.ones((5, 2, 2), complex),
    ],
    ids=lambda values: f"{values.dtype}{values.shape}",
)
def test_odd_values_are_drawn(tmp_path, values):
    assert imread(io.BytesIO(exported(store_one(tmp_path, values), "mean", "png"))).std() > 0


def test_a_map_is_drawn_with_north_up(tmp_path):
    labels = Metadata({"lat": coordinate([45, -45], 0)})
    result = store_one(tmp_path, np.array([[1.0, 1], [0, 0]]), labels, dims=["lat", "lon"])
    image = imread(io.BytesIO(exported(result, "mean", "png")))
    height, width, _ = image.shape
    assert image[height // 4, width // 3, 1] > 0.8 > 0.1 > image[3 * height // 4, width // 3, 1]


def test_text_is_never_parsed_as_mathematics(tmp_path):
    bad = "$x^^_$"
    labels = Metadata(
        {dim: coordinate([bad, "b"], axis) for axis, dim in enumerate([bad, f"{bad}y"])},
        None,
        bad,
        {"units": bad},
    )
    for rank in (1, 3):
        dims = [bad, f"{bad}y", f"{bad}z"][:rank]
        result = store_one(tmp_path / str(rank), np.ones((2,) * rank), labels, name=f"{bad}!", dims=dims)
        assert exported(result, None, "png").startswith(b"\x89PNG")


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 2, 2, 2)], ids=str)
def test_what_cannot_be_drawn_is_refused_before_any_byte(tmp_path, shape):
    with pytest.raises(TreefoldError, match="one to three dimensions") as error:
        store_one(tmp_path, np.zeros(shape)).export("mean", "png")
    assert error.value.code == "invalid_request"


def test_unknown_names_list_the_real_ones(mixed):
    with pytest.raises(TreefoldError, match="mean, tails") as error:
        mixed[0].export("max", "npy")
    assert error.value.code == "not_found"
    with pytest.raises(TreefoldError, match="npy, json, csv, nc, tif, png"):
        mixed[0].export("mean", "xlsx")
