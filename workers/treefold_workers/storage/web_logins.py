"""What proves who we are to a web server: passwords, tokens and cookies, each for its own host alone."""

from __future__ import annotations

import os
from base64 import b64encode
from functools import lru_cache
from netrc import NetrcParseError, netrc
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from treefold_workers.storage.retrying import RequestFailed

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

EARTHDATA_LOGIN = "urs.earthdata.nasa.gov"
_EARTHDATA_DOMAINS = (".earthdata.nasa.gov", ".earthdatacloud.nasa.gov", ".eosdis.nasa.gov")
_VARIABLES = ("EARTHDATA_USERNAME", "EARTHDATA_PASSWORD", "EARTHDATA_TOKEN", "HF_TOKEN", "HF_ENDPOINT")
_MOST_COOKIES = 3000


class Logins:
    def __init__(self, passwords: dict[str, tuple[str, Any, str]], variables: dict[str, str]) -> None:
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        self._passwords, self._variables = passwords, variables
        # By default a host's cookie would also go to its subdomains.
        self._jar = CookieJar(DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain))
        self._has_cookies = False

    def authorization(self, url: str) -> tuple[str | None, str]:
        """The header for this very host if there is one, and where it is or would be set."""
        parts, variables = urlsplit(url), self._variables
        host = parts.hostname or ""
        is_nasa = parts.scheme == "https" and host.endswith(_EARTHDATA_DOMAINS)
        if is_nasa and host == EARTHDATA_LOGIN:
            if name := variables["EARTHDATA_USERNAME"]:
                return _basic(name, variables["EARTHDATA_PASSWORD"]), "EARTHDATA_USERNAME and its password"
        elif is_nasa and variables["EARTHDATA_TOKEN"]:
            return _bearer(variables["EARTHDATA_TOKEN"], "EARTHDATA_TOKEN")
        if variables["HF_TOKEN"] and _is_at(parts, variables["HF_ENDPOINT"] or "https://huggingface.co"):
            return _bearer(variables["HF_TOKEN"], "HF_TOKEN")
        place = f"the credentials for {host} in ~/.netrc or the NETRC file"
        if host not in self._passwords:
            return None, place
        name, _, password = self._passwords[host]
        return _bearer(password, place) if name.lower() == "bearer" else (_basic(name, password), place)

    def cookie(self, url: str) -> str | None:
        if not self._has_cookies:
            return None
        from urllib.request import Request

        request = Request(url)
        self._jar.add_cookie_header(request)
        return request.get_header("Cookie")

    def headers(self, url: str) -> dict[str, str]:
        found = {"Authorization": self.authorization(url)[0], "Cookie": self.cookie(url)}
        return {name: value for name, value in found.items() if value}

    def keep_cookies(self, url: str, answer: BaseHTTPResponse) -> None:
        if "Set-Cookie" in answer.headers:
            from urllib.request import Request

            if len(self._jar) > _MOST_COOKIES:
                self._jar.clear()
            self._jar.extract_cookies(answer, Request(url))  # type: ignore[arg-type]
            self._has_cookies = True


def _is_at(parts: SplitResult, endpoint: str) -> bool:
    return parts[:2] == urlsplit(endpoint.lower())[:2]


def _basic(name: str, password: str) -> str:
    return f"Basic {b64encode(f'{name}:{password}'.encode(errors='surrogateescape')).decode()}"


def _bearer(token: str, place: str) -> tuple[str, str]:
    token = token.strip().removeprefix("Bearer ")
    if not (token.isascii() and token.isprintable()):  # http.client would quote it in its error.
        raise RequestFailed(f"a token holds a line break or another character that none can. Check {place}.")
    return f"Bearer {token}", f"the credentials in {place}" if place in _VARIABLES else place


def logins() -> Logins:
    """The process's own. When the credentials change, the cookies that they earned are forgotten."""
    named = os.environ.get("NETRC")
    path = os.path.expanduser(named or "~/.netrc")
    values = tuple(os.environ.get(name, "") for name in _VARIABLES)
    try:
        return _logins(path, os.stat(path).st_ctime_ns, values)
    except (OSError, NetrcParseError, UnicodeError):
        if not named:  # Public files must not depend on it.
            return _logins(None, 0, values)
    raise RequestFailed(f"NETRC names {named}, which is no readable netrc file.")


@lru_cache(maxsize=1)
def _logins(path: str | None, _version: int, values: tuple[str, ...]) -> Logins:
    hosts = {host.lower(): entry for host, entry in netrc(path).hosts.items()} if path else {}
    return Logins(hosts, dict(zip(_VARIABLES, values, strict=True)))
