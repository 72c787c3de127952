"""Single HTTP requests. obstore follows every redirect by itself, so it cannot be kept inside the roots."""

from __future__ import annotations

import os
import ssl
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from netrc import NetrcParseError, netrc
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from treefold_workers.proxies import pool_manager, proxy_for
from treefold_workers.storage.retrying import Interrupted, RequestFailed, broke_off, timed_out

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse, PoolManager

CONNECT_SECONDS = 5.0
SILENCE_SECONDS = 60.0
_KEPT_CONNECTIONS = 256
_DRAINED_BYTES = 64 * 1024
"""An unwanted body up to this size is quicker to read than a new connection is to make."""


@contextmanager
def answering(method: str, url: str, headers: dict[str, str], server: str) -> Iterator[BaseHTTPResponse]:
    """The answer, with its body unread. No redirect is followed."""
    from urllib3 import Timeout, exceptions

    parts = urlsplit(url)
    pool = _pool(parts.scheme, parts.netloc, os.environ.get("SSL_CERT_FILE"))
    try:
        answer = pool.request(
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


@lru_cache(maxsize=64)
def _pool(scheme: str, host: str, _authorities: str | None) -> PoolManager:
    # Without one context for all, each connection would load the authorities again.
    context = ssl.create_default_context() if scheme == "https" else None
    return pool_manager(proxy_for(scheme, host), maxsize=_KEPT_CONNECTIONS, ssl_context=context)


def login_for(host: str) -> dict[str, str]:
    """The header for the password that the file in NETRC holds for this very host, if it does."""
    path = os.environ.get("NETRC")
    if not path:
        return {}
    try:
        entry = _logins(path, os.stat(path).st_ctime_ns).hosts.get(host)
    except (OSError, NetrcParseError, UnicodeError):
        raise RequestFailed(f"NETRC names {path}, which is no readable netrc file.") from None
    if not entry:
        return {}
    login = b64encode(f"{entry[0]}:{entry[2]}".encode()).decode()
    return {"Authorization": f"Basic {login}"}


@lru_cache(maxsize=1)
def _logins(path: str, _version: int) -> netrc:
    return netrc(path)
