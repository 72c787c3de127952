import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest

from tests.support.sources import assert_boxes_agree, assert_reads, opened, refused, sample, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.formats.hdf5 import layouts

VALUES = sample((9, 7, 60))
DIRECT = {
    "unfiltered": {},
    "deflate": {"compression": "gzip"},
    "all three": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "zstd": dict(hdf5plugin.Zstd()),
    "blosc": dict(hdf5plugin.Blosc()),
    "bzip2": dict(hdf5plugin.BZip2()),
}
THROUGH_LIBRARY = {"lzf": {"compression": "lzf"}, "lz4": dict(hdf5plugin.LZ4()), "shuffle": {"shuffle": True}}

hdf5plugin.register(force=True)  # Over those that another test's `import netCDF4` may have put on the path.


def write(path, values=VALUES, file_options=None, **options):
    with h5py.File(path, "w", **file_options or {}) as file:
        file.create_dataset("group/v", data=values, **options)


@pytest.mark.parametrize("name", [*DIRECT, *THROUGH_LIBRARY])
def test_filters_decode_alike_both_ways(tmp_path, monkeypatch, name):
    write(tmp_path / "f", chunks=(4, 3, 60), **{**DIRECT, **THROUGH_LIBRARY}[name])
    source = opened(tmp_path, "f").source
    assert isinstance(source.layout, layouts.ThroughLibrary) == (name in THROUGH_LIBRARY)
    assert not source.info.skipna
    assert_reads(source, VALUES)
    monkeypatch.setattr(layouts, "_direct_chain", lambda *_: None)
    assert_reads(opened(tmp_path, "f").source, VALUES, count=3)


@pytest.mark.parametrize("chunks", [None, (2, 2)])
@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "f2", ">f8", "c8"])
def test_dtypes(tmp_path, dtype, chunks):
    write(tmp_path / "f", sample((5, 3), dtype), chunks=chunks)
    assert_reads(opened(tmp_path, "f", variable="group/v").source, sample((5, 3), dtype), count=3)


@pytest.mark.parametrize("file_options", [{"userblock_size": 512}, {"libver": "latest"}])
@pytest.mark.parametrize(
    "maxshape", [None, (20, 20, 99), (None, 20, 99), (9, None, 60), (9, 7, None), (None,) * 3]
)
def test_kinds_of_file_and_chunk_index(tmp_path, file_options, maxshape):
    write(tmp_path / "f", VALUES, file_options, chunks=(2, 3, 25), maxshape=maxshape, compression="gzip")
    assert_reads(opened(tmp_path, "f").source, VALUES, count=3)


@pytest.mark.parametrize("options", [{}, {"chunks": (2,)}, {"chunks": (2,), "compression": "lzf"}])
def test_what_was_never_written_reads_as_the_fill_value(tmp_path, options):
    with h5py.File(tmp_path / "f", "w") as file:
        dataset = file.create_dataset("v", (6,), "i2", fillvalue=9, **options)
        if options:
            dataset[2] = 1
    block = next(opened(tmp_path, "f", strict=True).source.blocks([(range(6),)]))
    assert (block.values.tolist(), block.absent) == ([9, 9, 1 if options else 9, 9, 9, 9], ())


def test_a_chunk_that_skipped_a_filter(tmp_path):
    with h5py.File(tmp_path / "f", "w") as file:
        dataset = file.create_dataset("v", data=np.arange(8), chunks=(4,), compression="gzip")
        dataset.id.write_direct_chunk((4,), np.full(4, 7).tobytes(), filter_mask=1)
    assert values_of(tmp_path, "f").tolist() == [0, 1, 2, 3, 7, 7, 7, 7]


def test_numbers_that_numpy_lacks_are_converted_by_the_library(tmp_path):
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(2)
    with h5py.File(tmp_path / "f", "w") as file:
        h5py.h5d.create(file.id, b"v", twelve_bits, h5py.h5s.create_simple((3,)))
        file["v"][:] = [-5, 0, 100]
    assert values_of(tmp_path, "f").tolist() == [-5, 0, 100]


@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"fletcher32": True}])
def test_a_damaged_chunk_is_named(tmp_path, options):
    write(tmp_path / "f", chunks=(4, 7, 60), **options)
    with h5py.File(tmp_path / "f") as file:
        offset = file["group/v"].id.get_chunk_info(1).byte_offset
    content = bytearray((tmp_path / "f").read_bytes())
    content[offset + 99] ^= 4
    (tmp_path / "f").write_bytes(content)
    with refused("unreadable_source", "Chunk [1, 0, 0]", "corrupt"):
        values_of(tmp_path, "f")


def test_an_unknown_filter_is_named(tmp_path):
    with h5py.File(tmp_path / "f", "w") as file:
        file.create_dataset("v", (4,), "f4", compression=399, allow_unknown_filter=True)
    with refused("unreadable_source", "filter 399"):
        opened(tmp_path, "f")


def test_threads_share_a_source_that_carries_no_index(tmp_path):
    values = sample((400, 20))
    write(tmp_path / "f", values, chunks=(1, 4), compression="gzip", shuffle=True)
    source = opened(tmp_path, "f").source
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda seed: assert_boxes_agree(source, values, 3, seed), range(4)))
    assert len(pickle.dumps(source)) < 3000


@pytest.mark.parametrize("compression", [None, "lzf"])
def test_a_file_that_changes_is_noticed(tmp_path, compression):
    write(tmp_path / "f", chunks=True, compression=compression)
    source = opened(tmp_path, "f").source
    blocks = source.blocks((range(n, n + 1), range(7), range(60)) for n in range(2))
    next(blocks)
    os.utime(tmp_path / "f", (1, 1))
    with refused("unreadable_source", "changed"):
        next(blocks)
    with refused("unreadable_source", "changed"):
        read_decoded(source)


@pytest.mark.parametrize("name", ["link", "via_link", "folder/group/v", "stored", "virtual"])
def test_a_file_cannot_lead_to_another(tmp_path, name):
    (tmp_path / "root").mkdir()
    outside = str(tmp_path / "outside")
    write(outside, np.arange(4.0))
    with h5py.File(tmp_path / "root/f", "w") as file:
        file["own"] = np.ones(4)
        file["alias"] = h5py.SoftLink("own")
        file["link"] = h5py.ExternalLink(outside, "group/v")
        file["folder"] = h5py.ExternalLink(outside, "/")
        file["via_link"] = h5py.SoftLink("/folder/group/v")
        file.create_dataset("stored", (4,), "f8", external=[(outside, 0, 32)])
        virtual = h5py.VirtualLayout((4,), "f8")
        virtual[:] = h5py.VirtualSource(outside, "group/v", (4,))
        file.create_virtual_dataset("virtual", virtual)
    with refused("forbidden", name):
        opened(tmp_path / "root", "f", variable=name)
    assert values_of(tmp_path / "root", "f", variable="alias").tolist() == [1] * 4
