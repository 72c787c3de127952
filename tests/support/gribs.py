"""GRIB files, as ecCodes writes them."""

import eccodes
import numpy as np

SHAPE = (5, 8)
GRID = {
    "Ni": 8,
    "Nj": 5,
    "latitudeOfFirstGridPointInDegrees": 60.0,
    "latitudeOfLastGridPointInDegrees": 20.0,
    "longitudeOfFirstGridPointInDegrees": 350.0,
    "longitudeOfLastGridPointInDegrees": 25.0,
    "iDirectionIncrementInDegrees": 5.0,
    "jDirectionIncrementInDegrees": 10.0,
}


def message(sample="regular_ll_pl_grib2", grid=GRID, values=None, seed=0, gaps=False, packing=None, **keys):
    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in {**grid, "dataDate": 20200101, "dataTime": 0, "bitsPerValue": 16, **keys}.items():
        eccodes.codes_set(handle, key, value)
    random = np.random.default_rng(seed)
    if values is None:
        count = grid["Ni"] * grid["Nj"] if "Ni" in grid else eccodes.codes_get(handle, "numberOfDataPoints")
        values = random.normal(280, 10, count)
    if gaps:
        eccodes.codes_set(handle, "bitmapPresent", 1)
        values = np.where(random.random(values.shape) < 0.3, 9999, values)
    eccodes.codes_set_values(handle, np.ravel(values).astype(float))
    if packing:
        eccodes.codes_set(handle, "packingType", packing)
        assert eccodes.codes_get(handle, "packingType").startswith(packing)
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def flat(value, **keys):
    """A field that holds one value."""
    return message(values=np.full(SHAPE, value), **keys)
