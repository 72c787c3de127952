"""xarray's own objects over the lazy array: opening them, running them, and the `.treefold` accessor."""
