"""What runs on a worker: it reads sources, folds them, and writes results."""
