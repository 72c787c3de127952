import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest
import xarray as xr

from tests.support.results import served, store_one
from tests.support.s3 import s3, s3_server  # noqa: F401
from tests.support.sources import refused
from treefold_engine.errors import TreefoldError
from treefold_service.exports import as_npy
from treefold_workers import results
from treefold_workers.results import locks
from treefold_workers.storage import S3Key, locate

OLD, NEW = {"old": [1.0, 2.0]}, {"new": [3.0, 4.0]}
ANN, BOB = results.Caller("ann"), results.Caller("bob")


class Killed(BaseException):
    pass


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return locate(tmp_path if request.param == "local" else request.getfixturevalue("s3").new_bucket())


def stage(target, content, job="job"):
    staging = results.staging_for(target, job)
    [(name, values)] = content.items()
    store_one(staging, np.array(values), name=name)
    return staging


def visible(target):
    if not (target / "zarr.json").exists():
        return None
    result = served(str(target))
    return {name: result.values(name) for name in result.outputs}


def names(folder):
    return [entry.name for entry in folder.list()]


@contextmanager
def killed_after(changes, remote):
    """From then on nothing more is changed, as when a process is killed: not even by cleanup code."""
    made = count()

    def mortal(function):
        def call(*args, **kwargs):
            if next(made) >= changes:
                raise Killed
            return function(*args, **kwargs)

        return call

    on_s3 = S3Key, ("write", "copy_to", "delete_tree")
    owner, functions = on_s3 if remote else (os, ("rename", "replace", "mkdir", "unlink", "rmdir"))
    with pytest.MonkeyPatch.context() as patch:
        for name in functions:
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        yield


def test_nothing_is_visible_until_it_is_published(folder):
    target = folder / "out.zarr"
    staging = stage(target, NEW)
    assert not target.exists()
    for _ in range(2):
        results.publish(staging, target, overwrite=False)
        assert visible(target) == NEW
        assert names(folder) == ["out.zarr"]
    if not folder.remote:
        assert xr.open_zarr(str(target), chunks=None)["new"].values.tolist() == NEW["new"]


def test_an_existing_output_needs_overwrite(folder):
    target = folder / "out.zarr"
    results.check_target(target, overwrite=False)
    staging = stage(target, NEW)
    results.publish(stage(target, OLD, "rival"), target, overwrite=False)
    with pytest.raises(TreefoldError, match="overwrite") as error:
        results.publish(staging, target, overwrite=False)
    assert error.value.code == "conflict"
    results.discard(staging)
    assert (visible(target), names(folder)) == (OLD, ["out.zarr"])


@pytest.mark.parametrize("file", ["thesis", "thesis/chapter.txt"])
def test_only_zarr_stores_are_overwritten(folder, file):
    (folder / file).write(b"precious")
    with pytest.raises(TreefoldError, match="not a Zarr store"):
        results.publish(stage(folder / "thesis", NEW), folder / "thesis", overwrite=True)
    assert (folder / file).read() == b"precious"


def test_a_lost_result_does_not_pass_for_published(folder):
    target = folder / "out.zarr"
    results.publish(stage(target, OLD, "earlier"), target, overwrite=False)
    with pytest.raises(TreefoldError, match="no longer there"):
        results.publish(results.staging_for(target, "job"), target, overwrite=True)
    assert visible(target) == OLD


@pytest.mark.parametrize("recovery", ["publish", "discard"])
def test_a_kill_at_any_point_leaves_the_old_result_or_the_new(folder, recovery):
    for changes in range(100):
        target = folder / f"try{changes}" / "out.zarr"
        store_one(str(target), np.array(OLD["old"]), name="old")
        staging = stage(target, NEW)
        try:
            with killed_after(changes, folder.remote):
                results.publish(staging, target, overwrite=True)
            break
        except Killed:
            assert visible(target) in (OLD, NEW, None)
        if recovery == "publish":
            results.publish(staging, target, overwrite=True)
            assert visible(target) == NEW
        else:
            results.discard(staging)
            assert visible(target) in (OLD, NEW)
        assert [name for name in names(target) if name != "zarr.json"] == list(visible(target))
        assert names(target.parent) == ["out.zarr"]
    assert 5 < changes < 99


@pytest.mark.parametrize("overwrite", [True, False])
def test_jobs_that_publish_to_one_bucket_at_once_leave_one_whole_result(s3, overwrite):  # noqa: F811
    def publish(staging):
        try:
            results.publish(staging, target, overwrite)
        except TreefoldError as error:
            results.discard(staging)
            return error.code
        return "published"

    target = locate(s3.new_bucket()) / "out.zarr"
    contents = [{f"v{number}": [float(number)]} for number in range(3)]
    stagings = [stage(target, content, f"job{number}") for number, content in enumerate(contents)]
    with ThreadPoolExecutor(3) as pool:
        endings = sorted(pool.map(publish, stagings))
    assert endings == (["published"] * 3 if overwrite else ["conflict", "conflict", "published"])
    assert visible(target) in contents
    assert (names(target), names(target.parent)) == ([*visible(target), "zarr.json"], ["out.zarr"])


