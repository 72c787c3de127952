"""From Python values to what the service reads."""
