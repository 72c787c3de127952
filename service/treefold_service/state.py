"""The state folder: one service's lock, job store and generated token."""

import fcntl
import os
import secrets
import shutil
import tempfile
from pathlib import Path

from treefold_engine.errors import TreefoldError, invalid


class StateFolder:
    def __init__(self, path: Path | None) -> None:
        """Without a path, a temporary folder that `release` removes."""
        self.temporary = path is None
        self.path = (path or Path(tempfile.mkdtemp(prefix="treefold-"))).expanduser().absolute()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise invalid(f"Cannot use {self.path} as the state folder: {error.strerror}.", "state") from None
        try:
            # The system releases it however the process ends.
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise TreefoldError(
                "conflict",
                f"Another Treefold service is using the state folder {self.path}. "
                "Stop it, or give this one another --state.",
            ) from None

    @property
    def database(self) -> Path:
        return self.path / "jobs.sqlite"

    def token(self) -> str:
        """Generated on the first start, and the same ever after."""
        file = self.path / "token"
        if not file.exists() or not file.read_text().strip():
            file.touch(mode=0o600)
            file.write_text(new_token() + "\n")
        return file.read_text().strip()

    def release(self) -> None:
        if self.temporary:
            shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def new_token() -> str:
    return secrets.token_hex(24)
