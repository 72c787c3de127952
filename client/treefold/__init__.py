"""The Treefold SDK."""