def test_the_lock_of_a_dead_publisher_lapses(s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr(locks, "ABANDONED_AFTER", 2.0)
    target = locate(s3.new_bucket()) / "out.zarr"
    dead, living = stage(target, OLD, "dead"), stage(target, NEW)
    with pytest.raises(Killed), killed_after(1, remote=True):
        results.publish(dead, target, overwrite=True)
    assert locks.lock_file_of(locate(dead).parent).exists()
    results.publish(living, target, overwrite=True)
    results.discard(dead)
    assert (visible(target), names(target.parent)) == (NEW, ["out.zarr"])


def test_no_caller_changes_another_s_output(folder):
    around = folder / "around.zarr"
    target = around / "out.zarr"
    results.publish(stage(target, OLD, "first"), target, False, ANN)
    (around / "zarr.json").write(b'{"zarr_format": 3, "node_type": "group"}')
    for place in (target, target / "old", target / "new/deep.zarr", around):
        with refused("forbidden", "another caller"):
            results.check_target(place, True, BOB)
        results.check_target(place, True, ANN)
    with refused("forbidden", "another caller"):
        results.publish(stage(target, NEW, "late"), target, True, BOB)
    assert visible(target) == OLD
    results.publish(stage(target, NEW), target, True, ANN)
    assert visible(target) == NEW


def test_no_output_lies_where_a_job_prepares_its_own(tmp_path):
    with refused("forbidden", "prepare"):
        results.check_target(locate(results.staging_for(locate(tmp_path / "a"), f"{'a' * 32}-0")), True, BOB)


def test_a_killed_publisher_does_not_replace_what_another_caller_has_put_there_since(s3):  # noqa: F811
    target = locate(s3.new_bucket()) / "out.zarr"
    dead = stage(target, OLD, "dead")
    with pytest.raises(Killed), killed_after(3, remote=True):
        results.publish(dead, target, True, ANN)
    locks.lock_file_of(locate(dead).parent).delete_tree()
    results.publish(stage(target, NEW), target, True, BOB)
    with refused("forbidden", "another caller"):
        results.publish(dead, target, True, ANN)
    results.discard(dead)
    assert (visible(target), names(target.parent)) == (NEW, ["out.zarr"])


def test_an_overwritten_result_is_not_served_for_its_job(tmp_path):
    target = locate(tmp_path / "out.zarr")
    for job, content in (("first", OLD), ("second-2", NEW)):
        results.publish(stage(target, content, job), target, overwrite=True)
    assert list(served(str(target), "second").outputs) == ["new"]
    with pytest.raises(TreefoldError, match="overwritten"):
        served(str(target), "first")


@pytest.mark.parametrize("file", ["paper.tex", "old/notes.txt", "old/drafts/1", "2020/1", "x/zarr.json"])
def test_a_store_that_holds_anything_else_is_not_overwritten(folder, file):
    target = folder / "out.zarr"
    store_one(str(target), np.array(OLD["old"]), name="old")
    (target / file).write(b"precious")
    with pytest.raises(TreefoldError, match=file.partition("/")[0]):
        results.publish(stage(target, NEW), target, overwrite=True)
    assert ((target / file).read(), visible(target)) == (b"precious", OLD)


@pytest.mark.parametrize("content", [b"notes", b"[]", b'{"zarr_format": 3}'])
def test_a_name_alone_does_not_make_a_store(tmp_path, content):
    (tmp_path / "zarr.json").write_bytes(content)
    with pytest.raises(TreefoldError, match="not a Zarr store"):
        results.check_target(locate(tmp_path), overwrite=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_other_writers_stores_are_overwritten(tmp_path, zarr_format):
    target = locate(tmp_path / "out.zarr")
    dataset = xr.Dataset({"v": (("y", "x"), np.ones((2, 3))), "one": 1.5}, {"x": [1, 2, 3]})
    dataset.to_zarr(str(target), group="a/b", zarr_format=zarr_format, encoding={"v": {"chunks": (1, 2)}})
    (target / ".DS_Store").write(b"")
    results.publish(stage(target, NEW), target, overwrite=True)
    assert (visible(target), names(target)) == (NEW, ["new", "zarr.json"])


def test_a_download_during_an_overwrite_fails_rather_than_mix(folder, monkeypatch):
    monkeypatch.setattr(as_npy, "BYTES_AT_ONCE", 2**16)
    target = folder / "out.zarr"
    results.publish(stage(target, {"v": np.zeros(2**15)}, "first"), target, overwrite=False)
    result = served(str(target), "first")
    _, pieces = result.export("v", "npy")
    next(pieces)
    results.publish(stage(target, {"v": np.ones(2**15)}, "later"), target, overwrite=True)
    for read in (lambda: next(pieces), lambda: result.values("v"), lambda: result.export("v", "csv")):
        with pytest.raises(TreefoldError, match="overwritten"):
            read()
