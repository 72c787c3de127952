"""Web servers, as nginx is commonly set up."""

import os

import numpy as np
import pytest
import xarray as xr
import zarr

from tests.support.archives import (
    CLIMATE,
    references_to,
    write_netcdf,
    write_references,
    write_virtual,
    write_zarr,
    write_zip,
)
from tests.support.scenes import bands, write_scene
from tests.support.sources import opened, refused, values_of
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.job.sources import StoredSource
from treefold_workers.sources import open_source
from treefold_workers.storage import Access, web

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WHOLE = CLIMATE.fillna(0)


@pytest.fixture
def nginx(web_server, loopback_only):
    return web_server


@pytest.mark.parametrize("version", [2, 3])
def test_a_store_on_a_server_that_lists_nothing(tmp_path, nginx, version):
    write_zarr(WHOLE, tmp_path / "listed.zarr", zarr_format=version, consolidated=True)
    write_zarr(WHOLE, tmp_path / "bare.zarr", zarr_format=version)
    root = nginx.upload(tmp_path, f"{nginx.endpoint}/unlisted/{version}")
    assert (values_of(root, "listed.zarr") == WHOLE.tas.values).all()
    assert (values_of(root, "bare.zarr", variable="tas") == WHOLE.tas.values).all()
    with refused("unreadable_source", "Name the `variable`"):
        opened(root, "bare.zarr")
    with refused("unreadable_source", "name the files one by one"):
        opened(root, "*.zarr")


def test_names_with_spaces_as_typed_and_as_a_browser_copies_them(tmp_path, nginx):
    (tmp_path / "run 1/my data").mkdir(parents=True)
    np.save(tmp_path / "run 1/my data/é 1.npy", np.arange(3))
    root = nginx.upload(tmp_path, nginx.new_bucket())
    for uri in ("run 1/my data/é 1.npy", "run%201/my%20data/%C3%A9%201.npy", "run%20*/my%20data/*.npy"):
        assert values_of(root, uri).tolist() == [0, 1, 2]


def test_a_new_job_sees_a_file_that_was_replaced_under_its_old_etag(nginx):
    folder = nginx.folder / "files/replaced"
    folder.mkdir()
    for offset in (100.0, 700.0):
        for day in range(2):
            packing = {"v": {"dtype": "i2", "add_offset": offset, "_FillValue": -1}}
            xr.Dataset({"v": ("time", [offset])}, {"time": [day]}).to_netcdf(
                folder / f"{day}.nc", encoding=packing
            )
            os.utime(folder / f"{day}.nc", (1e9, 1e9))
        assert values_of(f"{nginx.endpoint}/replaced", "*.nc").tolist() == [offset] * 2


def test_a_denied_chunk_is_not_an_absent_one(tmp_path, nginx):
    zarr.create_array(tmp_path / "a", data=np.ones(4), chunks=(2,))
    root = nginx.upload(tmp_path, f"{nginx.endpoint}/denied/x")
    with refused("unreadable_source", "a/c/1", "denied access (403"):
        values_of(root, "a")


def test_a_server_that_ignores_ranges(tmp_path, nginx, monkeypatch):
    write_netcdf(WHOLE, tmp_path / "a.nc")
    root = nginx.upload(tmp_path, f"{nginx.endpoint}/rangeless")
    assert (values_of(root, "a.nc") == WHOLE.tas.values).all()
    monkeypatch.setattr(web, "MOST_WITHOUT_RANGES", 1000)
    with refused("unreadable_source", "ignores Range"):
        values_of(root, "a.nc")


def test_a_password_comes_from_the_environment_alone(tmp_path, nginx, monkeypatch):
    np.save(tmp_path / "a.npy", np.arange(3))
    root = nginx.upload(tmp_path, f"{nginx.endpoint}/private")
    with refused("unreadable_source", "401", "NETRC"):
        opened(root, "a.npy")
    for uri in (root.replace("//", "//reader:open-sesame@"), f"{root}/a.npy?token=open-sesame"):
        with pytest.raises(Exception, match="environment") as caught:
            opened(root, uri)
        assert "sesame" not in str(caught.value)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login reader password open-sesame")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert values_of(root, "a.npy").tolist() == [0, 1, 2]


def test_redirects_and_references_are_followed_only_inside_the_roots(tmp_path, nginx):
    write_netcdf(WHOLE, tmp_path / "a.nc")
    target = nginx.upload(tmp_path / "a.nc", f"{nginx.new_bucket()}/a.nc")
    moved = f"{nginx.endpoint}/moved/{target.removeprefix(nginx.endpoint + '/')}"
    assert (values_of(nginx.endpoint, moved) == WHOLE.tas.values).all()
    for suffix in (".json", ".parq"):
        write_references(references_to(tmp_path / "a.nc", target), tmp_path / f"a{suffix}")
    nginx.requests()
    with refused("forbidden", "redirects", target):
        opened(f"{nginx.endpoint}/moved", moved)
    for name in ("a.json", "a.parq"):
        with refused("forbidden", name, target):
            values_of(tmp_path, name)
    assert nginx.requests() == [moved.removeprefix(nginx.endpoint)]


def test_a_web_server_takes_no_output(nginx):
    with refused("forbidden", "only be read"):
        Access((), (nginx.endpoint,)).writable(f"{nginx.endpoint}/out.zarr", "output")


def _write_references(path, url):
    write_netcdf(WHOLE, path.with_suffix(".nc"))
    write_references(references_to(path.with_suffix(".nc"), f"{url}/a.nc"), path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.nc", lambda path, _: write_netcdf(WHOLE, path)),
        ("a.zip", lambda path, _: write_zip(WHOLE, path)),
        ("a.zarr", lambda path, _: write_zarr(WHOLE, path, encoding={"shards": (6, 40, 64)})),
        ("a.json", _write_references),
        ("a.tif", lambda path, _: write_scene(path, bands(1), blockysize=2, compress="lzw")),
    ],
)
def test_neighbouring_chunks_share_a_request(tmp_path, nginx, name, write):
    root = nginx.new_bucket()
    write(tmp_path / name, root)
    source = opened(nginx.upload(tmp_path, root), name).source
    read_decoded(source)
    nginx.requests()
    assert (read_decoded(source)[0] == (bands(1)[0] if name == "a.tif" else WHOLE.tas.values)).all()
    # A shard also has a size and an index, and its array's metadata is watched.
    assert len(nginx.requests()) <= (5 if name == "a.zarr" else 1)


def test_a_virtual_chunk_that_redirects_outside_the_roots(tmp_path, nginx):
    icechunk = pytest.importorskip("icechunk", "2", "icechunk 1 drops the port from a virtual chunk's URL")
    moved = f"{nginx.endpoint}/moved"
    write_virtual(tmp_path / "repo", f"{moved}/outside/raw", (f"{moved}/", icechunk.http_store()))
    nginx.requests()
    with refused("forbidden", "redirects"):
        open_source(StoredSource(uri="repo"), Access((str(tmp_path), moved)), "source")
    assert nginx.requests() == ["/moved/outside/raw"]
