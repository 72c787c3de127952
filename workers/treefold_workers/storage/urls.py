"""Which kind of location a URL names."""

import re

from treefold_engine.errors import brief, invalid
from treefold_workers.storage.azure import AzureKey
from treefold_workers.storage.gcs import GcsKey
from treefold_workers.storage.location import forbidden
from treefold_workers.storage.objects import ObjectKey
from treefold_workers.storage.s3 import S3Key
from treefold_workers.storage.web import HttpKey, HttpsKey

_KINDS: dict[str, type[ObjectKey]] = {
    kind.scheme: kind for kind in (S3Key, GcsKey, AzureKey, HttpsKey, HttpKey)
}
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
# A password may hold a slash, but a path that holds an @ comes after a host, with at most a port.
_LOGIN = re.compile(r"://(?:[^/]*@|[^/:\[]*:(?!\d+/).*@)", re.DOTALL)
_SIGNATURE = re.compile(
    r"[?&](?:sig|signature|\w*token|\w*accesskeyid|x-(?:amz|goog)-[\w-]+)=", re.IGNORECASE
)


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None


def parse_url(url: str, field: str | None = None) -> ObjectKey:
    check_no_secret(url, field)
    kind = _KINDS.get(f"{url.partition('://')[0]}://")
    if kind is None:
        raise forbidden(f"{brief(url)} cannot be under a root. Use a path or {', '.join(_KINDS)}.", field)
    return kind.parse(url, field)


def check_no_secret(text: str, field: str | None = None) -> None:
    """Jobs are stored and errors are logged, so a secret in a URL is refused and not quoted."""
    remedy = "Leave it out: credentials come from the environment of the service and its workers."
    if _LOGIN.search(text):
        raise invalid(f"The URL holds a user name or password. {remedy}", field)
    # In a bucket's key, as in a path, ? is a wildcard.
    is_key = text.startswith((S3Key.scheme, GcsKey.scheme, AzureKey.scheme)) or "://" not in text
    if "?" in text and (not is_key or _SIGNATURE.search(text)):
        plain = brief(text.partition("?")[0], 300)
        raise invalid(f"{plain} is followed by a query. {remedy} In a glob on the web, use * for ?.", field)
