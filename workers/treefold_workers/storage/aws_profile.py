"""The profile in ~/.aws, as botocore reads it: keys, a single sign-on, a role or a program."""

from __future__ import annotations

import logging
import os
import threading
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from treefold_workers.storage.retrying import RequestFailed

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_loading = threading.Lock()


class Keys(NamedTuple):
    access_key_id: str
    secret_access_key: str
    session_token: str | None


class NoKeys(RequestFailed):
    """The profile should have some."""


class Profile:
    def __init__(self, name: str | None) -> None:
        from botocore.exceptions import BotoCoreError, ProfileNotFound
        from botocore.session import Session

        self.name = name or "default"
        self.public_buckets: set[str] = set()
        """Those that refused its keys, and answered without."""
        self._session, self._lock = Session(profile=name), threading.Lock()
        self._settings: dict[str, Any] = {}
        self._flaw: str | None = None
        self._has_keys = True
        try:
            self._settings = self._session.get_scoped_config()
        except ProfileNotFound:
            self._flaw = f"AWS_PROFILE names {name!r}, which is not in ~/.aws. Correct it."
        except BotoCoreError:
            self._flaw = "a file in ~/.aws cannot be parsed. Check it with `aws configure list`."
        if "role_arn" in self._settings and "mfa_serial" in self._settings:
            self._flaw = f"the AWS profile {self.name!r} asks for a code. Export its keys as AWS_* variables."
        # A failed renewal is logged with all that the server or the program said.
        for module in ("credentials", "tokens"):
            logging.getLogger(f"botocore.{module}").disabled = True
        if not self._flaw:
            self._session.get_component("credential_provider").remove("iam-role")  # The metadata service.

    @property
    def region(self) -> str | None:
        return self._settings.get("region") or None

    @property
    def endpoint(self) -> str | None:
        if not self._settings:
            return None
        services = self._session.full_config.get("services", {}).get(self._settings.get("services"), {})
        return services.get("s3", {}).get("endpoint_url") or self._settings.get("endpoint_url") or None

    def keys(self) -> Keys | None:
        """Renewed when they are about to expire. None for a profile that holds only settings."""
        with suppress(Exception), self._lock:  # botocore passes on whatever a provider raised.
            if not self._flaw:
                return self._keys()
        remedy = "Run `aws sso login`, or check it with `aws configure list`."
        raise NoKeys(self._flaw or f"the AWS profile {self.name!r} gives no keys. {remedy}")

    def _keys(self) -> Keys | None:
        credentials = self._session.get_credentials() if self._has_keys else None
        self._has_keys = credentials is not None  # botocore would search anew for each request.
        return credentials and Keys(*credentials.get_frozen_credentials()[:3])


def profile() -> Profile | None:
    """The one that AWS_PROFILE names, or the default. It is read again when its files change."""
    name, versions = os.environ.get("AWS_PROFILE") or None, []
    for variable, default in _FILES.items():
        path = os.path.expanduser(os.environ.get(variable, default))
        with suppress(OSError):
            versions.append((path, os.stat(path).st_ctime_ns))
    if not (name or versions):
        return None
    with _loading:
        return _load(name, tuple(versions))


@lru_cache(maxsize=1)
def _load(name: str | None, _versions: object) -> Profile:
    return Profile(name)
