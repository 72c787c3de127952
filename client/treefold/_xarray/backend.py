"""`xr.open_dataset(..., engine="treefold")`. Any `open_dataset` imports this, so it loads little."""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

import xarray as xr

from treefold._client import Client
from treefold._local import local

_lock = threading.Lock()


@functools.cache
def _client_for(url: str, token: str | None) -> Client:
    return Client(url, token) if url else local()


def shared_client() -> Client:
    """That of TREEFOLD_URL, or else of an embedded service that lasts as long as the program."""
    with _lock:
        return _client_for(os.environ.get("TREEFOLD_URL", "").strip(), os.environ.get("TREEFOLD_TOKEN"))


class TreefoldBackend(xr.backends.BackendEntrypoint):
    description = "Open files, globs and stores on a Treefold service, as lazy arrays"
    open_dataset_parameters = (
        *("filename_or_obj", "drop_variables", "mask_and_scale", "decode_times", "decode_timedelta"),
        *("decode_coords", "use_cftime", "concat_characters"),
    )

    def open_dataset(
        self, filename_or_obj: Any, *, client: Client | None = None, **options: Any
    ) -> xr.Dataset:
        return (client or shared_client()).open(filename_or_obj, **options)

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return False
