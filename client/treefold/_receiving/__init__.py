"""From what the service sends to Python values and files."""
