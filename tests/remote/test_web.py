"""Web servers: nginx as it is usually set up, and a server of our own that misbehaves."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import zarr

from tests.support.archives import (
    CLIMATE,
    references_to,
    write_netcdf,
    write_references,
    write_zarr,
    write_zip,
)
from tests.support.scenes import bands, write_scene
from tests.support.sources import opened, refused, values_of
from treefold_workers.data.sources import read_decoded
from treefold_workers.data.storage import Access, locate, retrying, web

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WHOLE = CLIMATE.fillna(0)
CONTENT = bytes(range(100))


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
    assert len(nginx.requests()) == (5 if name == "a.zarr" else 1)


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.script.pop(0)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "ETag": '"1"'} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted(loopback_only, monkeypatch):
    """Gives the answers in its `script` in turn. Pauses between tries are noted, not slept."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.pauses, server.url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(retrying, "sleep", server.pauses.append)
        monkeypatch.setattr(retrying, "monotonic", lambda: sum(server.pauses))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_throttling_and_a_truncated_reply_are_retried(scripted):
    cut = (200, {"Content-Length": 100}, CONTENT[:40])
    scripted.script = [(429, {"Retry-After": 20}, b""), (503, {}, b""), cut, (200, {}, CONTENT)]
    assert locate(f"{scripted.url}/a").read() == CONTENT
    assert scripted.pauses[0] >= 20
    for answer, words in [(cut, "broke off"), ((429, {}, b""), "busy")]:
        scripted.script = [answer] * 50
        with refused("unreadable_source", words):
            locate(f"{scripted.url}/a").read()


@pytest.mark.parametrize(
    ("headers", "words"),
    [
        ({"Content-Range": "bytes 0-9/100"}, "from 0, not from 10"),
        ({"Content-Range": "bytes 10-14/100", "Content-Length": 5}, "broke off"),
        ({"Content-Range": "bytes 10-19/100", "ETag": '"2"'}, "changed"),
        ({"Content-Range": "bytes 10-19/100", "Content-Encoding": "gzip"}, "Content-Encoding"),
        ({}, "without saying which"),
    ],
)
def test_a_wrong_part_is_never_taken_for_the_right_one(scripted, headers, words):
    scripted.script = [(206, {"Content-Range": "bytes 0-0/100"}, b"\0"), *[(206, headers, CONTENT[:10])] * 3]
    with refused("unreadable_source", words):
        locate(f"{scripted.url}/a").read_range(10, 20)
