"""An S3 that stalls, throttles, redirects or answers oddly. Pauses between tries are counted, not slept."""

import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.s3 import environment_for
from tests.support.sources import refused
from treefold_engine import __version__
from treefold_service.cluster.fitness import Expectations
from treefold_workers import backoff
from treefold_workers.storage import cloud_clients, locate, retrying

CONTENT = bytes(range(100))
KEY = "s3://bucket/root/key"
LISTING = """<ListBucketResult><Contents><Key>root/a//b</Key><Size>1</Size>
<LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"""


class Handler(BaseHTTPRequestHandler):
    """One object, unless the server's `fault` answers first."""

    def do_GET(self):
        self.server.requests.append(self)
        if self.server.fault(self):
            return
        if "list-type" in self.path:
            self.answer(200, LISTING.encode())
        elif self.headers.get("If-Match", "").startswith("W/"):
            self.answer(412)
        elif wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            self.answer(206, CONTENT[first : last + 1], {"Content-Range": f"bytes {first}-{last}/100"})
        else:
            self.answer(200, CONTENT)

    do_HEAD = do_PUT = do_GET

    def answer(self, status, body=b"", headers=()):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(status)
        usual = {"ETag": self.server.etag, "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        for name, value in (usual | {"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    def sleep(seconds):
        server.clock += seconds

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.clock, server.etag, server.fault = [], 0.0, '"1"', lambda _: False
        server.over = threading.Event()
        monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        for name, value in environment_for(f"http://127.0.0.1:{server.server_port}").items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(backoff, "sleep", sleep)
        monkeypatch.setattr(retrying, "monotonic", lambda: server.clock)
        monkeypatch.setattr(cloud_clients, "FIRST_BACKOFF", timedelta(microseconds=10))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def test_a_request_that_outlasts_the_library_s_retry_window_is_sent_again(server, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "300ms")
    monkeypatch.setattr(cloud_clients, "RETRY_TIMEOUT", timedelta(milliseconds=150))
    server.fault = lambda _: len(server.requests) == 1 and server.over.wait(60)
    assert locate(KEY).read() == CONTENT
    server.fault = lambda _: server.over.wait(60)
    with refused("unreadable_source", "did not answer in time, in 3 tries"):
        locate(KEY).read()


@pytest.mark.parametrize(
    "call", [lambda key: key.read(), lambda key: key.size(), lambda key: key.write(b"1")]
)
def test_a_minute_of_throttling_is_ridden_out_but_not_an_hour(server, call):
    until = 60
    server.fault = lambda request: server.clock < until and request.answer(503, b"<Code>SlowDown</Code>")
    call(locate(KEY))
    assert 60 <= server.clock < 75
    until = 3600
    with pytest.raises(Exception, match=r"S3 is busy or failing \(503"):
        call(locate(KEY))
    assert server.clock < 200


@pytest.mark.parametrize("status", [301, 400])
def test_the_region_that_s3_names_is_used_from_then_on(server, status):
    def is_misdirected(request):
        return "/eu-north-1/" not in request.headers.get("Authorization", "")

    named = {"x-amz-bucket-region": "eu-north-1"}
    server.fault = lambda request: is_misdirected(request) and request.answer(status, headers=named)
    assert locate(KEY).read() == CONTENT
    server.requests.clear()
    assert locate(KEY).read() == CONTENT
    assert len(server.requests) == 1


def test_a_weak_etag_stays_out_of_if_match_and_still_tells_of_a_change(server):
    server.etag = 'W/"1"'
    file = locate(KEY).open()
    assert file.read(10, 5) == CONTENT[10:15]
    server.etag = 'W/"2"'
    with refused("unreadable_source", "changed"):
        file.read(10, 5)


def test_a_key_with_an_empty_part_leaves_workers_fit_and_is_named(server):
    assert Expectations(__version__, ("s3://bucket/root",), "s3://bucket/root", "key").problem() is None
    with refused("unreadable_source", "root/a//b", "Rename"):
        locate("s3://bucket/root").list()
