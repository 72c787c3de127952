"""A job's tasks on one core, from an array in memory to arrays in memory: the kernels, without any I/O."""

from unittest.mock import patch

import numpy as np

from tests.support.synthetic import prepared_for
from treefold_engine.arrays.boxes import contiguous_chunks
from treefold_engine.arrays.source import Block
from treefold_engine.chunking import AxisChunks
from treefold_engine.dtypes import native
from treefold_engine.inputs import ArrayInfo, Decoding
from treefold_engine.planning import Bundle
from treefold_workers.compute.devices.view import element_strides, memory_order
from treefold_workers.tasks import storing
from treefold_workers.tasks.bundles import BundleRun
from treefold_workers.tasks.dispatch import run
from treefold_workers.tasks.thread_pool import shared_pool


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


class Job:
    def __init__(self, values, op, **fields):
        self.prepared = prepared_for([InMemory(values)], op=op, **fields)
        self.plan = self.prepared.plan
        (tasks,) = self.plan.outline.waves
        self.bundle = Bundle(dict(enumerate(tasks)))

    def __call__(self):
        pieces = []
        keep = patch.object(
            storing, "store", lambda work, node, box, block: pieces.append((box, block.values))
        )
        with keep, patch.object(storing, "describe_if_first", lambda work: None):
            running = BundleRun(self.plan, self.bundle, {}, self._run, lambda: None)
            running.start(shared_pool(1), [-position for position in self.bundle.tasks])
            running.wait(600)
        assert not any(report.further for report in running.result().values())
        return pieces

    def _run(self, task, inputs, checkpoint):
        return run(self.prepared, task, "", inputs, checkpoint)

    def result(self):
        (output,) = self.plan.outputs
        whole = np.empty(output.shape, output.dtype)
        for box, values in self():
            whole[tuple(slice(span.start, span.stop) for span in box)] = values
        return whole
