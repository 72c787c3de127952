"""What an array's attributes mean for its values. docs/sources.md ends with the rules."""

from treefold_workers.data.sources.cf.attributes import is_used_up
from treefold_workers.data.sources.cf.decoding import source_for

__all__ = ["is_used_up", "source_for"]
