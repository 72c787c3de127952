import json
import os
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import (
    BloscCodec,
    BytesCodec,
    Crc32cCodec,
    GzipCodec,
    ShardingCodec,
    TransposeCodec,
    ZstdCodec,
)
from zarr.codecs import numcodecs as wrapped

from tests.support.sources import assert_reads, loaded, opened, refused, sample, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.views import select
from treefold_engine.chunking import box_of
from treefold_workers.formats.layouts import libdeflate
from treefold_workers.formats.zarr import pipeline
from treefold_workers.storage import LocalPath

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def v2(compressor, **options):
    return {"zarr_format": 2, "compressors": compressor, **options}


def sharded(*codecs, **options):
    serializer = ShardingCodec(chunk_shape=(2, 2, 3), codecs=codecs, **options)
    return {"serializer": serializer, "compressors": None}


COMMON = {
    "raw 2": lambda: v2(None),
    "blosc 2": lambda: v2(numcodecs.Blosc("lz4"), chunk_key_encoding={"name": "v2", "separator": "/"}),
    "lz4 2": lambda: v2(numcodecs.LZ4()),
    "zstd 2 fortran": lambda: v2(numcodecs.Zstd(), order="F"),
    "gzip 2": lambda: v2(numcodecs.GZip()),
    "lzma 2": lambda: v2(numcodecs.LZMA(preset=0)),
    "bz2 2": lambda: v2(numcodecs.BZ2()),
    "shuffle zlib 2": lambda: v2(numcodecs.Zlib(), filters=[numcodecs.Shuffle(4)]),
    "raw": lambda: {"compressors": None},
    "zstd": lambda: {"compressors": ZstdCodec(checksum=True)},
    "blosc": lambda: {"compressors": BloscCodec(cname="zstd", shuffle="bitshuffle")},
    "gzip crc32c": lambda: {"compressors": [GzipCodec(), Crc32cCodec()]},
    "crc32c zstd": lambda: {"compressors": [Crc32cCodec(), ZstdCodec()]},
    "big-endian": lambda: {"serializer": BytesCodec(endian="big")},
    "transposed": lambda: {"filters": [TransposeCodec(order=(2, 0, 1))]},
    "sharded": lambda: sharded(BytesCodec(), ZstdCodec()),
    "sharded raw": lambda: sharded(TransposeCodec(order=(1, 2, 0)), BytesCodec(), index_location="start"),
}
UNUSUAL = {
    "delta 2": lambda: v2(numcodecs.Blosc(), filters=[numcodecs.Delta("f4")], order="F"),
    "raw lzma 2": lambda: v2(numcodecs.LZMA(format=3, filters=[{"id": 33, "preset": 0}])),
    "twice compressed": lambda: {"compressors": [GzipCodec(), ZstdCodec()]},
    "delta": lambda: {"filters": [wrapped.Delta(dtype="f4")]},
    "nested shards": lambda: sharded(ShardingCodec(chunk_shape=(1, 2, 3))),
    "compressed shards": lambda: {**sharded(BytesCodec()), "compressors": GzipCodec()},
}
VALUES = sample((9, 7, 6))


def write(path, options, values=VALUES, chunks=(4, 4, 6), **more):
    return zarr.create_array(path, data=values, chunks=chunks, **options, **more)


def first_chunk(store):
    return min(path for path in store.rglob("*") if path.is_file() and path.name[0] in "0123456789")


@pytest.mark.parametrize("name", [*COMMON, *UNUSUAL])
def test_codecs(tmp_path, name):
    write(tmp_path / "a", {**COMMON, **UNUSUAL}[name]())
    assert_reads(opened(tmp_path, "a").source, VALUES, count=24 if name in COMMON else 3)


@pytest.mark.parametrize("name", [name for name in COMMON if name != "raw 2"])
def test_zarr_python_decodes_common_codecs_alike(tmp_path, monkeypatch, name):
    write(tmp_path / "a", COMMON[name]())
    monkeypatch.setattr(pipeline, "_direct", lambda codecs: None)
    assert (values_of(tmp_path, "a") == VALUES).all()


