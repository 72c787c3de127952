"""Zarr stores in zip files, behind Kerchunk references and in Icechunk repositories."""

import json
import pickle
import shutil
import sys
import zipfile
from datetime import UTC, datetime

import numpy as np
import pytest
import zarr

from tests.support.archives import (
    ARCHIVES,
    CLIMATE,
    commit,
    new_repository,
    references_to,
    write_netcdf,
    write_references,
    write_virtual,
    write_zarr,
    write_zip,
)
from tests.support.sources import assert_reads, loaded, opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.job import parse_job
from treefold_engine.job.sources import StoredSource
from treefold_workers.sources import open_source
from treefold_workers.storage import Access, LocalPath
from treefold_workers.storage.opened import collecting_opened, pinning_snapshots

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WHOLE = CLIMATE.fillna(0)
TAS = WHOLE.tas.values


@pytest.mark.parametrize("name", ARCHIVES)
def test_values_and_labels(tmp_path, name):
    ARCHIVES[name](WHOLE, tmp_path / "data", tmp_path)
    variable = opened(tmp_path, "data")
    assert_reads(variable.source, TAS)
    assert (variable.dims, variable.attrs["units"]) == (WHOLE.tas.dims, "K")
    assert (loaded(variable.sibling("time")).values.astype("M8[D]") == WHOLE.time.values).all()
    assert len(pickle.dumps(variable.source)) < 3000
    with refused("invalid_request", "Did you mean 'tas'"):
        opened(tmp_path, "data", variable="tos")


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("kerchunk parquet", "fastparquet", "kerchunk"), ("icechunk",) * 3]
)
def test_a_library_that_is_not_installed(tmp_path, monkeypatch, name, module, extra):
    ARCHIVES[name](WHOLE, tmp_path / "data", tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with refused("unreadable_source", f'pip install ".[{extra}]"'):
        opened(tmp_path, "data")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("options", [{"zarr_format": 2}, {"encoding": {"shards": (4, 20, 64)}}])
def test_zip_methods_and_shards(tmp_path, compression, options):
    write_zip(WHOLE, tmp_path / "a.zip", compression, **options)
    assert_reads(opened(tmp_path, "a.zip").source, TAS)


def test_a_folder_packed_by_a_zip_tool(tmp_path):
    write_zarr(WHOLE, tmp_path / "in/a.zarr")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("__MACOSX/a.zarr/._zarr.json", "")
    assert_reads(opened(tmp_path, "a.zip").source, TAS)
    write_zarr(WHOLE, tmp_path / "in/b.zarr")
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    with refused("unreadable_source", "several stores", "a.zarr", "b.zarr"):
        opened(tmp_path, "a.zip")


def test_a_zipped_chunk_that_is_absent_rewritten_or_damaged(tmp_path):
    with zarr.storage.ZipStore(tmp_path / "a.zip", mode="w") as store:
        array = zarr.create_array(store, shape=(3,), chunks=(1,), dtype="S8", compressors=None)
        array[0], array[1], array[1] = b"first", b"old", b"new"
    source = open_source(StoredSource(uri="a.zip"), Access((str(tmp_path),)), "source", True).source
    block = next(source.blocks([(range(3),)]))
    assert (block.values.tolist(), block.absent) == ([b"first", b"new", b""], (f"{tmp_path}/a.zip/c/2",))
    (tmp_path / "b.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"first", b"worst"))
    with refused("unreadable_source", "b.zip/c/0", "checksum"):
        read_decoded(open_source(StoredSource(uri="b.zip"), Access((str(tmp_path),)), "source", True).source)


@pytest.fixture
def references(tmp_path):
    """To in/a.nc, as kerchunk writes them."""
    (tmp_path / "in").mkdir()
    write_netcdf(WHOLE, tmp_path / "in/a.nc")
    return references_to(tmp_path / "in/a.nc")


def _pointed_at(references, url):
    refs = {key: [url, *ref[1:]] if isinstance(ref, list) else ref for key, ref in references["refs"].items()}
    return references | {"refs": refs}


@pytest.mark.parametrize("suffix", [".json", ".parq"])
def test_references_that_kerchunk_combined(tmp_path, suffix):
    from kerchunk.combine import MultiZarrToZarr
    from kerchunk.netCDF3 import NetCDF3ToZarr

    days = WHOLE.assign_coords(time=np.arange(6, dtype="int32"))
    for day in range(6):
        days.isel(time=[day]).to_netcdf(tmp_path / f"{day}.nc", engine="scipy")
    singles = [NetCDF3ToZarr(str(tmp_path / f"{day}.nc")).translate() for day in range(6)]
    combined = MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=["lat", "lon"]).translate()
    write_references(combined, tmp_path / f"all{suffix}")
    assert (values_of(tmp_path, f"all{suffix}") == TAS).all()
    (tmp_path / "3.nc").unlink()
    with refused("unreadable_source", "3.nc", "does not exist"):
        values_of(tmp_path, f"all{suffix}")


def test_the_spellings_of_json_references(tmp_path, references):
    spellings = [
        references["refs"],
        _pointed_at(references, "{{u}}/a.nc") | {"templates": {"u": f"file://{tmp_path}/in"}},
        _pointed_at(references, "a.nc"),
        _pointed_at(references, "in/a.nc"),
    ]
    for spelling in spellings:
        (tmp_path / "in/a.json").write_text("\ufeff\n" + json.dumps(spelling, indent=2))
        with collecting_opened() as noted:
            assert (values_of(tmp_path, "in/a.json") == TAS).all()
        assert f"{tmp_path}/in/a.nc" in noted


def test_json_that_cannot_be_followed(tmp_path, references):
    shutil.copy(tmp_path / "in/a.nc", tmp_path / "a.nc")
    for document, word in [
        (_pointed_at(references, "a.nc"), "absolute paths"),
        (_pointed_at(references, "{{f(x)}}"), "template"),
        (references | {"gen": [{"key": "a"}]}, "`gen`"),
        ({"type": "Feature", "bbox": [1, 2]}, "not Kerchunk references"),
    ]:
        write_references(document, tmp_path / "in/a.json")
        with refused("unreadable_source", word):
            opened(tmp_path, "in/a.json")


@pytest.mark.parametrize("suffix", [".json", ".parq"])
@pytest.mark.parametrize("url", ["{}/in/a.nc", "{}/root/../in/a.nc", "../in/a.nc", "{}/root/link.nc"])
def test_a_reference_that_leaves_the_roots(tmp_path, references, suffix, url):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link.nc").symlink_to(tmp_path / "in/a.nc")
    write_references(_pointed_at(references, url.format(tmp_path)), tmp_path / f"root/a{suffix}")
    with refused("forbidden", "outside the roots"):
        values_of(tmp_path / "root", f"a{suffix}")


@pytest.mark.parametrize(
    ("suffix", "wanted"), [(".json", ["a.json"]), (".parq", [".zmetadata", "refs.1.parq"])]
)
def test_a_worker_reads_the_references_that_it_needs_once(tmp_path, references, monkeypatch, suffix, wanted):
    write_references(references, tmp_path / f"a{suffix}")
    source = pickle.loads(pickle.dumps(opened(tmp_path, f"a{suffix}").source))
    names, fetch = [], LocalPath.fetch
    monkeypatch.setattr(LocalPath, "fetch", lambda path, *a: names.append(path.name) or fetch(path, *a))
    for _ in range(3):
        assert (read_decoded(source, (range(2, 4), range(20, 30), range(40)))[0] == TAS[2:4, 20:]).all()
    assert [name for name in names if name != "a.nc"] == wanted


def test_branches_tags_and_snapshots(tmp_path):
    repository = new_repository(tmp_path / "repo")
    first = commit(WHOLE, repository, encoding={"shards": (4, 20, 64)})
    repository.create_tag("v1", first)
    repository.create_branch("trial", first)
    commit(WHOLE + 1, repository)
    commit(WHOLE + 2, repository, "trial")
    for revision, added in [({}, 1), ({"branch": "trial"}, 2), ({"tag": "v1"}, 0), ({"snapshot": first}, 0)]:
        assert_reads(opened(tmp_path, "repo", **revision).source, TAS + added, count=3)
    for kind, name, words in [
        ("branch", "mian", "Did you mean 'main'"),
        ("tag", "main", "Choose from: v1"),
        ("snapshot", "latest", "no snapshot"),
        ("snapshot", "0" * 20, "no snapshot"),
    ]:
        with refused("invalid_request", words):
            opened(tmp_path, "repo", **{kind: name})


def test_a_revision_needs_a_history_and_excludes_the_others(tmp_path):
    write_zarr(WHOLE, tmp_path / "a.zarr")
    with refused("invalid_request", "no history", "`tag`"):
        opened(tmp_path, "a.zarr", tag="v1")
    with refused("invalid_request", "only one of"):
        parse_job({"source": {"uri": "a", "tag": "v1", "branch": "main"}, "op": "sum"})


def test_a_job_keeps_to_its_snapshot(tmp_path):
    repository = new_repository(tmp_path / "repo")
    first = commit(WHOLE, repository)
    with pinning_snapshots({}) as snapshots:
        sent = pickle.dumps(opened(tmp_path, "repo").source)
        commit(WHOLE + 1, repository)
        assert (values_of(tmp_path, "repo") == TAS).all()
    assert snapshots == {f"{tmp_path}/repo branch main": first}
    assert (read_decoded(pickle.loads(sent))[0] == TAS).all()


def test_a_repository_with_a_chunk_that_is_absent_lost_or_linked(tmp_path):
    session = new_repository(tmp_path / "root/repo").writable_session("main")
    array = zarr.group(session.store).create_array(
        "v", shape=(200,), chunks=(100,), dtype="f8", compressors=None
    )
    array[:100] = 1
    session.commit("Write half")
    block = next(opened(tmp_path, "root/repo").source.blocks([(range(200),)]))
    assert (block.values.sum(), block.absent) == (100, (f"{tmp_path}/root/repo/v/c/1",))
    (chunk,) = (tmp_path / "root/repo/chunks").iterdir()
    chunk.rename(tmp_path / "outside")
    with refused("unreadable_source", "v/c/0", "does not exist"):
        values_of(tmp_path, "root/repo")
    chunk.symlink_to(tmp_path / "outside")
    assert values_of(tmp_path, "root/repo").sum() == 100
    with refused("forbidden", "outside the roots"):
        opened(tmp_path / "root", "repo")


def test_virtual_chunks_on_a_disk(tmp_path):
    import icechunk

    np.arange(3.0).tofile(tmp_path / "raw")
    container = (f"file://{tmp_path}/", icechunk.local_filesystem_store(str(tmp_path)))
    write_virtual(tmp_path / "root/repo", f"file://{tmp_path}/raw", container)
    assert_reads(opened(tmp_path, "root/repo").source, np.array([1.0, 2.0]), count=2)
    with refused("forbidden", "raw", "outside the roots"):
        opened(tmp_path / "root", "repo")
    (tmp_path / "raw").unlink()
    with refused("unreadable_source", "does not exist"):
        values_of(tmp_path, "root/repo")


def test_a_virtual_chunks_file_that_was_rewritten(tmp_path):
    import icechunk

    np.arange(3.0).tofile(tmp_path / "raw")
    container = (f"file://{tmp_path}/", icechunk.local_filesystem_store(str(tmp_path)))
    write_virtual(
        tmp_path / "repo", f"file://{tmp_path}/raw", container, checksum=datetime(2020, 1, 1, tzinfo=UTC)
    )
    with refused("unreadable_source", "changed since it was indexed"):
        values_of(tmp_path, "repo")


def test_virtual_chunks_in_no_declared_container(tmp_path):
    np.arange(3.0).tofile(tmp_path / "raw")
    session = new_repository(tmp_path / "root/repo").writable_session("main")
    zarr.group(session.store).create_array("v", shape=(1,), dtype="f8", compressors=None)
    session.store.set_virtual_ref(
        "v/c/0", f"file://{tmp_path}/raw", offset=0, length=8, validate_container=False
    )
    session.commit("Refer to the file")
    with refused("forbidden", "no container"):
        values_of(tmp_path / "root", "repo")
