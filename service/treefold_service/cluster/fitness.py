"""Whether a worker can run this service's jobs."""

from dataclasses import dataclass
from functools import cache

import treefold_engine
from treefold_engine.errors import TreefoldError


class UnfitWorkerError(Exception):
    """A task reached a worker that the service had not yet looked at."""


@dataclass(frozen=True)
class Expectations:
    version: str
    roots: tuple[str, ...]
    storage: str
    marker: str
    """A file that the service wrote to its storage. A folder of the same name on another disk lacks it."""

    def problem(self) -> str | None:
        """Why this process falls short, and the remedy."""
        if treefold_engine.__version__ != self.version:
            return (
                f"It runs Treefold {treefold_engine.__version__} and the service runs {self.version}. "
                "Install the same version on both."
            )
        from treefold_workers.storage import locate

        for root in self.roots:
            try:
                if not locate(root).is_dir() and "://" not in root:  # An empty S3 prefix is no folder.
                    return f"It cannot see the root {root}. Mount it there under the same path."
            except TreefoldError as error:
                return f"It cannot see the root {root}. {error.detail}"
        try:
            if not (locate(self.storage) / self.marker).exists():
                return (
                    f"It cannot see the service's storage {self.storage}. Give the service a --storage that "
                    "every worker has under the same path, or a bucket."
                )
        except TreefoldError as error:
            return f"It cannot see the service's storage {self.storage}. {error.detail}"
        return None


@cache
def require(expectations: Expectations) -> None:
    """Only success is cached, so that a worker recovers when its mount appears."""
    if problem := expectations.problem():
        raise UnfitWorkerError(problem)
