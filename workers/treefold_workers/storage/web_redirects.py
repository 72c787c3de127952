"""Following redirects: under the roots, through a login, and once for all the ranges of a file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from cachetools import LRUCache, cached

from treefold_workers.storage.retrying import Interrupted, RequestFailed
from treefold_workers.storage.web_client import answering
from treefold_workers.storage.web_limits import note_quota, wait_for_quota
from treefold_workers.storage.web_logins import logins

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

SERVER = "the web server"
_MOST_REDIRECTS = 10
_REDIRECTS = {301, 302, 303, 307, 308}


class Arrival(NamedTuple):
    """The answer at the end of the redirects."""

    answer: BaseHTTPResponse
    url: str
    """It may hold a signature."""


@dataclass
class Shortcut:
    """Where a file's URL last led."""

    url: str | None = None
    resolving: threading.Lock = field(default_factory=threading.Lock)


@cached(LRUCache(4096), lock=threading.Lock())
def shortcut_to(_file: Hashable) -> Shortcut:
    return Shortcut()


@cached(LRUCache(64), lock=threading.Lock())
def _logging_in(_host: str) -> threading.Lock:
    return threading.Lock()


@dataclass(frozen=True)
class Route:
    start: str
    admit: Callable[[str, str], str]
    """Takes a URL and the `Location` that it answered. Gives the next URL, or raises."""

    @contextmanager
    def follow(self, headers: dict[str, str], expects_redirect: bool = False) -> Iterator[Arrival]:
        """A signature may hold for the range that was asked for alone, so an expected one is asked bare."""
        wait_for_quota(self.start)
        with ExitStack() as held, ExitStack() as login:
            url, cookie, may_wait = self.start, logins().cookie(self.start), True
            for _ in range(_MOST_REDIRECTS):
                is_bare, expects_redirect = expects_redirect, False
                answer = held.enter_context(self._ask(url, {} if is_bare else headers))
                is_redirect = answer.status in _REDIRECTS and "Location" in answer.headers
                if not is_redirect and not (is_bare and answer.status == 200):
                    login.close()
                    yield Arrival(answer, url)
                    return
                held.close()
                url = self.admit(url, answer.headers["Location"]) if is_redirect else url
                if may_wait and url != self.start and logins().authorization(url)[0]:
                    # This may be a login. One thread tries it, and the others use the cookie that it gets.
                    may_wait = False
                    _go_first(_logging_in(urlsplit(url).netloc), login)
                    if logins().cookie(self.start) != cookie:
                        url = self.start
        raise RequestFailed(
            f"it is redirected over {_MOST_REDIRECTS} times. Give the final URL, or check the login."
        )

    @contextmanager
    def follow_once(self, headers: dict[str, str], shortcut: Shortcut) -> Iterator[Arrival]:
        """For a range. Only a 206 is believed of the shortcut, since its signature may have expired."""
        with ExitStack() as held:
            yield self._arrive(headers, shortcut, held)

    def _arrive(self, headers: dict[str, str], shortcut: Shortcut, held: ExitStack) -> Arrival:
        known = shortcut.url
        if arrival := self._try(known, headers, held):
            return arrival
        with ExitStack() as resolving:
            if known != self.start:
                _go_first(shortcut.resolving, resolving)
            if shortcut.url != known and (arrival := self._try(shortcut.url, headers, held)):
                return arrival
            arrival = held.enter_context(self.follow(headers, known not in (None, self.start)))
            if arrival.answer.status == 206:
                shortcut.url = arrival.url
            return arrival

    def _try(self, url: str | None, headers: dict[str, str], held: ExitStack) -> Arrival | None:
        if url is None or url == self.start:
            return None
        try:
            answer = held.enter_context(self._ask(url, headers))
        except Interrupted:
            return None
        if answer.status in (206, 429, 503):  # A busy server is waited for, not replaced.
            return Arrival(answer, url)
        held.close()
        return None

    @contextmanager
    def _ask(self, url: str, headers: dict[str, str]) -> Iterator[BaseHTTPResponse]:
        known = logins()
        stays_private = url.startswith("https://") or self.start.startswith("http://")
        with answering("GET", url, headers | (known.headers(url) if stays_private else {}), SERVER) as answer:
            known.keep_cookies(url, answer)
            note_quota(url, answer)
            yield answer


def _go_first(lock: threading.Lock, stack: ExitStack) -> None:
    """Hold the lock until the stack closes, or only wait for its holder, so that failures form no queue."""
    if lock.acquire(blocking=False):
        stack.callback(lock.release)
    else:
        with lock:
            pass
