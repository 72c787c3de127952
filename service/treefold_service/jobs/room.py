"""Refusing a job now that would fill its disk later."""

import shutil
from pathlib import Path

from treefold_engine.errors import TreefoldError, human_bytes
from treefold_engine.settings import MIB
from treefold_service.jobs.usage import Usage
from treefold_workers.storage import locate

WORTH_ASKING_THE_DISK = MIB


def require_room(staging: str, wanted: Usage) -> None:
    if locate(staging).remote:
        return
    folder = next(each for each in Path(staging).parents if each.exists())
    if wanted.total > (free := shutil.disk_usage(folder).free):
        raise TreefoldError(
            "storage_failed",
            f"The job needs {wanted.told()} of storage, and the disk of {folder} has {human_bytes(free)} "
            "free. Select less, or free some space.",
        )
