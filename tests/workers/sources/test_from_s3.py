import pickle
import socket
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import zarr

from tests.support.s3 import environment_for
from tests.support.sources import assert_reads, loaded, opened, refused, sample, values_of
from tests.support.writers import VALUES, WRITERS
from treefold_engine.arrays.decoded import read_decoded
from treefold_workers.sources import browse, describe
from treefold_workers.storage import Access, cloud_clients, locate
from treefold_workers.storage.objects import ObjectFile


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(tmp_path, s3, name):
    WRITERS[name](tmp_path / "f")
    root = s3.new_bucket() + "/in"
    s3.upload(tmp_path / "f", f"{root}/a b%2F")
    variable = opened(root, "a b%2F")
    assert_reads(variable.source, VALUES, count=5)
    assert b"testing" not in pickle.dumps(variable.source)
    if variable.dims:
        assert loaded(variable.sibling("x")).values.tolist() == list("abcd")


def test_globs_and_browsing(tmp_path, s3):
    root = s3.new_bucket()
    for number in (10, 2):
        zarr.create_array(tmp_path / f"in/{number}.zarr", data=np.array([number]))
    s3.upload(tmp_path, root)
    assert values_of(root, f"{root}/in/*.zarr").tolist() == [2, 10]
    assert values_of(root, "*/*.zarr").tolist() == [2, 10]
    assert describe("in/*", Access((root,)))["files"] == 2
    assert [entry["name"] for entry in browse("in", Access((root,)))["entries"]] == ["2.zarr", "10.zarr"]
    with refused("unreadable_source", "does not exist"):
        opened(root, "in/3.zarr")


def test_absent_chunks(tmp_path, s3):
    zarr.create_array(tmp_path / "a", data=np.array([0, 0, 1, 1, 0, 0]), chunks=(2,))
    root = s3.upload(tmp_path, s3.new_bucket())
    block = next(opened(root, "a").source.blocks([(range(6),)]))
    assert (block.values.tolist(), block.absent) == ([0, 0, 1, 1, 0, 0], (f"{root}/a/c/0", f"{root}/a/c/2"))


def test_only_the_wanted_ranges_are_requested(tmp_path, s3, monkeypatch):
    values = sample((3, 400_000))
    np.save(tmp_path / "a.npy", values)
    source = opened(s3.upload(tmp_path, s3.new_bucket()), "a.npy").source
    lengths, view = [], ObjectFile.view
    monkeypatch.setattr(
        ObjectFile, "view", lambda file, at, length: lengths.append(length) or view(file, at, length)
    )
    assert (read_decoded(source, (range(3), range(10, 20)))[0] == values[:, 10:20]).all()
    assert lengths == [40] * 3


def test_an_object_that_is_replaced_is_noticed(tmp_path, s3):
    np.save(tmp_path / "a.npy", np.zeros(4))
    root = s3.upload(tmp_path, s3.new_bucket())
    source = opened(root, "a.npy").source
    np.save(tmp_path / "a.npy", np.ones(4))
    s3.upload(tmp_path, root)
    with refused("unreadable_source", "changed"):
        read_decoded(source)


@pytest.fixture
def point_at(monkeypatch):
    """Sends S3 requests to a port on loopback, with short waits between retries."""
    monkeypatch.setattr(cloud_clients, "FIRST_BACKOFF", timedelta(milliseconds=1))
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)

    def point(port):
        for name, value in environment_for(f"http://127.0.0.1:{port}").items():
            monkeypatch.setenv(name, value)

    return point


def test_an_outage_is_an_error_and_never_an_absent_chunk(tmp_path, s3, point_at):
    zarr.create_array(tmp_path / "a", data=np.ones(4), chunks=(2,))
    root = s3.upload(tmp_path, s3.new_bucket())
    source = opened(root, "a").source
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(closed.getsockname()[1])
        with refused("unreadable_source", "request to S3 failed"):
            read_decoded(source)
        with refused("storage_failed", "request to S3 failed"):
            locate(f"{root}/b").write(b"1")


def test_passing_failures_are_retried(point_at):
    statuses = [503, 500, 200]

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"ok")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        server.timeout = 30
        point_at(server.server_port)
        thread = threading.Thread(target=lambda: [server.handle_request() for _ in range(3)])
        thread.start()
        assert locate("s3://bucket/key").read() == b"ok"
        thread.join()
