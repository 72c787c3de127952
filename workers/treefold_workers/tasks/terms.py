"""A block of a reduction's elements as host arrays, and the same as a feed for kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from treefold_engine.arrays.evaluation import Evaluator
from treefold_engine.arrays.source import Block
from treefold_engine.chunking import Box
from treefold_engine.dtypes import Array
from treefold_engine.logical.reductions import Reduction
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels.feed import Feed, RawTerm, elements
from treefold_workers.compute.kernels.fold import labelled


class BlockTerms(NamedTuple):
    """Each array has the frame's axes, of length 1 where it broadcasts."""

    reduction: Reduction
    blocks: list[Block]
    labels: list[Array]

    @classmethod
    def of(cls, evaluator: Evaluator, reduction: Reduction, box: Box) -> BlockTerms:
        dims = reduction.elements.dims
        blocks = [evaluator.aligned(term, dims, box) for term in reduction.elements.terms]
        return cls(
            reduction, blocks, [evaluator.aligned(key.node, dims, box).values for key in reduction.keys]
        )

    def changed(self, change: Callable[[Array], Array]) -> BlockTerms:
        blocks = [block._replace(values=change(block.values)) for block in self.blocks]
        return BlockTerms(self.reduction, blocks, list(map(change, self.labels)))

    def feed(self, device: Device, groups: Box = ()) -> Feed:
        raw = [RawTerm(device.upload(values), decoding) for values, decoding, _ in self.blocks]
        feed = elements(self.reduction.elements.formula, raw)
        return labelled(feed, [device.upload(each) for each in self.labels], groups)
