"""Objects in Google Cloud Storage."""

from collections.abc import Callable

from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.cloud_clients import Cloud
from treefold_workers.storage.location import unwritable
from treefold_workers.storage.retrying import AnswerT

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
    cloud = _GCS

    def _request(self, send: Callable[[], AnswerT], writing: bool = False) -> AnswerT:
        if writing and self.cloud.is_anonymous:  # obstore would ask a metadata service for a token.
            raise unwritable(self, "there are no credentials. Set GOOGLE_APPLICATION_CREDENTIALS.")
        return super()._request(send, writing)
