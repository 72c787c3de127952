"""For formats whose writers seek."""

import shutil
import tempfile
from collections.abc import Callable, Iterator

from treefold_engine.errors import human_bytes, too_large
from treefold_workers.storage.location import unwritable

_PIECE_BYTES = 2**20


def built_on_disk(format: str, most_bytes: int, write: Callable[[str], None]) -> Iterator[bytes]:
    """The bytes of the file that `write` makes at the path that it is given."""
    if most_bytes > (free := shutil.disk_usage(tempfile.gettempdir()).free):
        raise too_large(
            f"The {format} file needs {human_bytes(most_bytes)} of temporary space, and {human_bytes(free)} "
            "is free. Download npy, which needs none, or give the job an 'output'.",
            "format",
        )
    try:
        with tempfile.TemporaryDirectory(prefix="treefold-") as folder:
            write(f"{folder}/file")
            file = open(f"{folder}/file", "rb")  # noqa: SIM115 (it outlives its name)
    except OSError as error:
        raise unwritable(f"the temporary {format} file", f"{error.strerror or error}.") from error
    with file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
