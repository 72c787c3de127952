"""Opening sources, and holding what they read to an array in memory."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pytest
import xarray as xr

from treefold_engine.arrays.decoded import read_decoded
from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import select
from treefold_engine.errors import TreefoldError
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.dates import as_objects, is_cf_duration, is_cf_time
from treefold_engine.labels.variable import Variable
from treefold_workers.sources import open_source
from treefold_workers.storage import Access


def opened(root: object, uri: str | list[str], **options) -> Variable:
    return open_source(StoredSource(uri=uri, **options), Access((str(root),)), "source")


def values_of(root: object, uri: str | list[str], **options) -> np.ndarray:
    return read_decoded(opened(root, uri, **options).source)[0]


@contextmanager
def refused(code: str, *words: str) -> Iterator[None]:
    with pytest.raises(TreefoldError) as caught:
        yield
    assert caught.value.code == code, caught.value.detail
    for word in words:
        assert word in caught.value.detail


def sample(shape: tuple[int, ...], dtype: object = "float32", seed: int = 0) -> np.ndarray:
    numbers = np.random.default_rng(seed).integers(0, 100, shape)
    return np.asarray(numbers % 2 if np.dtype(dtype).kind == "b" else numbers).astype(dtype)


def random_range(rng: np.random.Generator, start: int, stop: int) -> range:
    first, last = sorted(rng.integers(start, stop, 2).tolist())
    return range(first, last + 1)


def assert_boxes_agree(source: Source, expected: np.ndarray, count: int = 12, seed: int = 0) -> None:
    """Random boxes in one pass, some twice in a row, as a task would ask for them."""
    rng = np.random.default_rng(seed)
    spans = [[span for span in pairwise(axis.seams) if span[0] < span[1]] for axis in source.info.chunks]
    boxes = []
    for _ in range(count if expected.size else 0):
        box = tuple(random_range(rng, *each[rng.integers(len(each))]) for each in spans)
        boxes += [box] * rng.integers(1, 3)
    for box, block in zip(boxes, source.blocks(boxes), strict=True):
        assert block.values.flags.aligned
        assert block.values.shape == tuple(map(len, box))
        assert (block.values == expected[np.ix_(*box)]).all()


def assert_reads(source: Source, expected: np.ndarray, count: int = 12) -> None:
    """A source with nothing to decode gives `expected`: whole, in boxes, and in steps."""
    source = pickle.loads(pickle.dumps(source))
    assert source.info.shape == expected.shape
    assert source.info.dtype == (expected.dtype if expected.dtype.isnative else expected.dtype.newbyteorder())
    assert (read_decoded(source)[0] == expected).all()
    assert_boxes_agree(source, expected, count)
    steps = [slice(None, None, step) for step in (2, -3, 5, -1)[: expected.ndim]]
    stepped = select(source, tuple(range(n)[step] for n, step in zip(expected.shape, steps, strict=True)))
    assert_boxes_agree(stepped, expected[tuple(steps)], count // 3)


def loaded(variable) -> xr.Variable:
    """The labels as xarray would give them."""
    times = variable.times() if is_cf_time(variable.attrs) or is_cf_duration(variable.attrs) else None
    return xr.Variable(variable.dims, variable.labels().values if times is None else as_objects(times))


def netcdf(path, **variables) -> dict:
    """Writes name=(dims, stored values, attributes) as they are, and gives the source for `v`."""
    import netCDF4

    with netCDF4.Dataset(path, "w") as file:
        for name, (dims, values, *attrs) in variables.items():
            values, attrs = np.asarray(values), dict(*attrs)
            for dim, size in zip(dims.split(), values.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, size)
            is_text = values.dtype.kind == "U"
            variable = file.createVariable(
                name, str if is_text else values.dtype, dims.split(), fill_value=attrs.pop("_FillValue", None)
            )
            variable[...] = values.astype(object) if is_text else values
            variable.setncatts(attrs)
    return {"uri": path.name, "variable": "v"}


def geotiff(path, values, row=0, column=0, nodata=None, **properties):
    """Pixels of 30 m, from a row and column of one lattice. `properties` are rasterio's, such as `scales`."""
    import rasterio

    values = np.asarray(values)
    values = values if values.ndim == 3 else values[None]
    count, height, width = values.shape
    place = rasterio.Affine(30, 0, 500000 + 30 * column, 0, -30, 4000000 - 30 * row)
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, "EPSG:32633", place, values.dtype, nodata
    ) as file:
        file.write(values)
        for name, value in properties.items():
            setattr(file, name, value)
    return path
