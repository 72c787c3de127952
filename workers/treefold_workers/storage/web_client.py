"""Single HTTP requests. obstore follows every redirect by itself, so it cannot be kept inside the roots."""

from __future__ import annotations

import logging
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, urlsplit

from treefold_workers.open_files import most_requests, request_permit
from treefold_workers.proxies import pool_manager, proxy_for
from treefold_workers.storage.retrying import Interrupted, RequestFailed, broke_off, timed_out

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

CONNECT_SECONDS = 5.0
SILENCE_SECONDS = 60.0
_KEPT_CONNECTIONS = 512
_DRAINED_BYTES = 64 * 1024
"""An unwanted body up to this size is quicker to read than a new connection is to make."""

# They quote signed URLs, and headers that they cannot parse.
for _module in ("connection", "connectionpool"):
    logging.getLogger(f"urllib3.{_module}").setLevel(logging.ERROR)


@contextmanager
def answering(method: str, url: str, headers: dict[str, str], server: str) -> Iterator[BaseHTTPResponse]:
    """The answer, with its body unread. No redirect is followed."""
    from urllib3 import Timeout, exceptions

    try:
        with request_permit(), _connections.lend(url) as connection:
            answer = connection.request(
                method,
                url,
                headers=headers,
                timeout=Timeout(connect=CONNECT_SECONDS, read=SILENCE_SECONDS),
                retries=False,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            try:
                yield answer
            finally:
                _finish(answer)
    except exceptions.ReadTimeoutError:
        raise timed_out(server) from None
    except exceptions.ProtocolError:
        raise broke_off(server) from None
    except exceptions.HTTPError as error:
        if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
            cause = error.args[0].verify_message
            remedy = "For a private authority, set SSL_CERT_FILE."
            raise RequestFailed(f"its certificate is not trusted ({cause}). {remedy}") from None
        raise Interrupted(f"no connection to {server} could be made. Check its host and port.") from None


def _finish(answer: BaseHTTPResponse) -> None:
    if answer.length_remaining is not None and answer.length_remaining <= _DRAINED_BYTES:
        answer.drain_conn()
    else:
        answer.close()
    answer.release_conn()


class _Origin(NamedTuple):
    url: str
    authorities: str | None


class _Connections:
    """urllib3 limits them for each host, and not in all. So each of its pools here holds one."""

    def __init__(self) -> None:
        self._idle: list[tuple[_Origin, PoolManager]] = []
        """The one that was used longest ago comes first."""
        self._count = 0
        self._lock = threading.Lock()

    @contextmanager
    def lend(self, url: str) -> Iterator[PoolManager]:
        parts = urlsplit(url)
        origin = _Origin(f"{parts.scheme}://{parts.netloc}", os.environ.get("SSL_CERT_FILE"))
        connection = self._take(origin)
        try:
            yield connection
        finally:
            with self._lock:
                self._idle.append((origin, connection))

    def _take(self, origin: _Origin) -> PoolManager:
        with self._lock:
            for place in reversed(range(len(self._idle))):
                if self._idle[place][0] == origin:
                    return self._idle.pop(place)[1]
            proxy, context = _way_to(origin)
            connection = pool_manager(proxy, maxsize=1, ssl_context=context)
            if self._count < min(most_requests(), _KEPT_CONNECTIONS) or not self._idle:
                self._count += 1
            else:
                other, oldest = self._idle.pop(0)
                oldest.connection_from_url(other.url).close()
            return connection


_connections = _Connections()


@lru_cache(maxsize=64)
def _way_to(origin: _Origin) -> tuple[SplitResult | None, ssl.SSLContext | None]:
    scheme, _, host = origin.url.partition("://")
    # Without one context for all, each connection would load the authorities again.
    return proxy_for(scheme, host), ssl.create_default_context() if scheme == "https" else None