def test_inflating_without_libdeflates_symbols(tmp_path, monkeypatch):
    write(tmp_path / "a", COMMON["gzip 2"]())
    monkeypatch.setattr(libdeflate, "_library", lambda: None)
    assert (values_of(tmp_path, "a") == VALUES).all()


def test_common_arrays_load_no_heavy_library(tmp_path):
    write(tmp_path / "a", COMMON["sharded"]())
    script = (
        "import sys; from treefold_workers import sources, storage\n"
        "from treefold_engine.arrays.decoded import read_decoded\n"
        "variable = sources.open_stored(storage.locate(sys.argv[1])); variable.coordinate_names()\n"
        "print(read_decoded(variable.source)[0].sum(), "
        "*{'zarr', 'xarray', 'pandas', 'h5py', 'obstore'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "a"]).split() == [
        str(VALUES.sum()).encode()
    ]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i8", "f2", ">f8", "c8", "M8[ns]", "m8[s]"])
def test_dtypes(tmp_path, dtype, version):
    values = sample((5, 3), dtype)
    write(tmp_path / "a", {"zarr_format": version}, values, (2, 2))
    assert_reads(opened(tmp_path, "a").source, values, count=3)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("values", [np.array(3.5), np.array(0.0), np.zeros((0, 3))])
def test_scalars_and_empty_arrays(tmp_path, values, version):
    write(tmp_path / "a", {"zarr_format": version}, values, "auto")
    assert_reads(opened(tmp_path, "a").source, values)


@pytest.mark.parametrize("endian", ["little", "big"])
def test_bfloat16_is_uint16_with_an_attribute(tmp_path, endian):
    values = sample((6,), ml_dtypes.bfloat16)
    options = {"attributes": {"treefold_dtype": "bfloat16"}, "serializer": BytesCodec(endian=endian)}
    write(tmp_path / "a", options, values.view("u2"), (4,))
    assert_reads(opened(tmp_path, "a").source, values)


def test_a_marker_of_bfloat16_is_stored_bits_too(tmp_path):
    values = np.array([1, 16256], ml_dtypes.bfloat16)
    attributes = {"treefold_dtype": "bfloat16", "_FillValue": int(values.view("u2")[0])}
    write(tmp_path / "a", {"attributes": attributes}, values.view("u2"), (2,))
    assert read_decoded(opened(tmp_path, "a").source)[1].tolist() == [True, False]


def test_shards_report_their_inner_chunks(tmp_path):
    write(tmp_path / "a", COMMON["sharded"]())
    info = opened(tmp_path, "a").source.info
    assert ([axis.stored for axis in info.chunks], info.chunk_bytes) == ([2, 2, 3], 48)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (4,)}])
@pytest.mark.parametrize("fill", [7.5, np.inf, 1 - 2j])
def test_absent_chunks_read_as_the_fill_value(tmp_path, options, fill):
    array = zarr.create_array(
        tmp_path / "a", shape=(10,), chunks=(2,), dtype=type(fill), fill_value=fill, **options
    )
    array[:2] = 1
    source = opened(tmp_path, "a").source
    block = next(source.blocks([(range(10),)]))
    assert block.values.tolist() == [1, 1] + [fill] * 8
    assert len({name for name in block.absent if name.startswith(str(tmp_path))}) == 4
    assert not source.info.declares_missing
    with refused("unreadable_source", "absent", "strict"):
        values_of(tmp_path, "a", strict=True)


def test_a_store_of_a_hundred_million_chunks_opens_and_reads(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=(10**5, 10**5), chunks=(10, 10), dtype="i4")
    array[99_999, 99_999] = 5
    source = opened(tmp_path, "a").source
    assert read_decoded(select(source, (99_999, range(99_999, 0, -60_000))))[0].tolist() == [5, 0]


