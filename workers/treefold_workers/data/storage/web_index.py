"""The entries of a folder, from the page of links that a web server makes for it."""

from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

from treefold_workers.data.storage.location import Entry


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def entries_of(page: str, url: str) -> list[Entry]:
    """What the page at `url` links to directly below itself. Links to sort it or to leave it do not count."""
    links = _Links()
    links.feed(page)
    folder = urlsplit(url)
    is_dir: dict[str, bool] = {}
    for link in links.targets:
        with suppress(ValueError):
            target = urlsplit(urljoin(url, link))
            above, _, name = unquote(target.path).removesuffix("/").rpartition("/")
            is_below = target.netloc == folder.netloc and f"{above}/" == unquote(folder.path)
            if is_below and not target.query and name not in ("", ".", ".."):
                is_dir[name] = is_dir.get(name, False) or target.path.endswith("/")
    return [Entry(name, is_dir[name], None) for name in sorted(is_dir)]
