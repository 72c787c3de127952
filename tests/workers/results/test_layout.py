import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.support.results import coordinate, output_for, served, store, store_one
from tests.support.s3 import s3, s3_server  # noqa: F401
from treefold_engine.arrays.boxes import slabs
from treefold_engine.chunking import box_of
from treefold_engine.dtypes import BF16, NUMBERS
from treefold_engine.errors import TreefoldError
from treefold_engine.metadata.model import Metadata
from treefold_service.exports import FORMATS
from treefold_workers import results
from treefold_workers.results.layout import key_for
from treefold_workers.storage import locate

DTYPES = [*NUMBERS.values(), np.dtype("M8[ns]"), np.dtype("M8[D]"), np.dtype("m8[s]")]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5, 7)], ids=str)
def test_zarr_reads_every_dtype_and_shape(tmp_path, dtype, shape):
    values = (np.arange(np.prod(shape, dtype=int)) % 5).astype(dtype).reshape(shape)
    result = store_one(tmp_path, values, chunks=(2, 3)[: len(shape)])
    array = zarr.open_group(tmp_path, mode="r", use_consolidated=False)["mean"]
    assert array.shape == shape
    assert np.asarray(array[...]).tobytes() == values.tobytes()
    assert array.dtype == (np.uint16 if dtype == BF16 else dtype)
    assert array.attrs.get("treefold_dtype") == ("bfloat16" if dtype == BF16 else None)
    assert result.outputs["mean"].dtype == dtype
    assert result.outputs["mean"].array.read().tobytes() == values.tobytes()


@pytest.mark.parametrize("seed", range(20))
def test_any_box_reads_back_without_metadata(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(map(int, rng.integers(1, 7, rng.integers(1, 4))))
    values = np.asfortranarray(rng.random(shape))
    output = output_for(values, chunks=tuple(map(int, rng.integers(2, 9, len(shape)))))
    cuts = [
        [range(i, min(n, i + c)) for i in range(0, n, c)] for n, c in zip(shape, output.chunks, strict=True)
    ]
    for box in product(*cuts):
        results.write_box(str(tmp_path), output, box, values[np.ix_(*box)])
    for _ in range(10):
        box = tuple(range(*sorted(rng.integers(0, n + 1, 2))) for n in shape)
        np.testing.assert_array_equal(results.read_box(str(tmp_path), output, box), values[np.ix_(*box)])


@pytest.mark.parametrize("elements", [1, 2, 5, 12, 13, 59, 1000])
def test_slabs_come_in_c_order(elements):
    values = np.arange(60).reshape(5, 3, 4)
    pieces = [values[np.ix_(*box)].ravel() for box in slabs(values.shape, elements)]
    assert max(map(len, pieces)) <= elements
    assert np.concatenate(pieces).tolist() == list(range(60))


def test_part_of_a_chunk_cannot_be_written(tmp_path):
    with pytest.raises(ValueError, match="cuts through"):
        results.write_box(str(tmp_path), output_for(np.zeros(4)), (range(2),), np.zeros(2))


@pytest.mark.parametrize("damage", ["lost", "cut"])
def test_a_damaged_chunk_is_an_error_and_never_zeros(tmp_path, damage):
    result = store_one(tmp_path, np.zeros(4), chunks=(2,))
    assert result.values("mean") == [0, 0, 0, 0]
    chunk = tmp_path / "mean" / "c.1"
    chunk.unlink() if damage == "lost" else chunk.write_bytes(b"\0" * 9)
    with pytest.raises(TreefoldError, match="chunk of the stored result"):
        result.values("mean")
    for format in FORMATS.keys() - {"tif"}:  # That takes only maps.
        with pytest.raises(TreefoldError, match="chunk of the stored result"):
            result.export("mean", format)


def test_a_newer_layout_is_refused_untouched(tmp_path):
    store_one(tmp_path, np.zeros(2))
    document = json.loads((tmp_path / "zarr.json").read_text())
    document["attributes"]["treefold_layout"] = 3
    (tmp_path / "zarr.json").write_text(json.dumps(document))
    with pytest.raises(TreefoldError, match="layout 3"):
        served(str(tmp_path))
    assert json.loads((tmp_path / "zarr.json").read_text()) == document


def test_a_result_that_is_gone_is_not_found(tmp_path):
    with pytest.raises(TreefoldError) as error:
        served(str(tmp_path / "gone"))
    assert error.value.code == "not_found"


@pytest.mark.parametrize(
    "name", ["../up", "a/b", "..", "zarr.json", "__x", "a\nb", "é" * 200, "", "\ud800"], ids=ascii
)
def test_unsafe_names_stay_inside_the_result(tmp_path, name):
    labels = Metadata({name: coordinate([10, 20], 0), f"{name} too": coordinate([1, 2], 0)})
    result = store_one(tmp_path / "result", np.array([1.0, 2.0]), labels, name=f"{name}!", dims=[name])
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert result.outputs[f"{name}!"].dims == (name,)
    assert result.labels(f"{name}!")["coords"][name]["data"] == [10, 20]
    opened = xr.open_zarr(tmp_path / "result", chunks=None)
    assert opened[key_for(f"{name}!")].sel({key_for(name): 20}) == 2
    assert len(opened.coords) == 2


def test_outputs_keep_their_order_and_skipna(tmp_path):
    values = np.zeros(2)
    result = store(tmp_path, {output_for(values, name): values for name in "zam"}, skipna=True)
    assert list(result.outputs) == ["z", "a", "m"]
    assert result.skipna


def test_an_opened_result_can_be_saved_by_xarray(tmp_path):
    store_one(tmp_path / "result", np.ones(2), Metadata({"x": coordinate([1, 2], 0)}), dims="x")
    xr.open_zarr(tmp_path / "result", chunks=None).to_netcdf(tmp_path / "copy.nc", engine="h5netcdf")
    assert xr.load_dataset(tmp_path / "copy.nc", engine="h5netcdf")["mean"].values.tolist() == [1, 1]


def test_writing_again_changes_nothing(tmp_path):
    values = np.arange(4.0)
    store_one(tmp_path, values)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    results.write_box(str(tmp_path), output_for(values), box_of((4,)), values)
    store_one(tmp_path, values)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_result_on_s3_has_the_same_files(tmp_path, s3):  # noqa: F811
    values, labels = np.arange(24.0).reshape(4, 6), Metadata({"x": coordinate(list("abcdef"), 1)})
    url = f"{s3.new_bucket()}/result"
    stored = [store_one(place, values, labels, dims="yx", chunks=(1, 2)) for place in (tmp_path, url)]
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert (locate(url) / str(path.relative_to(tmp_path))).read() == path.read_bytes()
    assert stored[1].values("mean") == values.tolist()
