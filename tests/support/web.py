"""A folder on loopback, served as a web server or a bucket would, with a service's own habits in front."""

import re
import threading
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from treefold_workers import backoff
from treefold_workers.storage import retrying, web_limits


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        self.route, self.query, self.extra = unquote(url.path), dict(parse_qsl(url.query)), {}
        self.file = self.server.folder / self.route.lstrip("/")
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.route, self.headers))
        if not self.server.habits(self):
            self._list() if "list-type" in self.query else self.send_file(self.file)

    do_HEAD = do_POST = do_GET

    def send_file(self, file):
        if not file.is_file():
            return self.reply(404)
        body = file.read_bytes()
        about = {"ETag": f'"{zlib.crc32(body)}"', "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(200, body, about)
        first, last = int(span[1]), min(int(span[2] or len(body)), len(body) - 1)
        about["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
        return self.reply(206, body[first : last + 1], about)

    def _list(self):
        prefix, entries = self.query.get("prefix", ""), set()
        for file in filter(lambda each: each.is_file(), (self.file / prefix).rglob("*")):
            key = str(file.relative_to(self.file))
            name, slash, _ = key.removeprefix(prefix).partition("/")
            about = f"<Size>{file.stat().st_size}</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
            entries.add(
                f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                if slash and self.query.get("delimiter")
                else f"<Contents><Key>{key}</Key>{about}</Contents>"
            )
        self.reply(200, f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode())

    def redirect(self, location, status=302):
        return self.reply(status, headers={"Location": location})

    def page(self, html):
        return self.reply(200, html.encode(), {"Content-Type": "text/html; charset=utf-8"})

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (self.extra | dict(headers) | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`habits` sees each request first, and returns true if it has answered."""

    request_queue_size = 512

    def __init__(self, folder, habits, host):
        super().__init__(("127.0.0.1", 0), _Request)
        self.folder, self.habits, self.seen = folder, habits, []
        self.url = f"http://{host}:{self.server_port}"

    def routes(self):
        return [route for route, _ in self.seen]

    def sent(self, header):
        return {headers[header] for _, headers in self.seen} - {None}

    def handle_error(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, loopback_only, monkeypatch):
    """Starts a server of `tmp_path`. Under the name `localhost` it is another host."""

    def start(habits=lambda _: False, host="127.0.0.1"):
        server = stack.enter_context(Server(tmp_path, habits, host))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1,localhost")
    with ExitStack() as stack:
        yield start


@pytest.fixture
def pauses(monkeypatch):
    """They are noted, and move the clock on, but are not slept."""
    noted = []
    monkeypatch.setattr(backoff, "sleep", noted.append)
    for module in (retrying, web_limits):
        monkeypatch.setattr(module, "monotonic", lambda: sum(noted))
    monkeypatch.setattr(web_limits, "_renewals", {})
    return noted
