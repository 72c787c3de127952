"""Binding a job to its data: opening, selecting and aligning its sources, and finding its groups."""

from treefold_engine.binding.bound import Bound, bind

__all__ = ["Bound", "bind"]
