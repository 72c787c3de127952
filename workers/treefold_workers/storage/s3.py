"""Objects in S3, or in a store that speaks its protocol. Each bucket is asked in its own region."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from treefold_workers.storage.aws_profile import Keys, NoKeys, Profile, profile
from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.cloud_clients import Cloud
from treefold_workers.storage.retrying import AnswerT, RequestFailed, Withheld
from treefold_workers.storage.web_client import answering

if TYPE_CHECKING:
    from obstore.store import ObjectStore


class _S3(Cloud):
    @property
    def _leaves_keys_to_profile(self) -> bool:
        return not any(map(os.environ.get, (*self.credentials, "AWS_SKIP_SIGNATURE")))

    @property
    def profile(self) -> Profile | None:
        """The default one is not mixed with credentials from variables, which may be another store's."""
        return profile() if self._leaves_keys_to_profile or os.environ.get("AWS_PROFILE") else None

    @property
    def signing_profile(self) -> Profile | None:
        return profile() if self._leaves_keys_to_profile else None

    @property
    def endpoint(self) -> str | None:
        return super().endpoint or (found.endpoint if (found := self.profile) else None)

    @property
    def requester_pays(self) -> bool:
        return os.environ.get("AWS_REQUEST_PAYER", "").lower() in ("requester", "1", "true", "on", "yes", "y")

    @property
    def whose_credentials(self) -> str:
        found = self.signing_profile
        whose = f"the keys of the AWS profile {found.name!r}" if found else super().whose_credentials
        return whose if self.requester_pays else f"{whose} (with AWS_REQUEST_PAYER, if readers pay)"


S3 = _S3(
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
    others=("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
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
        found = S3.signing_profile
        return self._client_with(found.keys() if found else None, patient)

    def _client_with(self, keys: Keys | None, patient: bool = False) -> ObjectStore:
        settings: dict[str, str | bool] = {"region": region_of(self.bucket)}
        settings["request_payer"] = S3.requester_pays
        if endpoint := S3.endpoint:  # A profile's is in no variable, and clients are kept by their variables.
            settings["endpoint"] = endpoint
        if keys is not None:
            settings |= {name: key for name, key in keys._asdict().items() if key} | {"skip_signature": False}
        return S3.client(self.bucket, patient, **settings)

    def _send(self, call: Callable[[ObjectStore], AnswerT]) -> AnswerT:
        """Keys that have expired in ~/.aws are common, and must not close the public buckets."""
        found = S3.signing_profile
        if found is None:
            return self._send_in_region(None, call)
        if self.bucket in found.public_buckets:
            with suppress(Withheld):
                return self._send_in_region(None, call)
            found.public_buckets.discard(self.bucket)
        keys = None
        try:
            return self._send_in_region(keys := found.keys(), call)
        except RequestFailed as failure:
            is_refused = keys is not None and failure.status in (400, 401, 403)
            if not ((is_refused or isinstance(failure, NoKeys)) and self._is_public()):
                raise
            found.public_buckets.add(self.bucket)
            with suppress(Withheld):
                return self._send_in_region(None, call)
            raise

    def _is_public(self) -> bool:
        """A 404 proves nothing: some stores give it to strangers for all that is private."""
        with suppress(RequestFailed):
            return bool(self._send_in_region(None, lambda client: client.head(self.key)))
        with suppress(RequestFailed):
            folder = self.parent.key or None
            return self._send_in_region(None, lambda client: any(client.list(folder, chunk_size=1)))
        return False

    def _send_in_region(self, keys: Keys | None, call: Callable[[ObjectStore], AnswerT]) -> AnswerT:
        try:
            return self._send_with(self._client_with(keys), call)
        except RequestFailed as failure:
            if failure.status not in _WRONG_REGION or not _find_region(self.bucket):
                raise
        return self._send_with(self._client_with(keys), call)


def region_of(bucket: str) -> str:
    return _regions.get((S3.endpoint, bucket)) or _usual_region()


def _usual_region() -> str:
    named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return named or ((found := S3.profile) and found.region) or "us-east-1"


def _find_region(bucket: str) -> bool:
    """Ask S3 where the bucket is, and tell whether it said. obstore drops the header that names it."""
    endpoint = S3.endpoint or f"https://s3.{_usual_region()}.amazonaws.com"
    with answering("HEAD", f"{endpoint.rstrip('/')}/{bucket}", {}, "S3") as answer:
        region = answer.headers.get("x-amz-bucket-region", "")
    if not _REGION.fullmatch(region):
        return False
    _regions[S3.endpoint, bucket] = region
    return True
