import os
import shutil

import numpy as np
import pytest
import zarr

from tests.support.sources import opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.sources import browse, describe
from treefold_workers.storage import Access, local


@pytest.fixture(params=["with /proc", "without"])
def root(tmp_path, request, monkeypatch):
    """A root beside `data-private`, with the same things in each."""
    if request.param == "without":
        monkeypatch.setattr(local, "_HAS_PROC", False)
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", [1, 2])
    zarr.create_group(tmp_path / "data/s").create_array("v", data=np.ones((2, 2)), chunks=(1, 2))
    shutil.copytree(tmp_path / "data", tmp_path / "data-private")
    return tmp_path / "data"


@pytest.mark.parametrize(
    "uri",
    [
        *(
            "../data-private/a.npy",
            "../data-private/nothing",
            "{root}-private/a.npy",
            "file://{root}-private/s",
        ),
        *("../*/a.npy", "{root}*/a.npy", "*/../../data-private/a.npy", "link*", "*/a.npy", "s/../.."),
        *("link.npy", "link/a.npy", "link/nothing", "dangling", "ftp://127.0.0.1/a.npy"),
    ],
)
def test_no_spelling_leaves_the_root(root, uri):
    (root / "link").symlink_to(f"{root}-private")
    (root / "link.npy").symlink_to(f"{root}-private/a.npy")
    (root / "dangling").symlink_to(f"{root}-private/nothing")
    uri = uri.format(root=root)
    with refused("forbidden"):
        opened(root, uri)
    with refused("forbidden"):
        opened(root, ["a.npy", uri])
    with refused("forbidden"):
        describe(uri, Access((str(root),)))


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("part", ["s/zarr.json", "s/v", "s/v/zarr.json", "s/v/c", "s/v/c/1", "s/v/c/1/0"])
def test_links_inside_a_store_cannot_leave_the_root(root, part, exists):
    os.rename(root / part, root / "moved")
    (root / part).symlink_to(f"{root}-private/{part if exists else 'nothing'}")
    with refused("forbidden"):
        values_of(root, "s", variable="v")
    (root / part).unlink()
    (root / part).symlink_to(root / "moved")
    assert values_of(root, "s", variable="v").sum() == 4


def test_a_link_that_appears_after_opening_is_refused(root):
    source = opened(root, "a.npy").source
    (root / "a.npy").unlink()
    (root / "a.npy").symlink_to(f"{root}-private/a.npy")
    with refused("forbidden"):
        read_decoded(source)


def test_variable_names_stay_in_their_store(root):
    with refused("forbidden"):
        opened(root, "s", variable="../../data-private/s/v")
    with refused("forbidden"):
        opened(root, "s").sibling("../../data-private/s/v")
    with refused("invalid_request"):
        opened(root, "s", variable="v\0")


def test_an_array_that_is_the_root_has_no_siblings(root):
    assert opened(root / "s/v", ".").sibling_names() == ["v"]
    zarr.open_group(root / "s").create_array("secret", data=np.ones(2))
    assert opened(root / "s/v", ".").find("secret") is None


@pytest.mark.parametrize("part", ["a.npy", "s/v/zarr.json", "s/v/c/1/0"])
def test_pipes_never_block(root, part):
    (root / part).unlink()
    os.mkfifo(root / part)
    with refused("unreadable_source", "pipe"):
        values_of(root, part.split("/")[0])


def test_what_is_missing_inside_the_root_is_unreadable(root):
    with refused("unreadable_source", "does not exist"):
        opened(root, "nothing.npy")
    with refused("unreadable_source", "glob"):
        opened(root, ".")


def test_hidden_folders_stay_closed(root):
    access = Access((str(root),), hidden=(str(root / "s"),))
    for uri in ("s", "s/v", "*/v"):
        with refused("forbidden"):
            describe(uri, access)
    with refused("forbidden"):
        browse("s", access)
