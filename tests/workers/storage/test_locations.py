import errno
import os
import pickle

import ml_dtypes
import numpy as np
import pytest

from tests.support.sources import refused
from treefold_workers.storage import Entry, locate
from treefold_workers.storage.s3 import S3


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return (
        locate(tmp_path if request.param == "local" else request.getfixturevalue("s3").new_bucket()) / "top"
    )


def test_writing_reading_listing_and_deleting(folder):
    file = pickle.loads(pickle.dumps(folder / "sub/a"))
    assert locate(str(file)) == file
    assert not file.exists() and not folder.exists() and folder.list() == []
    file.write(b"0123456789", durable=True)
    (folder / "empty").write(b"")
    (folder / "subsequent").write(b"1")
    assert (file.read(), file.size(), file.read_range(2, 5)) == (b"0123456789", 10, b"234")
    assert list(file.stream(4)) == [b"0123", b"4567", b"89"]
    assert (folder / "empty").read() == b""
    assert folder.is_dir() and file.exists() and not file.is_dir()
    assert folder.list() == [Entry("empty", False, 0), Entry("sub", True, 0), Entry("subsequent", False, 1)]
    with refused("unreadable_source", "truncated"):
        file.read_range(8, 12)
    with refused("too_large"):
        file.read(most=5)
    for name in ("sub", "sub", "empty"):
        (folder / name).delete_tree()
    assert [entry.name for entry in folder.list()] == ["subsequent"]
    with refused("unreadable_source", "does not exist"):
        file.read()


def test_copying(folder, tmp_path):
    (folder / "a").write(b"123")
    (folder / "a").copy_to(folder / "b")
    (folder / "c").write_stream((folder / "b").stream(2))
    (folder / "c").copy_to(locate(tmp_path / "d"))
    assert (tmp_path / "d").read_bytes() == b"123"


@pytest.mark.parametrize("dtype", ["f4", "M8[s]", ml_dtypes.bfloat16])
def test_arrays_are_written_in_c_order(folder, dtype):
    values = np.arange(6).astype(dtype).reshape(2, 3).T
    (folder / "a").write(values)
    assert (folder / "a").read() == values.tobytes()


def test_a_stream_is_written_whole_or_not_at_all(folder):
    def interrupted():
        yield b"new"
        raise LookupError

    assert (folder / "a").write_stream([b"o", b"", b"ld"]) == 3
    assert (folder / "b").write_stream([]) == 0
    with pytest.raises(LookupError):
        (folder / "a").write_stream(interrupted())
    assert folder.list() == [Entry("a", False, 3), Entry("b", False, 0)]
    assert (folder / "a").read() == b"old"


def test_a_stream_of_several_parts(folder):
    pieces = [bytes([number]) * 6_000_000 for number in range(3)]
    (folder / "a").write_stream(iter(pieces))
    assert (folder / "a").read() == b"".join(pieces)


def test_a_full_disk_is_named_and_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    locate(tmp_path / "a").write(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with refused("storage_failed", "disk is full"):
        locate(tmp_path / "a").write(b"new", durable=True)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


def test_deleting_does_not_follow_links(tmp_path):
    locate(tmp_path / "kept/a").write(b"1")
    (tmp_path / "doomed").mkdir()
    for name in ("link", "doomed/link"):
        (tmp_path / name).symlink_to(tmp_path / "kept")
    for name in ("link", "doomed"):
        locate(tmp_path / name).delete_tree()
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "a"]


def test_without_credentials_requests_are_anonymous(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    assert S3.settings()["skip_signature"]
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "false")
    assert "skip_signature" not in S3.settings()
