"""The process's connections to a cloud, set up from its environment."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from treefold_workers.open_files import most_kept
from treefold_workers.storage.retrying import PATIENCE_SECONDS, RequestFailed

if TYPE_CHECKING:
    from obstore.store import ObjectStore

# obstore's own retries last a few seconds. It would wait as long for a wrong endpoint as for a busy server.
RETRIES = 5
FIRST_BACKOFF = timedelta(milliseconds=100)
RETRY_TIMEOUT = timedelta(seconds=30)
_PATIENT_RETRIES = 1000
_HOLDS_JSON = "GOOGLE_SERVICE_ACCOUNT_KEY"
_connecting = threading.Lock()


@dataclass(frozen=True)
class Cloud:
    store: str
    """obstore's class."""
    prefix: str
    """Of its variables, which obstore reads by itself."""
    credentials: tuple[str, ...]
    """Any one of these variables says that there are some."""
    endpoints: tuple[str, ...]
    endpoint_setting: str
    others: tuple[str, ...] = ()
    """More variables whose change calls for a new client."""
    advice: str = ""

    @property
    def endpoint(self) -> str | None:
        return next(filter(None, map(os.environ.get, self.endpoints)), None)

    @property
    def whose_credentials(self) -> str:
        """For a message."""
        return f"the credentials in {self.prefix}*"

    @property
    def is_anonymous(self) -> bool:
        skips = os.environ.get(f"{self.prefix}SKIP_SIGNATURE")
        if skips:
            return skips.lower() in ("1", "true", "on", "yes", "y")
        return not any(map(os.environ.get, self.credentials))

    def client(self, bucket: str, patient: bool = False, **overrides: str | bool) -> ObjectStore:
        names = (*self.credentials, *self.endpoints, *self.others)
        names += (f"{self.prefix}TIMEOUT", f"{self.prefix}SKIP_SIGNATURE")
        environment = tuple((name, os.environ.get(name, "")) for name in names)
        with _connecting:  # Or each of a hundred threads would make its own, and load the authorities again.
            return _connect(self, bucket, patient, environment, **overrides)

    def settings(self, patient: bool = False) -> dict[str, Any]:
        timeout = os.environ.get(f"{self.prefix}TIMEOUT", "60s")
        options: dict[str, Any] = {"connect_timeout": "5s", "timeout": timeout}
        options["pool_max_idle_per_host"] = str(most_kept())
        settings: dict[str, Any] = {"client_options": options}
        if endpoint := self.endpoint:
            settings[self.endpoint_setting] = endpoint
            options["allow_http"] = endpoint.startswith("http://")
        if self.is_anonymous:
            # Public buckets then work, and nothing waits for an instance's metadata service unasked.
            settings["skip_signature"] = True
        settings["retry_config"] = {
            "max_retries": _PATIENT_RETRIES if patient else RETRIES,
            "retry_timeout": timedelta(seconds=PATIENCE_SECONDS) if patient else RETRY_TIMEOUT,
            "backoff": {"init_backoff": FIRST_BACKOFF, "max_backoff": 40 * FIRST_BACKOFF, "base": 3},
        }
        return settings


@lru_cache(maxsize=64)
def _connect(
    cloud: Cloud,
    bucket: str,
    patient: bool,
    environment: tuple[tuple[str, str], ...],
    **overrides: str | bool,
) -> ObjectStore:
    import obstore.store
    from obstore.exceptions import BaseError

    for name, value in environment:
        if name != _HOLDS_JSON and not value.isprintable():  # obstore would panic on the header.
            raise RequestFailed(f"{name} holds a line break or another control character. Remove it.")
        if name in cloud.endpoints and ("@" in value or "?" in value):
            raise RequestFailed(f"{name} holds a password or a query. Give credentials their own variables.")
    try:
        client: ObjectStore = getattr(obstore.store, cloud.store)(
            bucket, **cloud.settings(patient) | overrides
        )
    except (BaseError, OSError, ValueError):
        raise RequestFailed(
            f"the {cloud.prefix}* variables are incomplete or malformed. {cloud.advice}"
        ) from None
    return client
