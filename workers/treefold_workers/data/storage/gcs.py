"""Objects in Google Cloud Storage."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treefold_workers.data.storage.cloud import CloudKey
from treefold_workers.data.storage.cloud_clients import Cloud

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_GCS = Cloud(
    "GCSStore",
    "GOOGLE_",
    credentials=(
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_SERVICE_ACCOUNT",
        "GOOGLE_SERVICE_ACCOUNT_PATH",
        "GOOGLE_SERVICE_ACCOUNT_KEY",
        "GOOGLE_BEARER_TOKEN",
    ),
    endpoints=("GOOGLE_BASE_URL",),
    endpoint_setting="base_url",
    advice="GOOGLE_APPLICATION_CREDENTIALS must name the JSON file of a service account or a user.",
)


class GcsKey(CloudKey):
    __slots__ = ()

    scheme = "gs://"
    server = "Google Cloud Storage"
    variables = _GCS.prefix

    def _client(self, patient: bool) -> ObjectStore:
        return _GCS.client(self.bucket, patient)
