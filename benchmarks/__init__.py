"""Benchmarks: `make bench`, or `python -m benchmarks SUITE...`. Each checks its answers."""
