"""GeoTIFF files, as GDAL writes them."""

import numpy as np
import rasterio

TRANSFORM = rasterio.Affine(10, 0, 499_980, 0, -10, 5_300_040)
UTM = "EPSG:32633"


def bands(count=3, dtype="uint16", shape=(50, 70), seed=0):
    values = np.random.default_rng(seed).uniform(1, 120, (count, *shape))
    return values.astype(dtype)


def write_scene(path, values, mask=None, properties=(), tags=(), **options):
    count, height, width = values.shape
    usual = {"driver": "GTiff", "crs": UTM, "transform": TRANSFORM, "dtype": values.dtype}
    with rasterio.open(path, "w", count=count, height=height, width=width, **usual | options) as file:
        file.write(values)
        file.update_tags(**dict(tags))
        for name, value in dict(properties).items():
            setattr(file, name, value)
        if mask is not None:
            file.write_mask(mask)
