"""A job's steps on one core, from an array in memory to arrays in memory: the kernels, without any I/O."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from treefold_engine.chunking import AxisChunks
from treefold_engine.dtypes import native
from treefold_engine.inputs import ArrayInfo, Decoding, Dimensions, Inputs
from treefold_engine.job import parse_job
from treefold_engine.planning import Report, make_plan
from treefold_engine.settings import PlanSettings
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.devices.view import element_strides, memory_order
from treefold_workers.data.sources.layouts.layout import contiguous_chunks
from treefold_workers.data.sources.protocol import Block
from treefold_workers.tasks.dispatch import STEPS
from treefold_workers.tasks.task import Task


class InMemory:
    """Cut as a .npy file of the same array would be."""

    def __init__(self, values):
        self.values, dtype = values, native(values.dtype)
        chunks = contiguous_chunks(values.shape, values.itemsize, memory_order(element_strides(values)))
        self.info = ArrayInfo(
            values.shape, dtype, tuple(map(AxisChunks.regular, values.shape, chunks)), values.itemsize, 0
        )

    def blocks(self, boxes):
        for box in boxes:
            yield Block(
                self.values[tuple(slice(span.start, span.stop) for span in box)], Decoding(self.info.dtype)
            )


@dataclass
class _Keeping(Task):
    tiles: list = field(default_factory=list)

    def write(self, values, doubtful=None):
        assert doubtful is None
        self.tiles.append((self.step.tile, values))
        return Report()


class Job:
    def __init__(self, values, op, **fields):
        source = InMemory(values)
        inputs = Inputs(Dimensions(tuple(f"dim_{axis}" for axis in range(values.ndim))), (source.info,))
        self.plan = make_plan(parse_job({"source": "memory", "op": op, **fields}), inputs, PlanSettings())
        self.bound = SimpleNamespace(operands=(source,), weights=None, where=None, groups=None)
        self.steps = self.plan.stage().steps

    def __call__(self):
        tiles, handed = [], []
        for step in self.steps:
            task = _Keeping(self.bound, self.plan, step, "", Cpu(), lambda: None, tiles=tiles)
            handed.append(STEPS[step.kind](task, *(handed[earlier].value for earlier in step.inputs)))
        return tiles

    def result(self):
        (output,) = self.plan.outputs
        whole = np.empty(output.shape, output.dtype)
        for tile, values in self():
            box, placed = self.plan.layout.place(tile, values[output.name])
            whole[tuple(slice(span.start, span.stop) for span in box)] = placed
        return whole
