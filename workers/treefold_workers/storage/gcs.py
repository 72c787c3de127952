"""Objects in Google Cloud Storage."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.cloud_clients import Cloud
from treefold_workers.storage.location import unwritable
from treefold_workers.storage.retrying import AnswerT

NO_ACCOUNT = {"client_email": "", "private_key": "", "private_key_id": "", "disable_oauth": True}
"""Given no account, the libraries parse gcloud's login even if they sign nothing, and fail on some kinds."""
_LOGIN = "GOOGLE_APPLICATION_CREDENTIALS"
_ACCOUNTS = ("GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY")
_TOKEN = "GOOGLE_BEARER_TOKEN"
_PAYER = "GOOGLE_BILLING_PROJECT"


class _Gcs(Cloud):
    @property
    def is_anonymous(self) -> bool:
        return super().is_anonymous or _has_only_a_foreign_login()

    @property
    def whose_credentials(self) -> str:
        if _has_only_a_foreign_login():
            return f"the credentials in {_TOKEN} ({_LOGIN} names a kind of login that cannot be used)"
        whose = super().whose_credentials
        return whose if os.environ.get(_PAYER) else f"{whose} (with {_PAYER}, if readers pay)"

    def settings(self, patient: bool = False) -> dict[str, Any]:
        settings = super().settings(patient)
        if self.is_anonymous and not any(map(os.environ.get, _ACCOUNTS)):
            settings["service_account_key"] = json.dumps(NO_ACCOUNT)
        if not self.is_anonymous and (project := os.environ.get(_PAYER)):
            settings["client_options"]["default_headers"] = {"x-goog-user-project": project}
        return settings


def _has_only_a_foreign_login() -> bool:
    """One that impersonates an account, say, or comes from another provider. Public buckets need none."""
    path = os.environ.get(_LOGIN)
    if path and not any(map(os.environ.get, (*_ACCOUNTS, _TOKEN))):
        with suppress(OSError, ValueError, LookupError, TypeError):
            return _kind_of(path, os.stat(path).st_ctime_ns) not in ("service_account", "authorized_user")
    return False


@lru_cache(maxsize=1)
def _kind_of(path: str, _version: int) -> object:
    with open(path, "rb") as file:
        return json.load(file)["type"]


_GCS = _Gcs(
    "GCSStore",
    "GOOGLE_",
    credentials=(_LOGIN, *_ACCOUNTS, _TOKEN),
    endpoints=("GOOGLE_BASE_URL",),
    endpoint_setting="base_url",
    others=(_PAYER,),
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
