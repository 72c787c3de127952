"""Objects in S3, or in a store that speaks its protocol. Each bucket is asked in its own region."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.cloud_clients import Cloud
from treefold_workers.storage.retrying import AnswerT, RequestFailed
from treefold_workers.storage.web_client import answering

if TYPE_CHECKING:
    from obstore.store import ObjectStore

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
SCHEME = "s3://"
_WRONG_REGION = {301, 400}
"""How S3 answers a request that was sent to, or signed for, another region."""


class S3Key(CloudKey):
    __slots__ = ()

    scheme = SCHEME
    server = "S3"
    cloud = S3

    def _client(self, patient: bool) -> ObjectStore:
        region = _regions.get((S3.endpoint, self.bucket))
        return S3.client(self.bucket, patient, **{"region": region} if region else {})

    def _send(self, call: Callable[[ObjectStore], AnswerT]) -> AnswerT:
        try:
            return super()._send(call)
        except RequestFailed as failure:
            if failure.status not in _WRONG_REGION or not _find_region(self.bucket):
                raise
        return super()._send(call)


def region_of(bucket: str) -> str:
    default = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"
    return _regions.get((S3.endpoint, bucket), default)


def _find_region(bucket: str) -> bool:
    """Ask S3 where the bucket is, and tell whether it said. obstore drops the header that names it."""
    endpoint = S3.endpoint or f"https://s3.{os.environ.get('AWS_REGION') or 'us-east-1'}.amazonaws.com"
    with answering("HEAD", f"{endpoint.rstrip('/')}/{bucket}", {}, "S3") as answer:
        region = answer.headers.get("x-amz-bucket-region", "")
    if not _REGION.fullmatch(region):
        return False
    _regions[S3.endpoint, bucket] = region
    return True
