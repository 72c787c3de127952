"""Open connections to one service, shared between threads and reached through a proxy where one is set."""

from __future__ import annotations

import contextlib
import ipaddress
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from treefold_engine.errors import brief, invalid
from treefold_workers.proxies import pool_manager, proxy_for

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, HTTPConnectionPool

CONNECT_TIMEOUT = 10.0
KEPT_CONNECTIONS = 64
SENT_AT_ONCE = 2**16
"""A body up to this size fits the socket's buffer, so sending it never waits."""


class Connections:
    def __init__(self, url: str, timeout: float) -> None:
        self._address = _parse(url)
        self._prefix = self._address.path.rstrip("/")
        self.url = f"{self._address.scheme}://{self._address.netloc.rpartition('@')[2]}{self._prefix}"
        self._timeout = timeout
        host = self._address.hostname or ""
        self._proxy = None if _is_loopback(host) else proxy_for(self._address.scheme, host)
        if self._proxy and self._address.scheme == "http":
            self._prefix = self.url
        self._pools: dict[int, HTTPConnectionPool] = {}
        """By process, since after a fork the sockets are the parent's."""

    @contextlib.contextmanager
    def exchange(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | Iterable[Any] | None
    ) -> Iterator[BaseHTTPResponse]:
        """The answer, with its body unread. The connection is kept for the next only if this ends well."""
        from urllib3 import Timeout

        # urllib3 sends under the timeout for connecting.
        is_short = body is None or (isinstance(body, bytes) and len(body) <= SENT_AT_ONCE)
        connect = min(self._timeout, CONNECT_TIMEOUT) if is_short else self._timeout
        response = self._pool().urlopen(
            method,
            self._prefix + target,
            body,
            headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=Timeout(connect=connect, read=self._timeout),
            preload_content=False,
            decode_content=False,
        )
        try:
            yield response
            response.read()
        except BaseException:
            response.close()
            raise
        finally:
            response.release_conn()

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.close()

    def _pool(self) -> HTTPConnectionPool:
        process = os.getpid()
        return self._pools.get(process) or self._pools.setdefault(process, self._new_pool())

    def _new_pool(self) -> HTTPConnectionPool:
        return pool_manager(self._proxy, maxsize=KEPT_CONNECTIONS).connection_from_url(self.url)


def _parse(url: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        address = urlsplit(url if "://" in url else f"http://{url}")
        plain = url.isascii() and not any(letter.isspace() for letter in url)
        if plain and address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address
    raise invalid(f"{brief(url.partition('#')[0])} is not a service's URL, such as 'http://127.0.0.1:8000'.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
