"""The process's connections to S3, set up from its AWS_* variables."""

from __future__ import annotations

import os
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from obstore.store import S3Store

RETRIES = 5
FIRST_BACKOFF = timedelta(milliseconds=100)
RETRY_TIMEOUT = timedelta(seconds=30)

_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_WATCHED = (*_CREDENTIALS, *_ENDPOINTS, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION")


def client_for(bucket: str) -> S3Store:
    return _connect(bucket, tuple(map(os.environ.get, _WATCHED)))


def client_settings() -> dict[str, Any]:
    """What is set here; obstore reads the other AWS_* variables by itself."""
    options: dict[str, Any] = {"connect_timeout": "5s", "timeout": os.environ.get("AWS_TIMEOUT", "60s")}
    settings: dict[str, Any] = {"client_options": options}
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), None)
    if endpoint:
        settings["endpoint"] = endpoint
        options["allow_http"] = endpoint.startswith("http://")
    if not any(map(os.environ.get, _CREDENTIALS)):
        # Public buckets then work, and nothing waits for an instance's metadata service unasked.
        settings["skip_signature"] = True
    settings["retry_config"] = {
        "max_retries": RETRIES,
        "retry_timeout": RETRY_TIMEOUT,
        "backoff": {"init_backoff": FIRST_BACKOFF, "max_backoff": 40 * FIRST_BACKOFF, "base": 3},
    }
    return settings


@lru_cache(maxsize=32)
def _connect(bucket: str, _environment: tuple[str | None, ...]) -> S3Store:
    from obstore.store import S3Store

    return S3Store(bucket, **client_settings())
