"""HTTP to the service: kept-alive connections, bounded retries, and problems raised as errors.

This uses `http.client` because it can read a body straight into an array's memory, and loads in milliseconds.
"""

import contextlib
import json
import time
from collections.abc import Callable, Iterable, Mapping
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any, TypeVar
from urllib.parse import urlencode

from treefold._connections import Connections
from treefold_engine import __version__
from treefold_engine.errors import TreefoldError, brief, invalid

T = TypeVar("T")
Body = bytes | Callable[[], Iterable[bytes | memoryview]] | None
"""A streamed body is a function, so that a retry can start it again."""

PASSING_STATUSES = (429, 502, 503, 504)
CODES_BY_STATUS = {401: "unauthorized", 403: "forbidden", 404: "not_found", 413: "too_large", 429: "busy"}
LONGEST_PAUSE = 2.0


class _Passing(Exception):
    """A failure that may be over by the next attempt."""

    def __init__(self, error: TreefoldError, pause: float | None = None) -> None:
        self.error = error
        self.pause = pause


def read_json(response: HTTPResponse) -> Any:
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
        self._headers = {"User-Agent": f"treefold/{__version__}", **self.connections.request_headers}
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
        read: Callable[[HTTPResponse], T],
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
        first_failure, backoff = None, 0.02
        while True:
            try:
                return self._attempt(method, target, all_headers, body, read)
            except _Passing as passing:
                error, pause = passing.error, max(backoff, passing.pause or 0)
            if reason := self.why_gone():
                raise TreefoldError("unreachable", reason)
            first_failure = first_failure or time.monotonic()
            patience = self.retry_for if retry_for is None else retry_for
            if not self._has_answered:
                patience = min(patience, self.first_contact)
            if time.monotonic() + pause > first_failure + patience:
                raise error
            time.sleep(pause)
            backoff = min(2 * backoff, LONGEST_PAUSE)

    def _attempt(
        self, method: str, target: str, headers: dict[str, str], body: Body, read: Callable[[HTTPResponse], T]
    ) -> T:
        try:
            with self.connections.borrow() as connection:
                response = _exchange(connection, method, self.connections.prefix + target, headers, body)
                self._has_answered = True
                if response.status >= 300:
                    raise _refusal(response)
                answer = read(response)
                response.read()
                return answer
        except (ConnectionError, TimeoutError, HTTPException) as error:
            raise _Passing(self._unreachable(error)) from None
        except OSError as error:
            if isinstance(error, ValueError):  # A certificate that fails its check will fail it again.
                raise self._unreachable(error) from None
            raise _Passing(self._unreachable(error)) from None

    def _unreachable(self, error: Exception) -> TreefoldError:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        detail = (
            f"Cannot reach {self.connections.url}: {cause}. Check the URL, and that the service is running."
        )
        return TreefoldError("unreachable", detail)


def _exchange(
    connection: HTTPConnection, method: str, target: str, headers: dict[str, str], body: Body
) -> HTTPResponse:
    # A service that refuses a long body hangs up before its end. Its answer says why.
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        connection.request(method, target, body() if callable(body) else body, headers)
    return connection.getresponse()


def _refusal(response: HTTPResponse) -> Exception:
    try:
        problem = json.loads(response.read(2**20))
        error = TreefoldError(str(problem["code"]), str(problem["detail"]), problem.get("field"))
    except (ValueError, KeyError, TypeError):
        moved = f" Use {response.getheader('Location')}." if response.getheader("Location") else ""
        code = CODES_BY_STATUS.get(response.status, "bad_response")
        error = TreefoldError(code, f"The server answered {response.status} {response.reason}.{moved}")
    if response.status not in PASSING_STATUSES:
        return error
    pause = response.getheader("Retry-After", "")
    return _Passing(error, float(pause) if pause.isdecimal() else None)
