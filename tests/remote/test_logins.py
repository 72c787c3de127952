"""Earthdata's login as its download service runs it, and bearer tokens."""

import base64
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from tests.support.sources import refused
from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.errors import TreefoldError
from treefold_engine.job.sources import StoredSource
from treefold_workers.sources import open_source
from treefold_workers.storage import Access, locate
from treefold_workers.storage.web_logins import logins

BASIC = "Basic " + base64.b64encode(b"me:sesame").decode()
FORM = "<!DOCTYPE html><html><form>Log in</form></html>" + " " * 100_000


class Earthdata:
    """The archive sends strangers to the login's host and back for a cookie, then to a signed URL."""

    def __init__(self, serve):
        self.session = 1
        self.at_login = None
        self.archive, self.login = serve(self._archive), serve(self._login, "localhost")
        self.store = serve(lambda request: request.query.get("Signature") != "sesame" and request.reply(403))

    def _archive(self, request):
        cookie = f"asf-urs=sesame{self.session}"
        if request.route == "/login" and request.query["code"] == "sesame":
            request.extra["Set-Cookie"] = f"{cookie}; Path=/; HttpOnly"
            return request.redirect(request.query["state"], 301)
        if request.headers["Cookie"] != cookie:
            return request.redirect(f"{self.login.url}/oauth/authorize?state={request.route}")
        if not request.file.is_file():
            return request.reply(404)
        return request.redirect(f"{self.store.url}{request.route}?Signature=sesame", 303)

    def _login(self, request):
        if self.at_login:
            return self.at_login(request)
        if request.headers["Authorization"] != BASIC:
            return request.reply(401, b"HTTP Basic: Access denied.")
        request.extra["Set-Cookie"] = "urs_user_already_logged=yes; Path=/"
        return request.redirect(f"{self.archive.url}/login?code=sesame&state={request.query['state']}")

    def open(self, name, access=None):
        uri = f"{self.archive.url}/{name}"
        return open_source(StoredSource(uri=uri), access or Access((), anywhere=True), "source").source


@pytest.fixture
def netrc(tmp_path, serve, monkeypatch):
    monkeypatch.delenv("NETRC")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".netrc"


@pytest.fixture
def earthdata(tmp_path, serve, netrc):
    netrc.write_text("machine localhost login me password sesame\ndefault login anyone password other")
    zarr.create_array(tmp_path / "a.zarr", data=np.arange(1, 41), chunks=(1,))
    return Earthdata(serve)


def test_one_login_serves_all_requests_and_no_secret_strays(earthdata, caplog):
    caplog.set_level(logging.DEBUG)
    source = earthdata.open("a.zarr")
    for earthdata.session in (1, 2):  # The first session ends while the chunks are yet to be read.
        assert read_decoded(source)[0].tolist() == list(range(1, 41))
        assert len(earthdata.login.seen) == earthdata.session
    assert not earthdata.archive.sent("Authorization") | earthdata.store.sent("Authorization")
    assert earthdata.login.sent("Cookie") == {"urs_user_already_logged=yes"}
    assert "urs_user" not in str(earthdata.archive.sent("Cookie"))
    assert "sesame" not in caplog.text
    assert b"sesame" not in pickle.dumps(source)


def test_a_wrong_password_is_tried_once_and_its_host_is_named(earthdata, netrc):
    earthdata.open("a.zarr")
    earthdata.login.seen.clear()
    netrc.write_text("machine localhost login me password sesam")  # The cookie goes with the old one.
    with refused("unreadable_source", "401", "credentials for localhost in ~/.netrc"):
        earthdata.open("a.zarr")
    assert len(earthdata.login.seen) == 1


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda request: request.reply(401), "denied access (401"),
        (lambda request: request.reply(403), "denied access (403"),
        (lambda request: request.reply(404), "on localhost that does not exist"),
        (lambda request: request.page(FORM), "localhost sends a web page"),
        (lambda request: request.redirect(request.path), "check the login"),
    ],
)
def test_a_login_that_fails_during_a_job_gives_no_fill_values(earthdata, answer, words):
    source = earthdata.open("a.zarr")
    earthdata.session, earthdata.at_login = 2, answer
    for attempt in (lambda: read_decoded(source), lambda: earthdata.open("a.zarr")):
        with refused("unreadable_source", words):
            attempt()


def test_a_login_keeps_to_the_roots(earthdata):
    roots = (earthdata.archive.url, earthdata.store.url)
    with refused("forbidden", f"{earthdata.login.url}/oauth/authorize,"):
        earthdata.open("a.zarr", Access(roots))
    assert not earthdata.login.seen
    assert earthdata.open("a.zarr", Access((*roots, f"{earthdata.login.url}/oauth/authorize")))


@pytest.mark.parametrize("place", ["netrc", "variable"])
def test_a_token_stays_behind_at_a_redirect(tmp_path, serve, netrc, monkeypatch, place):
    (tmp_path / "a").write_bytes(b"content")
    store = serve(host="localhost")

    def resolve(request):
        request.extra["Set-Cookie"] = "session=sesame"
        is_known = request.headers["Authorization"] == "Bearer sesame"
        return request.redirect(f"{store.url}/a") if is_known else request.reply(401)

    def give(token):
        if place == "netrc":
            netrc.write_text(f"machine 127.0.0.1 login Bearer password {token}")
        else:
            monkeypatch.setenv("HF_ENDPOINT", hub.url)
            monkeypatch.setenv("HF_TOKEN", f"{token}\n")

    hub = serve(resolve)
    give("sesame")
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: locate(f"{hub.url}/a").read(), range(8))) == {b"content"}
    assert not store.sent("Authorization") | store.sent("Cookie")
    for wrong in ("old-sesame", "ses\x7fame"):
        give(wrong)
        with pytest.raises(TreefoldError, match="netrc" if place == "netrc" else "HF_TOKEN") as caught:
            locate(f"{hub.url}/a").read()
        assert "ses" not in caught.value.detail


def test_which_hosts_the_variables_are_for(netrc, monkeypatch):
    """Nothing is sent here."""
    variables = {"USERNAME": "me", "PASSWORD": "sesame", "TOKEN": "nasa"}
    for name, value in variables.items():
        monkeypatch.setenv(f"EARTHDATA_{name}", value)
    monkeypatch.setenv("HF_TOKEN", "hf")
    netrc.write_text("not a netrc file, which public files do not need")
    for origin, header in {
        "https://urs.earthdata.nasa.gov": BASIC,
        "https://data.lpdaac.earthdatacloud.nasa.gov": "Bearer nasa",
        "https://goldsmr4.gesdisc.eosdis.nasa.gov": "Bearer nasa",
        "https://huggingface.co": "Bearer hf",
        "http://urs.earthdata.nasa.gov": None,
        "http://huggingface.co": None,
        "https://huggingface.co.example": None,
        "https://a.earthdata.nasa.gov.example": None,
        "https://example/a.earthdata.nasa.gov": None,
    }.items():
        assert logins().headers(f"{origin}/a").get("Authorization") == header, origin
