"""The entries of a folder, from the page of links that a web server makes for it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from treefold_workers.storage.location import Entry

_CADDY_LIMIT = 10_000
"""Caddy lists no more by default, and does not say when it stops."""
_CADDY_HIDDEN = 10
"""It counts the files that it hides, such as its own settings."""
_LATER_PAGE = re.compile(r"(^|[&;])(page=(?![01]\b)|(offset|start|marker|cursor)=(?!0\b))[^&;]", re.I)
_NEXT = re.compile(r'rel="?next\b', re.I)


class Listing(NamedTuple):
    entries: list[Entry]
    flaw: str | None
    """Why the folder may hold more."""


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.has_next = False
        self.has_script = False
        self.is_open = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = dict(attrs)
        self.is_open |= tag == "html"
        self.has_script |= tag == "script"
        self.has_next |= "next" in (named.get("rel") or "").lower().split()
        if tag == "a" and (target := named.get("href")):
            self.targets.append(target)

    def handle_endtag(self, tag: str) -> None:
        self.is_open &= tag != "html"


def listing_of(page: str, url: str, headers: Mapping[str, str]) -> Listing:
    """What the page at `url` links to directly below itself. Links to sort it or to leave it do not count."""
    links = _Links()
    links.feed(page)
    folder = urlsplit(url)
    is_dir: dict[str, bool] = {}
    has_next = links.has_next or _NEXT.search(headers.get("Link", "")) is not None
    for link in links.targets:
        with suppress(ValueError):
            target = urlsplit(urljoin(url, link))
            above, _, name = unquote(target.path).removesuffix("/").rpartition("/")
            is_below = target.netloc == folder.netloc and f"{above}/" == unquote(folder.path)
            if is_below and not target.query and name not in ("", ".", ".."):
                is_dir[name] = is_dir.get(name, False) or target.path.endswith("/")
            elif target.path == folder.path and _LATER_PAGE.search(target.query):
                has_next = True
    flaw = None
    if has_next:
        flaw = "it goes on over further pages"
    elif links.has_script and not is_dir and not {"..", "../"} & set(links.targets):
        flaw = "its page is filled in by a script"
    elif links.is_open and "Content-Length" not in headers and "Transfer-Encoding" not in headers:
        flaw = "its page breaks off"
    elif _is_at_limit(len(is_dir), page, headers):
        flaw = f"it has {len(is_dir):,} entries, and Caddy stops at {_CADDY_LIMIT:,} (its `file_limit`)"
    return Listing([Entry(name, is_dir[name], None) for name in sorted(is_dir)], flaw)


def _is_at_limit(count: int, page: str, headers: Mapping[str, str]) -> bool:
    """A proxy may hide the server's name. nginx and Apache, which list everything, are known by the title."""
    if "caddy" in headers.get("Server", "").lower() or "caddyserver.com" in page:
        return _CADDY_LIMIT - _CADDY_HIDDEN <= count <= _CADDY_LIMIT
    return count == _CADDY_LIMIT and "<title>Index of " not in page
