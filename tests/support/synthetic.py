"""Plans for arrays that exist only as metadata, or only in memory."""

import math
from dataclasses import dataclass

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding.catalog import of_array
from treefold_engine.chunking import AxisChunks
from treefold_engine.inputs import ArrayInfo
from treefold_engine.job import parse_job
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.labels.variable import GivenVariable
from treefold_engine.settings import Limits, PlanSettings
from treefold_workers.tasks.prepared import prepare_from


@dataclass(frozen=True)
class Unread:
    info: ArrayInfo

    @classmethod
    def of(cls, shape, chunks, dtype="float32"):
        dtype, axes = np.dtype(dtype), tuple(map(AxisChunks.regular, shape, chunks))
        return cls(ArrayInfo(shape, dtype, axes, dtype.itemsize, math.prod(chunks) * dtype.itemsize))


class GivenCatalog:
    """Each source's `uri` is the name of one of the variables."""

    history = ""

    def __init__(self, variables):
        self._variables, self.warnings = variables, []

    def array(self, spec, field, as_labels=False):
        variable = self._variables[spec.uri]
        return LabelledArray(variable, variable.source, variable.attrs)

    def contents(self, spec, field):
        return of_array(self.array(spec, field))


def prepared_for(sources, dims=None, codes=None, settings=None, **job):
    """`codes` are the groups along the first axis."""
    variables = {f"x{n}": GivenVariable("x", None, source, dims, {}) for n, source in enumerate(sources)}
    job["source"] = list(variables)
    if codes is not None:
        variables["codes"] = GivenVariable("codes", None, array_source(codes), None, {})
        job["groupby"] = {"labels": "codes", "axis": 0}
    return prepare_from(parse_job(job), GivenCatalog(variables), Limits(), PlanSettings(**settings or {}))


def plan_for(shape, chunks=None, dtypes=("float32",), **job):
    sources = [Unread.of(shape, chunks or shape, dtype) for dtype in dtypes]
    return prepared_for(
        sources, ["time", "lat", "lon", "depth"][: len(shape)], **{"skipna": False, **job}
    ).plan
