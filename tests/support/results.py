"""Storing arrays as a result, as the tasks of a job would."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.chunking import box_of
from treefold_engine.metadata.model import Coordinate, Metadata
from treefold_engine.outputs import Kept, Output
from treefold_service.exports.served import ServedResult
from treefold_workers import results
from treefold_workers.storage import locate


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
    location: Path | str, outputs: Mapping[Output, np.ndarray], labels: Metadata | None = None, skipna=False
):
    for output, values in outputs.items():
        results.write_box(str(location), output, box_of(output.shape), values)
    results.write_metadata(str(location), tuple(outputs), labels or Metadata(), skipna)
    return served(str(location))


def store_one(location: Path | str, values, labels: Metadata | None = None, **fields):
    values = np.asarray(values)
    return store(location, {output_for(values, **fields): values}, labels)


def exported(result, name: str | None, format: str) -> bytes:
    return b"".join(result.export(name, format)[1])


def served(location, job_id=None):
    return ServedResult(locate(location), job_id)
