"""Servers that throttle, break off or answer wrongly."""

import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.clouds import Azurite, Gcs
from tests.support.sources import refused
from treefold_engine.errors import TreefoldError
from treefold_workers import backoff
from treefold_workers.storage import cloud_clients, locate, retrying

CONTENT = bytes(range(100))
DATE = "Wed, 01 Jan 2020 00:00:00 GMT"


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self.server.script.pop(0)
        self.send_response(status)
        for name, value in (
            {"Content-Length": len(body), "ETag": '"1"', "Last-Modified": DATE} | headers
        ).items():
            if value is not None:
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
        monkeypatch.setattr(backoff, "sleep", server.pauses.append)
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


@pytest.fixture(params=[(Gcs, "gs"), (Azurite, "az")], ids=["gcs", "azure"])
def blob(request, scripted, monkeypatch):
    kind, scheme = request.param
    with httpx.Client(base_url=scripted.url, trust_env=False) as http:
        for name, value in kind(http).environment.items():
            monkeypatch.setenv(name, value)
    monkeypatch.setattr(cloud_clients, "FIRST_BACKOFF", timedelta(microseconds=10))
    return locate(f"{scheme}://bucket/key")


def test_a_cloud_that_throttles_or_breaks_off_is_tried_again(scripted, blob):
    cut = (200, {"Content-Length": 100}, CONTENT[:40])
    scripted.script = [(429, {}, b"")] * 10 + [(503, {}, b""), cut, *[(200, {}, CONTENT)] * 2]
    assert blob.read() == CONTENT


def test_a_cloud_tells_absent_from_denied_and_expired(scripted, blob):
    scripted.script = [(404, {}, b"")]
    assert blob.fetch() is None
    for status, code, words in [
        (403, "AccessDenied", "denied access"),
        (400, "ExpiredToken", "have expired"),
    ]:
        scripted.script = [(status, {}, f"<Code>{code}</Code><Token>secret</Token>".encode())]
        with pytest.raises(TreefoldError, match=words) as caught:
            blob.fetch()
        assert "secret" not in caught.value.detail


def test_a_cloud_that_ignores_ranges(scripted, blob):
    scripted.script = [(200, {}, CONTENT)] * 2
    with refused("unreadable_source", "ignores Range"):
        blob.read_range(10, 20)


@pytest.mark.parametrize(
    ("count", "rest", "headers", "flaw"),
    [
        (10_000, "", {}, "Caddy stops"),
        (9_999, '<a href="https://caddyserver.com">Caddy</a>', {}, "Caddy stops"),
        (2, '<a href="?page=2">More</a>', {}, "further pages"),
        (2, '<link rel="next" href="/more">', {}, "further pages"),
        (2, "", {"Link": '</more>; rel="next"'}, "further pages"),
        (2, "<html>", {"Content-Length": None}, "breaks off"),
        (2, '<html><a href="?C=N;O=D&page=1&offset=0">Name</a></html>', {"Content-Length": None}, None),
        (10_000, "<title>Index of /a/</title>", {}, None),
        (10_001, '<a href="https://caddyserver.com">Caddy</a>', {}, None),
    ],
)
def test_a_listing_that_was_cut_short_does_not_pass_for_the_whole(scripted, count, rest, headers, flaw):
    page = rest + "".join(f'<a href="./{number}.nc">a</a>' for number in range(count))
    scripted.script = [(200, {"Content-Type": "text/html"} | headers, page.encode())]
    if flaw is None:
        assert len(locate(f"{scripted.url}/a").list()) == count
    else:
        with refused("unreadable_source", "cut short", flaw):
            locate(f"{scripted.url}/a").list()
