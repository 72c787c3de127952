"""Small files that ask for gigabytes are refused, within a cap on memory."""

import bz2
import gzip
import json
import lzma
import resource
import struct
import zlib
from contextlib import contextmanager

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import psutil
import pytest
import zarr

from tests.support.direct import run
from tests.support.sources import netcdf, refused, values_of

MIB = 2**20
ZEROS = bytes(4 * MIB)
pytestmark = pytest.mark.filterwarnings("ignore")


@contextmanager
def refused_cheaply(code, *words):
    """Running out of memory would be worded otherwise."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 400 * MIB, before[1]))
    try:
        with refused(code, *words):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def deflated_gibibyte():
    """After a full flush, a block stands alone and can be repeated."""
    stream = zlib.compressobj()
    first, block = (stream.compress(ZEROS) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * 255


def claiming_a_gibibyte(encoded, offset):
    return encoded[:offset] + struct.pack("<I", 2**30) + encoded[offset + 4 :]


BOMBS = {
    "zstd": lambda: numcodecs.Zstd().encode(ZEROS) * 300,
    "lzma": lambda: lzma.compress(ZEROS, preset=0) * 300,
    "bz2": lambda: bz2.compress(ZEROS) * 300,
    "gzip": lambda: gzip.compress(ZEROS) * 15,
    "zlib": lambda: deflated_gibibyte(),
    "lz4": lambda: claiming_a_gibibyte(numcodecs.LZ4().encode(ZEROS), 0),
    "blosc": lambda: claiming_a_gibibyte(numcodecs.Blosc().encode(ZEROS), 4),
}
DELTA = numcodecs.Delta("u1")


@pytest.mark.parametrize("name", BOMBS)
def test_a_chunk_behind_a_filter_stops_at_its_size(tmp_path, name):
    values = np.ones(MIB, "u1")
    codecs = {
        "filters": [{"name": "numcodecs.delta", "configuration": {"dtype": "uint8"}}],
        "compressors": [{"name": f"numcodecs.{name}", "configuration": {}}],
    }
    zarr.create_array(tmp_path / "3", data=values, chunks=(MIB,), **codecs)
    zarr.create_array(
        tmp_path / "2", data=values, chunks=(MIB,), zarr_format=2, filters=[DELTA], compressors={"id": name}
    )
    bomb = BOMBS[name]()
    for store, key in ("2", "0"), ("3", "c/0"):
        assert values_of(tmp_path, store).all()
        (tmp_path / store / key).write_bytes(bomb)
        with refused_cheaply("unreadable_source", "decodes to over"):
            values_of(tmp_path, store)


@pytest.mark.parametrize(
    "filters",
    [
        [{"id": "packbits"}] * 6,
        [{"id": "astype", "encode_dtype": "|u1", "decode_dtype": "<U100000"}],
        [{"id": "categorize", "labels": ["a"], "dtype": "<U100000", "astype": "|u1"}],
        [{"id": "delta", "dtype": "<c16", "astype": "|u1"}] * 5,
    ],
)
def test_filters_cannot_inflate_a_chunk(tmp_path, filters):
    zarr.create_array(tmp_path / "a", data=np.ones(2**16, "u1"), zarr_format=2, compressors=None)
    document = tmp_path / "a/.zarray"
    document.write_text(json.dumps(json.loads(document.read_text()) | {"filters": filters}))
    with refused_cheaply("unreadable_source", "decodes to over"):
        values_of(tmp_path, "a")


@pytest.mark.parametrize(
    ("options", "bomb"),
    [
        ({"compression": "gzip"}, BOMBS["zlib"]),
        (hdf5plugin.Zstd(), BOMBS["zstd"]),
        (hdf5plugin.BZip2(), BOMBS["bz2"]),
        (hdf5plugin.Blosc(), BOMBS["blosc"]),
        (hdf5plugin.LZ4(), lambda: struct.pack(">QII", 2**30, 2**30, 4) + bytes(4)),
        (hdf5plugin.Bitshuffle(cname="zstd"), lambda: struct.pack(">QII", 2**30, 2**30, 4) + bytes(4)),
    ],
)
def test_a_chunk_that_hdf5_decodes_stops_at_its_size(tmp_path, options, bomb):
    hdf5plugin.register(force=True)  # Importing netCDF4 offers filters that are built for its own HDF5.
    with h5py.File(tmp_path / "a", "w", userblock_size=512) as file:
        file.create_dataset("good", data=np.ones(MIB, "u1"), chunks=(MIB,), **options)
        file.create_dataset("bad", (MIB,), "u1", chunks=(MIB,), **options).id.write_direct_chunk((0,), bomb())
    assert values_of(tmp_path, "a", variable="good").all()
    with refused_cheaply("unreadable_source", "decodes to over"):
        values_of(tmp_path, "a", variable="bad")


def test_one_long_label_among_many(tmp_path):
    labels = ["x" * 100_000, *map(str, range(19_999))]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("labels", data=labels, dtype=h5py.string_dtype())
    zarr.create_array(tmp_path / "a.zarr", shape=(20_000,), dtype=str)[:] = np.array(labels, object)
    ones = {"data": [1] * 20_000, "dims": ["x"]}
    jobs = [{"source": ones, "groupby": {"labels": each}} for each in ("a.h5", "a.zarr", {"data": labels})]
    for job in [*jobs, {"source": ones | {"coords": {"x": labels}}, "groupby": "x"}]:
        with refused_cheaply("too_large", "100,000 characters"):
            run(job | {"op": "sum"}, tmp_path)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize("freq", ["1bh", "1cbh", "1s", "1ns", "1C"])
def test_periods_are_counted_before_they_are_listed(tmp_path, calendar, freq):
    time = ("time", [0, 500 * 365], {"units": "days since 1700-01-01", "calendar": calendar})
    source = netcdf(tmp_path / "a", time=time, v=("time", [1, 2]))
    is_known = calendar == "standard" or freq == "1s"
    with refused_cheaply("too_large" if is_known else "invalid_request"):
        run({"source": source, "op": "sum", "groupby": {"by": "time", "freq": freq}}, tmp_path)


def test_an_empty_array_of_enormous_width(tmp_path):
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (0, 2**62)}
        )
    assert run({"source": "a.npy", "op": "sum"}, tmp_path).only == 0
    for fields in ({"axis": 0}, {"axis": 1}, {"scan": 0}):
        with refused_cheaply("too_large"):
            run({"source": "a.npy", "op": "sum", **fields}, tmp_path)
