"""Open connections to one service, shared between threads and reached through a proxy where one is set."""

import base64
import contextlib
import ipaddress
import os
import selectors
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from treefold_engine.errors import brief, invalid

CONNECT_TIMEOUT = 10.0


class Connections:
    def __init__(self, url: str, timeout: float) -> None:
        self._address = _parse(url)
        self.prefix = self._address.path.rstrip("/")
        self.url = f"{self._address.scheme}://{self._address.netloc.rpartition('@')[2]}{self.prefix}"
        self._timeout = timeout
        self._proxy = _proxy_for(self._address)
        if self._proxy and self._address.scheme == "http":
            self.prefix = self.url
        self._idle: list[HTTPConnection] = []
        self._process = os.getpid()

    @contextlib.contextmanager
    def borrow(self) -> Iterator[HTTPConnection]:
        """A connection for one exchange. It is kept for the next only if this one ends well."""
        connection = self._reuse() or self._open()
        try:
            if connection.sock is None:
                self._connect(connection)
            yield connection
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    def close(self) -> None:
        while connection := self._reuse():
            connection.close()

    def _connect(self, connection: HTTPConnection) -> None:
        connection.connect()
        connection.sock.settimeout(self._timeout)

    def _reuse(self) -> HTTPConnection | None:
        if self._process != os.getpid():  # After a fork, the sockets are the parent's.
            self._idle, self._process = [], os.getpid()
        try:
            connection = self._idle.pop()
        except IndexError:
            return None
        if connection.sock is not None and _has_hung_up(connection):
            connection.close()  # It reconnects when it is next used.
        return connection

    def _open(self) -> HTTPConnection:
        address, proxy = self._address, self._proxy
        kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
        port, timeout = address.port or kind.default_port, min(self._timeout, CONNECT_TIMEOUT)
        if proxy is None:
            return kind(address.hostname or "", port, timeout=timeout)
        connection = kind(proxy.hostname or "", proxy.port or 80, timeout=timeout)
        if address.scheme == "https":
            connection.set_tunnel(address.hostname or "", port, self.proxy_headers)
        return connection

    @property
    def proxy_headers(self) -> dict[str, str]:
        if self._proxy is None or self._proxy.username is None:
            return {}
        login = f"{unquote(self._proxy.username)}:{unquote(self._proxy.password or '')}"
        return {"Proxy-Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    @property
    def request_headers(self) -> dict[str, str]:
        """A proxy reads plain requests itself. Through a tunnel, its login would reach the service."""
        return self.proxy_headers if self._address.scheme == "http" else {}


def _parse(url: str) -> SplitResult:
    with contextlib.suppress(ValueError):
        address = urlsplit(url if "://" in url else f"http://{url}")
        plain = url.isascii() and not any(letter.isspace() for letter in url)
        if plain and address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return address
    raise invalid(f"{brief(url.partition('#')[0])} is not a service's URL, such as 'http://127.0.0.1:8000'.")


def _has_hung_up(connection: HTTPConnection) -> bool:
    """An idle connection has nothing to read, unless it is the end."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection.sock, selectors.EVENT_READ)
        return bool(selector.select(0))


def _proxy_for(address: SplitResult) -> SplitResult | None:
    host = address.hostname or ""
    if _is_loopback(host):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(address.scheme)
    if not proxy or proxy_bypass(host):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
