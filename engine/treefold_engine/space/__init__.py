"""Geometry: from grids, points and polygons to the pairs of a sparse reduction. It sees no labels' names."""
