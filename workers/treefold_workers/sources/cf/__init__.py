"""What an array's attributes mean for its values. docs/sources.md ends with the rules."""

from treefold_engine.labels.cf_attributes import Role, holds_booleans, is_used_up
from treefold_workers.sources.cf.decoding import source_for
from treefold_workers.sources.cf.packing import unit_conversion

__all__ = ["Role", "holds_booleans", "is_used_up", "source_for", "unit_conversion"]
