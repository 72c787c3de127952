"""What a result says of its outputs: their coordinates, bounds and attributes."""
