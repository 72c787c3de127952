"""Binding a job to files in a folder, and reading back what tasks would see."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from treefold_engine.arrays.evaluation import Computed
from treefold_engine.arrays.views import arrange
from treefold_engine.binding import arrays, bind
from treefold_engine.errors import TreefoldError
from treefold_engine.job import parse_job
from treefold_engine.labels import agreement, classes
from treefold_engine.logical import takes
from treefold_workers.storage import Access
from treefold_workers.tasks.catalog import StorageCatalog


def bound(root: Path, source, access: dict | None = None, **fields) -> SimpleNamespace:
    """What a plain job's one reduction takes in, each array with the axes of the selection."""
    op = "cov" if isinstance(source, list) else "mean" if "weights" in fields else "count"
    job = parse_job({"source": source, "op": op, **fields})
    access = Access((str(root),), **access or {})
    made = pickle.loads(pickle.dumps(bind(job, StorageCatalog(access), access.limits)))
    reduction = made.products[0].node.reduction
    elements = reduction.elements

    def lined_up(node):
        places = (node.dims.index(dim) if dim in node.dims else None for dim in elements.dims)
        return arrange(Computed.of(node, made.sources), tuple(places))

    return SimpleNamespace(
        dims=tuple(map(str, elements.dims)),
        shape=elements.shape,
        operands=[lined_up(node) for node in elements.operands],
        weights=elements.weights and lined_up(elements.weights),
        where=elements.mask and lined_up(elements.mask),
        groups=lined_up(reduction.keys[0].node) if reduction.keys else None,
        keys=reduction.keys,
        product=made.products[0],
        labels=made.labels[0],
        warnings=made.warnings,
    )


def limit_tables(monkeypatch, elements: int) -> None:
    """Labels of more elements than this are then streamed, as very large ones are."""
    for module in (takes, agreement, arrays, classes):
        monkeypatch.setattr(module, "MOST_IN_TABLE", elements)


def refusal(root: Path, source, code="invalid_request", **fields) -> str:
    with pytest.raises(TreefoldError) as error:
        bound(root, source, **fields)
    assert error.value.code == code, error.value.detail
    assert error.value.field
    return error.value.detail


def save(root: Path, name: str, data: xr.Dataset | xr.DataArray, variable: str = "v") -> dict:
    dataset = data if isinstance(data, xr.Dataset) else data.to_dataset(name=variable)
    if name.endswith(".zarr"):
        dataset.to_zarr(root / name, zarr_format=2)
    else:
        dataset.to_netcdf(root / name, engine="h5netcdf")
    return {"uri": name, "variable": variable}


def inline(values, dims=None, **coords) -> dict:
    values = np.asarray(values)
    labelled = {} if dims is None else {"dims": list(dims), "coords": coords}
    return {"data": values.tolist(), "dtype": values.dtype.name, **labelled}


def reanalysis(calendar="standard", days=800, step="5D", seed=0) -> xr.Dataset:
    """Latitudes descend and are float32, as in many reanalyses."""
    rng = np.random.default_rng(seed)
    time = xr.date_range("1999-11-20", periods=days // 5, freq=step, calendar=calendar)
    lat, lon = np.float32([60.1, 30.2, 0.3, -30.4, -60.5]), np.arange(0, 360, 60)
    values = rng.normal(280, 10, (len(time), 5, 6))
    values[rng.random(values.shape) < 0.1] = np.nan
    basin = rng.choice([1.0, 2.0, 7.0, np.nan], (6, 5))
    return xr.Dataset(
        {"v": (("time", "lat", "lon"), values, {"units": "K"}), "basin": (("lon", "lat"), basin)},
        {
            "time": time,
            "lat": lat,
            "lon": lon,
            "zone": ("lat", ["north", "north", "tropic", "south", "south"]),
        },
    )
