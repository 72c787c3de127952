"""Where a location may lead: under a root, and into nothing that is hidden."""

import posixpath
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from treefold_workers.storage.paths import caseless, holds, holds_by_name, identity_of, upwards


@dataclass(frozen=True)
class Sandbox:
    """It holds real paths, or URLs."""

    roots: tuple[str, ...]
    hidden: tuple[str, ...] = ()

    def admits(self, url: str) -> bool:
        if not url.startswith("/"):
            is_hidden = any(holds(folder, url) for folder in self.hidden)
            return not is_hidden and any(holds(root, url) for root in self.roots)
        if any(holds_by_name(folder, url) for folder in self.hidden):
            return False
        for place in upwards(url):
            if place in self._open_roots:
                return True
            if (is_open := self._by_identity.get(identity_of(place))) is not None:
                return is_open
        return any(holds_by_name(root, url) for root in self._open_roots)

    def may_hide(self, name: str) -> bool:
        """A quick test for an entry of a folder."""
        return caseless(name) in self._hidden_names

    @cached_property
    def _hidden_names(self) -> set[str]:
        return {caseless(posixpath.basename(folder)) for folder in self.hidden}

    @cached_property
    def _open_roots(self) -> set[str]:
        return {root for root in self.roots if not any(holds(folder, root) for folder in self.hidden)}

    @cached_property
    def _by_identity(self) -> dict[Hashable, bool]:
        return {identity_of(place): place in self._open_roots for place in (*self.roots, *self.hidden)}

    def __getstate__(self) -> dict[str, Any]:
        """Another machine has other numbers for the same disks."""
        return {"roots": self.roots, "hidden": self.hidden}
