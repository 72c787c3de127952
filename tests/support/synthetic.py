"""Plans for sources that exist only as metadata."""

import math

import numpy as np

from treefold_engine.chunking import AxisChunks
from treefold_engine.inputs import ArrayInfo, Dimensions, Grouping, Inputs
from treefold_engine.job import parse_job
from treefold_engine.planning import make_plan
from treefold_engine.settings import PlanSettings


def plan_for(shape, chunks=None, dtypes=("float32",), codes=None, settings=None, **job):
    """`codes` are the groups along the first axis."""
    chunks = chunks or shape
    axes = tuple(map(AxisChunks.regular, shape, chunks))
    operands = tuple(
        ArrayInfo(shape, d, axes, d.itemsize, math.prod(chunks) * d.itemsize) for d in map(np.dtype, dtypes)
    )
    grouping = None if codes is None else Grouping("group", (0,), int(codes.max()) + 1, codes)
    inputs = Inputs(Dimensions(("time", "lat", "lon", "depth")[: len(shape)]), operands, grouping=grouping)
    return make_plan(parse_job({"source": "unused", **job}), inputs, PlanSettings(**settings or {}))
