"""Retries, Ctrl-C and progress, against a scripted server that fails on cue."""

import io
import json
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

import treefold
from tests.support.servers import free_port


def job(status, **more):
    return {"id": "j1", "status": status, "progress": {"done": 1, "total": 4}, "outputs": {}, **more}


def answer(body, status=200, cut=0, **headers):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    def send(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(content[: len(content) - cut])
        handler.close_connection = bool(cut)

    return send


def hang_up(handler):
    handler.close_connection = True


def press_ctrl_c(handler):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    handler.rfile.read(1)
    hang_up(handler)


DONE = answer(job("succeeded", outputs={"sum": {"shape": [], "dtype": "int64", "dims": [], "values": 7}}))
BUSY = {"code": "busy", "detail": "The queue is full."}


@pytest.fixture
def server():
    """Each request takes the next step of `script`, and the last step repeats."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(SimpleNamespace(path=self.path, headers=self.headers, port=self.client_address[1]))
            script[min(len(seen), len(script)) - 1](self)

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    script, seen = [], []
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        with treefold.Client(url, retry_for=5) as client:
            yield SimpleNamespace(url=url, script=script, seen=seen, client=client)
        listener.shutdown()
    signal.signal(signal.SIGINT, previous)


def test_a_retry_carries_the_same_key(server):
    server.script += [hang_up, answer(b"<html>", 502), answer(BUSY, 429, Retry_After=0), DONE]
    assert server.client.reduce("a.npy", "sum")["sum"] == 7
    server.client.reduce("a.npy", "sum")
    keys = [request.headers["Idempotency-Key"] for request in server.seen]
    assert keys[:4] == [keys[0]] * 4
    assert keys[4] != keys[0]
    assert server.seen[4].port == server.seen[3].port, "the connection is kept alive"


def test_retries_are_bounded(server):
    server.script.append(answer(BUSY, 429, Retry_After=3600))
    with pytest.raises(treefold.TreefoldError) as caught:
        server.client.reduce("a.npy", "sum")
    assert (caught.value.code, len(server.seen)) == ("busy", 1)


def test_a_download_that_breaks_off_starts_again(server, tmp_path):
    values, file = np.arange(5000.0), io.BytesIO()
    np.save(file, values)
    whole, broken = answer(file.getvalue()), answer(file.getvalue(), cut=100)
    outputs = {"sum": {"shape": [5000], "dtype": "float64", "dims": ["x"]}}
    server.script += [answer(job("succeeded", outputs=outputs)), broken, whole, broken, whole]
    result = server.client.reduce("a.npy", "sum")
    np.testing.assert_array_equal(result["sum"], values)
    result.job.save(tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), values)


def test_a_failed_save_leaves_the_old_file(server, tmp_path):
    server.script += [DONE, answer({"code": "too_large", "detail": "No."}, 413)]
    (tmp_path / "out.nc").write_text("old")
    with pytest.raises(treefold.TreefoldError):
        server.client.submit("a.npy", "sum").save(tmp_path / "out.nc")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.nc", "old")]


@pytest.mark.parametrize("when", ["before the id is known", "while waiting"])
def test_ctrl_c_cancels(server, when):
    steps = [press_ctrl_c, answer(job("running"))]
    server.script += [*(steps if when.startswith("before") else steps[::-1]), answer(job("cancelled"))]
    with pytest.raises(KeyboardInterrupt):
        server.client.reduce("a.npy", "sum")
    assert server.seen[-1].path == "/v1/jobs/j1/cancel"
    assert len({request.headers["Idempotency-Key"] for request in server.seen} - {None}) == 1


def test_a_timeout_leaves_the_job_running(server):
    server.script.append(answer(job("running")))
    with pytest.raises(treefold.TreefoldError) as caught:
        server.client.submit("a.npy", "sum").result(timeout=0)
    assert caught.value.code == "timeout"
    assert not any("cancel" in request.path for request in server.seen)


def test_a_terminal_gets_a_bar_and_a_pipe_does_not(server, capsys, monkeypatch):
    server.script += [answer(job("queued")), answer(job("running")), DONE] * 2
    server.client.reduce("a.npy", "sum")
    assert capsys.readouterr().err == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    server.client.reduce("a.npy", "sum")
    assert "1/4" in capsys.readouterr().err


def test_a_notebook_gets_a_bar(server, monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda data, raw: shown.append(data["text/html"]))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(display=lambda *a, **k: handle),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    server.script += [answer(job("queued")), answer(job("running")), DONE]
    server.client.reduce("a.npy", "sum")
    assert '<progress value="1" max="4">' in shown[0]
    assert shown[-1] == ""


def test_a_proxy_is_used_except_for_loopback(server, monkeypatch):
    server.script.append(DONE)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url)
    for url in ("http://treefold.invalid/api/", server.url):
        with treefold.Client(url) as client:
            client.job("j1")
    assert [request.path for request in server.seen] == [
        "http://treefold.invalid/api/v1/jobs/j1",
        "/v1/jobs/j1",
    ]


@pytest.mark.parametrize("step", [answer(b"<html>"), answer([1]), answer(b"", 500)])
def test_another_kind_of_server_is_named(server, step):
    server.script.append(step)
    with pytest.raises(treefold.TreefoldError) as caught:
        server.client.reduce("a.npy", "sum")
    assert caught.value.code == "bad_response"


def test_no_service_is_a_treefold_error():
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(treefold.TreefoldError, match=url) as caught:
        treefold.Client(url, retry_for=0.1).reduce("a.npy", "sum")
    assert caught.value.code == "unreachable"


@pytest.mark.parametrize("url", ["ftp://x", "http://", "http://x:port", "two words"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(treefold.TreefoldError, match="not a service's URL"):
        treefold.Client(url)
