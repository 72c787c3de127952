"""The process's connections to S3, each to its bucket's own region."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from treefold_workers.storage.cloud_clients import FIRST_BACKOFF, RETRIES, RETRY_TIMEOUT, Cloud
from treefold_workers.storage.web_client import answering

if TYPE_CHECKING:
    from obstore.store import ObjectStore

__all__ = [
    "FIRST_BACKOFF",
    "RETRIES",
    "RETRY_TIMEOUT",
    "S3",
    "client_for",
    "client_settings",
    "find_region",
    "region_of",
]

S3 = Cloud(
    "S3Store",
    "AWS_",
    credentials=(
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ),
    endpoints=("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    endpoint_setting="endpoint",
    others=("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION"),
    advice="AWS_ACCESS_KEY_ID needs AWS_SECRET_ACCESS_KEY, and AWS_TIMEOUT a unit.",
)
_REGION = re.compile(r"[a-z0-9-]{1,40}")
_regions: dict[tuple[str | None, str], str] = {}
"""By endpoint and bucket."""


def client_for(bucket: str, patient: bool = False) -> ObjectStore:
    region = _regions.get((S3.endpoint, bucket))
    return S3.client(bucket, patient, region=region) if region else S3.client(bucket, patient)


def region_of(bucket: str) -> str:
    default = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return _regions.get((S3.endpoint, bucket), default)


def client_settings() -> dict[str, Any]:
    """What is set here; obstore reads the other AWS_* variables by itself."""
    return S3.settings()


def find_region(bucket: str) -> bool:
    """Ask S3 where the bucket is, and tell whether it said. obstore drops the header that names it."""
    endpoint = S3.endpoint or f"https://s3.{os.environ.get('AWS_REGION') or 'us-east-1'}.amazonaws.com"
    with answering("HEAD", f"{endpoint.rstrip('/')}/{bucket}", {}, "S3") as answer:
        region = answer.headers.get("x-amz-bucket-region", "")
    if not _REGION.fullmatch(region):
        return False
    _regions[S3.endpoint, bucket] = region
    return True
