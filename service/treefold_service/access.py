"""What a service's jobs may read and write."""

import os
from pathlib import Path

from treefold_engine.settings import Limits
from treefold_service.settings import Settings
from treefold_workers.storage import Access, Location


def access_for(
    settings: Settings, state: Path, storage: Location, limits: Limits, is_private: bool
) -> Access:
    """One user's own service reads whatever that user can, unless it has roots."""
    anywhere = is_private and not settings.root
    secrets = (state, storage, settings.tls_dir, settings.token_file)
    return Access(
        roots=(os.getcwd(),) if anywhere else tuple(settings.root),
        writable_roots=tuple(settings.writable_root),
        anywhere=anywhere,
        limits=limits,
        hidden=tuple(str(secret) for secret in secrets if secret),
    )