def test_only_touched_chunks_are_read_and_the_last_is_kept(tmp_path, monkeypatch):
    write(tmp_path / "a", {}, np.arange(1, 41), (4,))
    source = opened(tmp_path, "a").source
    fetched, fetch = [], LocalPath.fetch
    monkeypatch.setattr(LocalPath, "fetch", lambda self, most: fetched.append(self.name) or fetch(self, most))
    assert read_decoded(select(source, (range(1, 40, 13),)))[0].tolist() == [2, 15, 28]
    assert fetched == ["0", "3", "6"]
    fetched.clear()
    spans = [range(8), range(8), range(6, 10), range(9, 11), range(10, 16)]
    for span, block in zip(spans, source.blocks((span,) for span in spans), strict=True):
        assert block.values.tolist() == [position + 1 for position in span]
    assert fetched == ["0", "1", "2", "3"]


def test_a_block_outlives_its_reader_and_memory_is_reused_after_it(tmp_path):
    values = sample((2, 50_000))
    write(tmp_path / "a", {}, values, (1, 50_000))
    source = opened(tmp_path, "a").source

    def row(number):
        return next(source.blocks([(range(number, number + 1), range(50_000))])).values

    first, second = row(0), row(1)
    assert (first == values[0]).all() and (second == values[1]).all()
    del first, second
    assert len({row(0).ctypes.data for _ in range(5)}) <= 2


@pytest.mark.parametrize("name", [*COMMON, *UNUSUAL])
def test_truncated_chunks_are_refused(tmp_path, name):
    write(tmp_path / "a", {**COMMON, **UNUSUAL}[name]())
    chunk = first_chunk(tmp_path / "a")
    for kept in (chunk.stat().st_size - 1, chunk.stat().st_size // 2, 3, 0):
        os.truncate(chunk, kept)
        with refused("unreadable_source", "corrupt"):
            values_of(tmp_path, "a")


@pytest.mark.parametrize("rows", [2, 400])
@pytest.mark.parametrize("name", [name for name in {**COMMON, **UNUSUAL} if "shard" not in name])
def test_a_sound_chunk_of_another_size_is_refused(tmp_path, name, rows):
    options = {**COMMON, **UNUSUAL}[name]
    write(tmp_path / "a", options())
    write(tmp_path / "b", options(), sample((rows, 4, 6)), (rows, 4, 6))
    os.replace(first_chunk(tmp_path / "b"), first_chunk(tmp_path / "a"))
    with refused("unreadable_source", "corrupt"):
        values_of(tmp_path, "a")


@pytest.mark.parametrize("filters", [None, [numcodecs.Delta("f4")]])
@pytest.mark.parametrize("name", ["blosc", "lz4", "zstd", "zlib", "gzip"])
def test_a_chunk_that_would_swell_is_stopped_early(tmp_path, name, filters):
    compressor = numcodecs.get_codec({"id": name})
    write(tmp_path / "a", v2(compressor, filters=filters))
    first_chunk(tmp_path / "a").write_bytes(compressor.encode(bytes(20_000_000)))
    source = opened(tmp_path, "a").source
    tracemalloc.start()
    try:
        with refused("unreadable_source", "decodes to"):
            read_decoded(source)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("length", "fits"), [(8, True), (7, False), (9, False)])
def test_zstd_frames_that_do_not_declare_their_size(tmp_path, length, fits):
    write(tmp_path / "a", {}, np.ones(8, "u1"), (8,))
    raw_block = (length << 3 | 1).to_bytes(3, "little") + bytes(range(length))
    first_chunk(tmp_path / "a").write_bytes(b"\x28\xb5\x2f\xfd\x00\x00" + raw_block)
    if fits:
        assert values_of(tmp_path, "a").tolist() == list(range(8))
    else:
        with refused("unreadable_source", "corrupt"):
            values_of(tmp_path, "a")


@pytest.mark.parametrize("name", ["gzip 2", "shuffle zlib 2", "zstd", "gzip crc32c", "sharded"])
def test_checksums_are_verified(tmp_path, name):
    write(tmp_path / "a", COMMON[name]())
    content = bytearray(first_chunk(tmp_path / "a").read_bytes())
    content[-5 if name == "gzip 2" else -1] ^= 1
    first_chunk(tmp_path / "a").write_bytes(content)
    with refused("unreadable_source", "corrupt"):
        values_of(tmp_path, "a")


