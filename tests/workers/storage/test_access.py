import os

import pytest

from tests.support.sources import refused
from treefold_workers.results import check_apart
from treefold_workers.storage import Access

ON_S3 = Access(("s3://bucket/data/",), ("s3://bucket/out",), hidden=("s3://bucket/data/state",))


@pytest.mark.parametrize("uri", ["a/b", "./a/b/", "s3://bucket/data/a/b"])
def test_s3_keys_under_a_root(uri):
    assert str(ON_S3.readable(uri, "source")) == "s3://bucket/data/a/b"


@pytest.mark.parametrize(
    "uri",
    [
        *("../a", "a//b", "state/job", "/data/a", "S3://bucket/data/a", "s3://bucket", "s3://other/data/a"),
        *("s3://bucket/data-private/a", "s3://bucket/data/../a", "s3://bucket-2/data/a"),
    ],
)
def test_s3_keys_elsewhere(uri):
    with refused("forbidden"):
        ON_S3.readable(uri, "source")


@pytest.mark.parametrize("uri", ["a\0", "a\ud800", "s3://", "s3://user@bucket/data/a", "a\n"])
def test_what_cannot_be_a_location(uri):
    with refused("invalid_request"):
        ON_S3.readable(uri, "source")


def test_outputs_stay_strictly_inside_a_writable_root(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    access = Access((str(tmp_path),), (str(tmp_path / "out"),), hidden=(str(tmp_path / "out/deep/state"),))
    output = access.writable("a.zarr", "output")
    (output / "c/0").write(b"1")
    assert (tmp_path / "out/a.zarr/c/0").read_bytes() == b"1"
    for uri in (".", "../a", "link/a", "deep", "deep/state/a", f"{tmp_path}/out-2/a"):
        with refused("forbidden"):
            access.writable(uri, "output")
    (tmp_path / "out/a.zarr/late").symlink_to(tmp_path)
    with refused("forbidden"):
        (output / "late/a").write(b"1")
    with refused("forbidden"):
        output / "../b"
    with refused("forbidden", "--writable-root"):
        Access((str(tmp_path),)).writable("a.zarr", "output")


def test_a_root_may_itself_be_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a").write_bytes(b"1")
    (tmp_path / "root").symlink_to(tmp_path / "real")
    assert Access((str(tmp_path / "root"),)).readable("a", "source").read() == b"1"


@pytest.mark.parametrize("keeps_numbers", [True, False], ids=["as on a Mac", "as through FUSE"])
def test_a_disk_that_ignores_case_opens_nothing_hidden(tmp_path, monkeypatch, keeps_numbers):
    def ignoring_case(function):
        def call(path, *arguments, **options):
            head, root, rest = str(path).partition(f"{tmp_path}/")
            found = function(head + root + rest.lower(), *arguments, **options)
            if isinstance(found, os.stat_result) and not keeps_numbers:
                return os.stat_result((found.st_mode, abs(hash(str(path))), *found[2:]))
            return found

        return call

    (tmp_path / "data/deep/.treefold").mkdir(parents=True)
    root = str(tmp_path / "data")
    access = Access((root,), (root,), hidden=(f"{root}/deep/.treefold",))
    assert access.readable("deep/.TREEFOLD", "source").name == ".TREEFOLD"  # Here it is another folder.
    for name in ("stat", "lstat", "listdir"):
        monkeypatch.setattr(os, name, ignoring_case(getattr(os, name)))
    for uri in ("deep/.TREEFOLD", "DEEP/.Treefold/token"):
        with refused("forbidden"):
            access.readable(uri, "source")
    with refused("forbidden", "holds a root"):
        access.writable("DEEP", "output")
    with refused("conflict", "lies inside"):
        check_apart(f"{root}/DEEP/new", [f"{root}/deep"])
    assert access.readable(f"{tmp_path}/DATA/deep", "source").is_dir()


def test_a_hidden_file_stays_closed_under_a_second_name(tmp_path):
    (tmp_path / "tokens").write_text("ann:secret")
    os.link(tmp_path / "tokens", tmp_path / "other")
    with refused("forbidden"):
        Access((str(tmp_path),), hidden=(str(tmp_path / "tokens"),)).readable("other", "source")


def test_anywhere(tmp_path):
    access = Access((str(tmp_path / "work"),), anywhere=True)
    assert str(access.readable("../a", "source")) == str(tmp_path / "a")
    assert str(access.writable("b", "output")) == str(tmp_path / "work/b")
    assert str(access.readable("s3://any/key", "source")) == "s3://any/key"
