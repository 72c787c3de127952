"""GeoTIFF, cloud-optimised or not. Each band is a variable on `y` and `x`."""

from treefold_workers.formats.geotiff.scene import GeoTiff

__all__ = ["GeoTiff"]