@pytest.mark.parametrize(
    ("file", "change", "code", "word"),
    [
        (".zarray", {"filters": [{"id": "pickle"}]}, "unreadable_source", "pickle"),
        (".zarray", {"compressor": {"id": "jpeg2k"}}, "unreadable_source", "jpeg2k"),
        (".zarray", {"dtype": "|O", "filters": [{"id": "pickle"}]}, "unreadable_source", "object"),
        (".zarray", {"chunks": [10**6] * 3}, "too_large", "2 GiB"),
        (".zarray", {"shape": [1] * 40, "chunks": [1] * 40}, "too_large", "40 axes"),
        (".zarray", {"shape": [2**40] * 3}, "too_large", "elements"),
        (".zarray", {"chunks": [0, 1, 1]}, "unreadable_source", "chunks"),
        (".zarray", {"chunks": [1]}, "unreadable_source", "not valid"),
        (".zarray", {"dimension_separator": "/../"}, "unreadable_source", "separate"),
        ("zarr.json", {"codecs": ["bytes", {"name": "numcodecs.pickle"}]}, "unreadable_source", "pickle"),
        ("zarr.json", {"zarr_format": 4}, "unreadable_source", "format 4"),
        ("zarr.json", {"data_type": "float8_e4m3"}, "unreadable_source", "float8_e4m3"),
        ("zarr.json", {"chunk_grid": {"name": "rectilinear"}}, "unreadable_source", "rectilinear"),
        ("zarr.json", {"novelty": {"must_understand": True}}, "unreadable_source", "novelty"),
    ],
)
def test_metadata_that_cannot_be_honoured_is_refused(tmp_path, file, change, code, word):
    write(tmp_path / "a", {"zarr_format": 2 if file == ".zarray" else 3})
    path = tmp_path / "a" / file
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with refused(code, word):
        opened(tmp_path, "a")


def test_an_array_that_is_replaced_is_noticed(tmp_path):
    write(tmp_path / "a", {})
    source = opened(tmp_path, "a").source
    write(tmp_path / "a", {}, VALUES + 1, overwrite=True)
    with refused("unreadable_source", "changed"):
        next(source.blocks([box_of(VALUES.shape)]))


@pytest.mark.parametrize("version", [2, 3])
def test_stores_as_xarray_writes_them(tmp_path, version):
    values = np.array([[1.5, np.nan, 3], [np.nan, 5, 6]])
    dataset = xr.Dataset(
        {
            "packed": (("time", "site"), values),
            "filled": (("time", "site"), values.astype("f4"), {"units": "K"}),
        },
        {
            "time": xr.date_range("2000-02-29", periods=2, calendar="360_day", use_cftime=True),
            "site": ["a", "bé", "c"],
            "basin": ("site", np.array(["x", "yy", "x"], object)),
            "height": 2.0,
        },
    )
    encoding = {
        "packed": {"dtype": "i2", "scale_factor": 0.5, "add_offset": 1.0, "_FillValue": -9},
        "filled": {"_FillValue": -999.9},
    }
    dataset.to_zarr(tmp_path / "s", group="g/h", zarr_format=version, encoding=encoding)
    for name in dataset:
        for variable in (opened(tmp_path, "s", variable=f"g/h/{name}"), opened(tmp_path, f"s/g/h/{name}")):
            np.testing.assert_array_equal(read_decoded(variable.source)[0], dataset[name].values, strict=True)
            assert variable.source.info.skipna and variable.source.info.declares_missing
            assert (variable.name, variable.dims) == (name, ("time", "site"))
            assert set(variable.coordinate_names()) == set(dataset.coords)
    for name in dataset.coords:
        assert loaded(variable.sibling(name)).equals(dataset[name].variable)
    assert variable.attrs["units"] == "K"
    assert values_of(tmp_path, "s", variable="g/h/packed", decode=False)[0].tolist() == [1, -9, 4]
    with refused("invalid_request", "g/h/filled, g/h/packed."):
        opened(tmp_path, "s")
    with refused("invalid_request", "Did you mean 'basin'"):
        variable.sibling("basn")
