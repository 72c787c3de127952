import os
import zipfile

import ml_dtypes
import numpy as np
import pytest

from tests.support.sources import assert_boxes_agree, assert_reads, opened, refused, sample, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.chunking import box_of

DTYPES = [
    "?",
    "i1",
    ">i2",
    "u4",
    ">i8",
    "f2",
    ml_dtypes.bfloat16,
    ">f4",
    "f8",
    ">c8",
    "c16",
    "M8[s]",
    ">m8[D]",
]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_either_order(tmp_path, dtype, order):
    values = np.asarray(sample((5, 7, 3), dtype), order=order)
    np.save(tmp_path / "a.npy", values)
    assert_reads(opened(tmp_path, "a.npy").source, values)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 1)])
def test_scalars_and_empty_arrays(tmp_path, shape):
    np.save(tmp_path / "a.npy", sample(shape))
    np.savez_compressed(tmp_path / "a.npz", a=sample(shape))
    for name in ("a.npy", "a.npz"):
        assert_reads(opened(tmp_path, name).source, sample(shape))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_the_format_is_told_by_content(tmp_path, version):
    with open(tmp_path / "a.nc", "wb") as file:
        np.lib.format.write_array(file, sample((4, 3)), version)
    assert (values_of(tmp_path, "a.nc") == sample((4, 3))).all()


@pytest.mark.parametrize(("order", "chunks"), [("C", (1, 1048, 1000)), ("F", (3, 1100, 317))])
def test_large_files_are_cut_into_contiguous_chunks(tmp_path, order, chunks):
    values = np.asarray(np.arange(3_300_000.0).reshape(3, 1100, 1000), order=order)
    np.save(tmp_path / "a.npy", values)
    source = opened(tmp_path, "a.npy").source
    assert tuple(axis.stored for axis in source.info.chunks) == chunks
    assert source.info.chunk_bytes == 0
    assert next(source.blocks([box_of(chunks)])).values.flags[f"{order}_CONTIGUOUS"]
    assert_reads(source, values, count=6)


def test_a_block_outlives_the_truncation_of_its_file(tmp_path):
    np.save(tmp_path / "cut.npy", np.ones((8, 2**15)))
    block = next(opened(tmp_path, "cut.npy").source.blocks([(range(8), range(2**15))]))
    os.truncate(tmp_path / "cut.npy", 0)
    assert block.values.sum() == 2**18


@pytest.mark.parametrize(
    ("values", "word"),
    [
        (np.array([{}, []], object), "object"),
        (np.zeros(2, "i4,f8"), "structured"),
        (np.array(["a"]), "text"),
        (np.zeros(2, "V4"), "V4"),
    ],
)
def test_other_dtypes_are_refused_by_name(tmp_path, values, word):
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", a=values)
    for name in ("a.npy", "a.npz"):
        with refused("unreadable_source", word):
            opened(tmp_path, name)


@pytest.mark.parametrize("kept", [0, 3, 9, 40, 200])
def test_a_truncated_file_is_refused_when_opened(tmp_path, kept):
    np.save(tmp_path / "a.npy", sample((100,)))
    os.truncate(tmp_path / "a.npy", kept)
    with refused("unreadable_source", "a.npy"):
        opened(tmp_path, "a.npy")


def test_a_file_that_changes_is_not_mixed_with_its_past(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(10))
    source = opened(tmp_path, "a.npy").source
    blocks = source.blocks([(range(5),), (range(5, 10),)])
    next(blocks)
    np.save(tmp_path / "a.npy", np.ones(10))
    os.utime(tmp_path / "a.npy", (1, 1))
    with refused("unreadable_source", "changed"):
        next(blocks)
    with refused("unreadable_source", "changed"):
        read_decoded(source)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_members(tmp_path, save):
    members = {"a": sample((40, 30), "f8"), "odd": np.asfortranarray(sample((9, 4), ">i2"))}
    save(tmp_path / "a.npz", **members)
    for name, values in members.items():
        assert_reads(opened(tmp_path, "a.npz", variable=name).source, values)
    with refused("invalid_request", "a, odd"):
        opened(tmp_path, "a.npz")
    with refused("invalid_request", "Did you mean 'odd'"):
        opened(tmp_path, "a.npz", variable="od")


def test_a_long_deflated_member_is_read_in_any_order(tmp_path):
    values = np.arange(2_400_000).reshape(1200, 2000) // 7
    archive = zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("a.npy", "w") as member:
        np.save(member, values)
    source = opened(tmp_path, "a.npz").source
    assert source.info.chunks[0].count == 3
    assert_boxes_agree(source, values, count=8)
    assert (read_decoded(source)[0] == values).all()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_noticed(tmp_path, save):
    save(tmp_path / "a.npz", a=np.random.default_rng(0).random(5000))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[20_000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    with refused("unreadable_source", "corrupt"):
        values_of(tmp_path, "a.npz")


@pytest.mark.parametrize(
    ("head", "word"), [(b"\x0e\x03\x13\x01", "h4tonccf"), (b"a,b\n1,2\n", "unknown format")]
)
def test_other_formats_are_named(tmp_path, head, word):
    (tmp_path / "a.npy").write_bytes(head)
    with refused("unreadable_source", word, "NetCDF"):
        opened(tmp_path, "a.npy")
