"""Hugging Face's way: each file's URL leads to a signed one, and the requests for that are counted."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.sources import refused
from treefold_workers.storage import Access, locate, web_redirects

CONTENT = bytes(range(200))


class Hub:
    def __init__(self, serve):
        self.version, self.signature = "one", 1
        self.signs_range = False
        self.resolver, self.store = serve(self._resolve), serve(self._check, "localhost")

    def _resolve(self, request):
        signed = request.headers.get("Range", "") if self.signs_range else ""
        return request.redirect(f"{self.store.url}/{self.version}?Signature={self.signature}&range={signed}")

    def _check(self, request):
        fits = request.query.get("range") in (None, request.headers["Range"])
        return not (fits and request.query["Signature"] == str(self.signature)) and request.reply(403)

    def file(self):
        return Access((), anywhere=True).readable(f"{self.resolver.url}/resolve/main/a", "source")


@pytest.fixture
def hub(tmp_path, serve):
    (tmp_path / "one").write_bytes(CONTENT)
    (tmp_path / "two").write_bytes(CONTENT[::-1])
    return Hub(serve)


def in_ranges(file):
    with ThreadPoolExecutor(10) as threads:
        return b"".join(threads.map(lambda start: file.read(start, 10), range(0, 200, 10)))


@pytest.mark.parametrize("signs_range", [False, True])
def test_a_file_is_resolved_once_and_again_when_its_signature_expires(hub, signs_range):
    hub.signs_range = signs_range
    file = hub.file().open()
    for hub.signature in (1, 2):
        assert in_ranges(file) == CONTENT
        assert len(hub.resolver.seen) == hub.signature + signs_range


def test_a_worker_that_did_not_open_the_file_resolves_it_once(hub):
    file = hub.file().open()
    web_redirects.shortcut_to.cache_clear()
    assert in_ranges(file) == CONTENT
    assert len(hub.resolver.seen) == 2


def test_a_redirect_that_moves_on_is_a_change(hub):
    location = hub.file()
    file = location.open()
    hub.version = "two"
    assert in_ranges(file) == CONTENT
    assert in_ranges(hub.file().open()) == CONTENT[::-1]
    assert location.stamp() != file.stamp
    with refused("unreadable_source", "changed"):
        in_ranges(file)


@pytest.mark.parametrize(
    "headers",
    [
        lambda left, seconds: {"RateLimit": f'"api";r=9;t=900, "resolvers";r={left};t={seconds}'},
        lambda left, seconds: {"RateLimit": f"limit=3, remaining={left}, reset={seconds}"},
        lambda left, seconds: {"RateLimit-Remaining": left, "RateLimit-Reset": seconds},
    ],
)
@pytest.mark.parametrize("used_by_others", [0, 3])
def test_a_quota_is_kept_to(hub, serve, pauses, headers, used_by_others):
    used, refusals = {0: used_by_others}, []

    def count(request):
        window, seconds = divmod(int(sum(pauses)), 300)
        used[window] = used.get(window, 0) + 1
        request.extra = headers(max(0, 3 - used[window]), 300 - seconds)
        refusals.extend([window] * (used[window] > 3))
        return used[window] > 3 and request.reply(429)

    file = locate(f"{serve(count).url}/one")
    assert [file.read() for _ in range(7)] == [CONTENT] * 7
    assert len(refusals) == bool(used_by_others)
    assert sum(pauses) // 300 == 2 + bool(used_by_others)


@pytest.mark.parametrize(("seconds", "words", "most"), [(7200, "120 minutes", 0), (300, "busy", 1000)])
def test_a_quota_that_is_not_renewed_fails_the_job(serve, pauses, seconds, words, most):
    server = serve(lambda request: request.reply(429, headers={"RateLimit": f'"a";r=0;t={seconds}'}))
    with refused("unreadable_source", words):
        locate(f"{server.url}/a").read()
    assert sum(pauses) <= most
