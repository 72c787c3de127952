"""The real paths of local files that a job may read, found once for each folder."""

import os

from treefold_engine.errors import TreefoldError
from treefold_workers.storage.local import LocalPath
from treefold_workers.storage.location import Location
from treefold_workers.storage.paths import holds
from treefold_workers.storage.sandbox import Sandbox


class RealPaths:
    """Whoever opens such a path must make sure that no link has come to lie on its way since."""

    def __init__(self) -> None:
        self._folders: dict[tuple[str, Sandbox | None], str | None] = {}

    def of_file(self, location: Location) -> str | None:
        if not isinstance(location, LocalPath):
            return None
        (folder, _, name), sandbox = location.path.rpartition("/"), location.sandbox
        if (folder, sandbox) not in self._folders:
            # A folder whose first file is a link probably has more.
            self._folders[folder, sandbox] = None if os.path.islink(location.path) else _real(location.parent)
        real = self._folders[folder, sandbox]
        if real is None or (sandbox and sandbox.may_hide(name)):
            return _real(location)
        return f"{real}/{name}"

    def of_tree(self, folder: Location) -> str | None:
        """Of a folder in which nothing is hidden, at any depth."""
        if not isinstance(folder, LocalPath) or (real := _real(folder)) is None:
            return None
        hidden = folder.sandbox.hidden if folder.sandbox else ()
        return None if any(holds(real, each) for each in hidden) else real


def _real(location: LocalPath) -> str | None:
    try:
        return os.path.realpath(location.path) if location.sandbox is None else location._real()
    except TreefoldError:
        return None
