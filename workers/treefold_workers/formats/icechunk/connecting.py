"""Giving the library's own clients the endpoints and credentials that ours have.

A repository's config may name endpoints too. They are never used: they could be sent our credentials.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import icechunk

from treefold_engine.errors import TreefoldError, unreadable
from treefold_workers.storage import LocalPath, Location, S3Key
from treefold_workers.storage.azure import AzureKey
from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.gcs import NO_ACCOUNT, GcsKey
from treefold_workers.storage.s3 import S3, region_of

icechunk.set_logs_filter("off")  # Its warnings quote URLs, with their signatures.

IS_VERSION_1 = icechunk.__version__.startswith("1.")
"""The last for Python 3.11."""
_RETRIES = icechunk.StorageRetriesSettings(max_tries=10, initial_backoff_ms=100, max_backoff_ms=8000)
_KEYS_LAST = timedelta(minutes=5)
"""botocore renews a profile's keys at least ten minutes before they expire."""


def find_way_to(key: S3Key) -> None:
    """The library follows no bucket to its region. One request of ours finds it, for this process."""
    with suppress(TreefoldError):  # The library's own request will say so, if the object is needed.
        key.stamp()


def open_repository(
    location: Location, containers: Iterable[tuple[str, str | None]] = ()
) -> icechunk.Repository:
    """Virtual chunks are read only from `containers`, each a URL's prefix and its name."""
    config = icechunk.RepositoryConfig(storage=icechunk.StorageSettings(retries=_RETRIES))
    credentials = {}
    for prefix, name in containers:
        if reached := _container(prefix):
            store, credentials[prefix] = reached
            named = {"name": name} if name else {}
            config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, store, **named))
    return icechunk.Repository.open(_storage(location), config, icechunk.containers_credentials(credentials))


def _storage(location: Location) -> icechunk.Storage:
    if isinstance(location, LocalPath):
        return icechunk.local_filesystem_storage(location.path)
    if isinstance(location, S3Key):
        find_way_to(location.child("repo"))
        options, credentials = _s3(location)
        return icechunk.Storage.new_s3(options, location.bucket, location.key, credentials)
    if isinstance(location, GcsKey):
        config, credentials = _gcs(location)
        return icechunk.Storage.new_gcs(location.bucket, location.key, credentials, config=config)
    if isinstance(location, AzureKey):
        config, credentials = _azure(location)
        account = config.pop("account")
        return icechunk.Storage.new_azure_blob(
            account, location.bucket, location.key, credentials, config=config
        )
    raise unreadable(
        f"{location} is an Icechunk repository on a web server. Name it on a disk or in a bucket."
    )


def _container(prefix: str) -> tuple[Any, Any] | None:
    scheme, _, path = prefix.partition("://")
    bucket = path.partition("/")[0]
    match scheme:
        case "file":
            return icechunk.local_filesystem_store(path), None
        case "http" | "https":
            return icechunk.http_store({"allow_http": str(scheme == "http").lower()}), None
        case "s3":
            options, credentials = _s3(S3Key(bucket, ""))
            return icechunk.ObjectStoreConfig.S3(options), credentials
        case "gs" | "gcs":
            config, credentials = _gcs(GcsKey(bucket, ""))
            return icechunk.ObjectStoreConfig.Gcs(config), credentials
        case "az":
            config, credentials = _azure(AzureKey(bucket, ""))
            return icechunk.ObjectStoreConfig.Azure(config), credentials
    return None


def _s3(key: S3Key) -> tuple[icechunk.S3Options, Any]:
    endpoint, profile = S3.endpoint, S3.signing_profile
    has_keys = profile is not None and key.bucket not in profile.public_buckets and profile.keys() is not None
    is_anonymous = S3.is_anonymous and not has_keys
    options = icechunk.S3Options(
        region=region_of(key.bucket),
        endpoint_url=endpoint,
        allow_http=endpoint is not None and endpoint.startswith("http://"),
        anonymous=is_anonymous,
        force_path_style=endpoint is not None,
        requester_pays=S3.requester_pays,
    )
    if has_keys:
        return options, icechunk.s3_refreshable_credentials(_keys_of_profile)
    return options, icechunk.s3_credentials(anonymous=is_anonymous, from_env=not is_anonymous)


def _keys_of_profile() -> icechunk.S3StaticCredentials:
    keys = (profile := S3.signing_profile) and profile.keys()
    assert keys
    return icechunk.S3StaticCredentials(*keys, datetime.now(UTC) + _KEYS_LAST)


def _gcs(key: GcsKey) -> tuple[dict[str, str], Any]:
    token = os.environ.get("GOOGLE_BEARER_TOKEN") or None
    if key.cloud.is_anonymous or (IS_VERSION_1 and key.cloud.endpoint and token):
        # Version 1 takes an endpoint only from a service account, and would otherwise go to Google.
        unsigned = NO_ACCOUNT | ({"gcs_base_url": key.cloud.endpoint} if key.cloud.endpoint else {})
        config = _endpoint(key) | {"skip_signature": "true"}
        return config, icechunk.gcs_credentials(service_account_key=json.dumps(unsigned))
    return _endpoint(key), icechunk.gcs_credentials(bearer_token=token)


def _azure(key: AzureKey) -> tuple[dict[str, str], Any]:
    config = _endpoint(key) | {"account": os.environ.get("AZURE_STORAGE_ACCOUNT_NAME", "")}
    if key.cloud.is_anonymous:
        config["azure_skip_signature"] = "true"
    return config, icechunk.azure_from_env_credentials()


def _endpoint(key: CloudKey) -> dict[str, str]:
    endpoint = key.cloud.endpoint
    if endpoint is None:
        return {}
    return {key.cloud.endpoint_setting: endpoint, "allow_http": str(endpoint.startswith("http://")).lower()}
