"""Objects in S3, or in a store that speaks its protocol."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from treefold_workers.storage.cloud import Answer, CloudKey
from treefold_workers.storage.objects import ObjectFile
from treefold_workers.storage.retrying import RequestFailed
from treefold_workers.storage.s3_client import S3, client_for, find_region

if TYPE_CHECKING:
    from obstore.store import ObjectStore

SCHEME = "s3://"
S3File = ObjectFile
_WRONG_REGION = {301, 400}
"""How S3 answers a request that was sent to, or signed for, another region."""


class S3Key(CloudKey):
    __slots__ = ()

    scheme = SCHEME
    server = "S3"
    cloud = S3

    def _client(self, patient: bool) -> ObjectStore:
        return client_for(self.bucket, patient)

    def _send(self, call: Callable[[ObjectStore], Answer]) -> Answer:
        try:
            return super()._send(call)
        except RequestFailed as failure:
            if failure.status not in _WRONG_REGION or not find_region(self.bucket):
                raise
        return super()._send(call)
