"""HTTP to the service: bounded retries, and problems raised as errors.

urllib3 is imported by the first request, so that an embedded service can be started before it loads.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

from treefold._connections import Connections
from treefold_engine import __version__
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_workers.backoff import with_backoff

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

T = TypeVar("T")
Body = bytes | Callable[[], Iterable[bytes | memoryview]] | None
"""A streamed body is a function, so that a retry can start it again."""

PASSING_STATUSES = (429, 502, 503, 504)
CODES_BY_STATUS = {401: "unauthorized", 403: "forbidden", 404: "not_found", 413: "too_large", 429: "busy"}
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 2.0


class _Passing(Exception):
    """A failure that may be over by the next attempt."""

    def __init__(self, error: TreefoldError, pause: float | None = None) -> None:
        self.error = error
        self.pause = pause


def read_json(response: BaseHTTPResponse) -> Any:
    body = response.read()
    try:
        return json.loads(body) if body else None
    except ValueError:
        raise TreefoldError(
            "bad_response", f"The answer is not JSON, so this may not be a Treefold service: {brief(body)}"
        ) from None


class Transport:
    """Every request must be safe to repeat: it is, until `retry_for` seconds after its first failure."""

    def __init__(self, url: str, token: str | None, timeout: float, retry_for: float) -> None:
        self.connections = Connections(url, timeout)
        self.retry_for = retry_for
        self.first_contact = 10.0
        """An address that has never answered is more likely wrong than restarting, so it gets less time."""
        self.why_gone: Callable[[], str | None] = lambda: None
        """For a service that this process owns: why retrying is pointless, if it is."""
        self._has_answered = False
        self._headers = {"User-Agent": f"treefold/{__version__}"}
        if token:
            if not (token.isascii() and token.isprintable()):
                raise invalid("The token holds characters that no token has. Copy it again.")
            self._headers["Authorization"] = f"Bearer {token}"

    def json(self, method: str, path: str, **request: Any) -> Any:
        return self.send(method, path, read_json, **request)

    def send(
        self,
        method: str,
        path: str,
        read: Callable[[BaseHTTPResponse], T],
        *,
        query: Mapping[str, Any] | None = None,
        body: Body = None,
        headers: Mapping[str, str] | None = None,
        retry_for: float | None = None,
    ) -> T:
        """What `read` makes of a successful answer. A download that breaks off is retried too."""
        given = {key: value for key, value in (query or {}).items() if value is not None}
        target = f"{path}?{urlencode(given, errors='surrogateescape')}" if given else path
        all_headers = {**self._headers, "Content-Type": "application/json", **(headers or {})}
        first_failure = None

        def pause_after(passing: _Passing, backoff: float) -> float:
            nonlocal first_failure
            if reason := self.why_gone():
                raise TreefoldError("unreachable", reason) from None
            first_failure = first_failure or time.monotonic()
            patience = self.retry_for if retry_for is None else retry_for
            if not self._has_answered:
                patience = min(patience, self.first_contact)
            pause = max(backoff, passing.pause or 0)
            if time.monotonic() + pause > first_failure + patience:
                raise passing.error from None
            return pause

        attempt = partial(self._attempt, method, target, all_headers, body, read)
        return with_backoff(attempt, _Passing, pause_after, FIRST_PAUSE, LONGEST_PAUSE)

    def _attempt(
        self,
        method: str,
        target: str,
        headers: dict[str, str],
        body: Body,
        read: Callable[[BaseHTTPResponse], T],
    ) -> T:
        from urllib3.exceptions import HTTPError

        content = body() if callable(body) else body
        try:
            with self.connections.exchange(method, target, headers, content) as response:
                self._has_answered = True
                if response.status >= 300:
                    raise _refusal(response)
                return read(response)
        except (HTTPError, ConnectionError) as error:
            cause = _first_cause(error)
            if isinstance(cause, ValueError):  # A certificate that fails its check will fail it again.
                raise self._unreachable(cause) from None
            raise _Passing(self._unreachable(cause)) from None

    def _unreachable(self, error: BaseException) -> TreefoldError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        detail = (
            f"Cannot reach {self.connections.url}: {cause}. Check the URL, and that the service is running."
        )
        return TreefoldError("unreachable", detail)


def _first_cause(error: BaseException) -> BaseException:
    """What urllib3 has wrapped, whose words are the plainest."""
    wrapped = (each for each in (*error.args, error.__cause__) if isinstance(each, BaseException))
    cause = next(wrapped, None)
    return error if cause is None else _first_cause(cause)


def _refusal(response: BaseHTTPResponse) -> Exception:
    try:
        problem = json.loads(response.read(2**20))
        error = TreefoldError(str(problem["code"]), str(problem["detail"]), problem.get("field"))
    except (ValueError, KeyError, TypeError):
        moved = f" Use {response.headers['Location']}." if "Location" in response.headers else ""
        code = CODES_BY_STATUS.get(response.status, "bad_response")
        error = TreefoldError(code, f"The server answered {response.status} {response.reason}.{moved}")
    if response.status not in PASSING_STATUSES:
        return error
    pause = response.headers.get("Retry-After", "")
    return _Passing(error, float(pause) if pause.isdecimal() else None)
