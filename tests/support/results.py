"""Storing arrays as a result, as the tasks of a job would."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from treefold_engine.chunking import box_of
from treefold_engine.outputs import Kept, Output
from treefold_workers.data import results
from treefold_workers.data.results import Coordinate, Labels
from treefold_workers.data.sources import array_source


def output_for(values, name="mean", dims=None, origins=None, chunks=None, op="mean", unit_power=1) -> Output:
    rank = values.ndim
    return Output(
        name,
        op,
        values.dtype,
        values.shape,
        tuple(dims or (f"dim_{axis}" for axis in range(rank))),
        tuple(origins or map(Kept, range(rank))),
        tuple(chunks or values.shape),
        unit_power,
    )


def coordinate(values, *axes: int, **attrs: str) -> Coordinate:
    return Coordinate(array_source(np.asarray(values)), axes, attrs)


def store(
    location: Path | str, outputs: Mapping[Output, np.ndarray], labels: Labels | None = None, skipna=False
):
    for output, values in outputs.items():
        results.write_box(str(location), output, box_of(output.shape), values)
    results.write_metadata(str(location), tuple(outputs), labels or Labels(), skipna)
    return results.open_result(str(location))


def store_one(location: Path | str, values, labels: Labels | None = None, **fields):
    values = np.asarray(values)
    return store(location, {output_for(values, **fields): values}, labels)


def exported(result, name: str | None, format: str) -> bytes:
    return b"".join(result.export(name, format)[1])
