"""Where arrays live: storage, the readers of sources, and results. It knows nothing of kernels."""
