"""Blobs in the Azure storage account that the environment names."""

from treefold_workers.storage.cloud import CloudKey
from treefold_workers.storage.cloud_clients import Cloud

_AZURE = Cloud(
    "AzureStore",
    "AZURE_",
    credentials=(
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_ACCESS_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_TOKEN",
        "AZURE_CLIENT_ID",
        "AZURE_STORAGE_CLIENT_ID",
    ),
    endpoints=("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
    endpoint_setting="endpoint",
    others=("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_CLIENT_SECRET"),
    advice="Set AZURE_STORAGE_ACCOUNT_NAME, and give a key or token exactly as Azure issued it.",
)


class AzureKey(CloudKey):
    __slots__ = ()

    scheme = "az://"
    server = "Azure"
    cloud = _AZURE
    most_copied = 0
    """Azure may answer before its copy is complete, and obstore does not wait for that."""
