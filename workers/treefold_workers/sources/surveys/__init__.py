"""Opening thousands of files of one kind: each in one visit, in several processes, and only once."""

from treefold_workers.sources.surveys.series import Series

__all__ = ["Series"]
