"""A patch of input laid out at its padded positions, with padding and holes marked as left out."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import add, and_
from typing import NamedTuple

import numpy as np

from treefold_engine.chunking import Box, shape_of
from treefold_engine.dtypes import BOOL, I64, Array, DType, has_nan
from treefold_engine.expr.functions import TRUE, isnan, not_a_value, where
from treefold_engine.expr.nodes import Expr, var
from treefold_engine.planning.windows import Sweeps
from treefold_engine.reducers.reducer import INDEX, VALID, State, operand
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.devices.device import Device
from treefold_workers.compute.kernels.feed import Feed
from treefold_workers.compute.kernels.states import dtypes_of
from treefold_workers.compute.kernels.window import tap_numbers


class Holding(NamedTuple):
    dtypes: tuple[DType, ...]
    skipna: bool
    masked: bool


@lru_cache
def _held(holding: Holding) -> tuple[State, State, Expr]:
    """What the buffer's fields are called, what is written to them, and which elements are then valid."""
    first, *others = operands = tuple(operand(*each) for each in enumerate(holding.dtypes))
    if holding.skipna and has_nan(first.dtype):
        return operands, (where(VALID, first, not_a_value(first.dtype)), *others), ~isnan(first)
    if holding.skipna or holding.masked:
        present = var("present", BOOL)
        return (*operands, present), (*operands, VALID), present
    return operands, operands, TRUE


def lay_out(
    device: Device, sweeps: Sweeps, padded: Box, blocks: Iterable[tuple[Box, Feed]], holding: Holding
) -> Feed:
    """Decode blocks into one buffer. Whatever else it holds is masked, or reaches no wanted output."""
    variables, written, valid = _held(holding)
    buffer = device.allocate(dtypes_of(variables), shape_of(padded), reuse="patch")
    spread = [
        stride * window.base_dilation for stride, window in zip(buffer.strides, sweeps.windows, strict=True)
    ]
    for box, feed in blocks:
        corner = (
            w.low + span.start * w.base_dilation - p.start
            for w, span, p in zip(sweeps.windows, box, padded, strict=True)
        )
        loop = Loop(feed.inputs, feed.scalars, emit=feed.express(written))
        device.launch(
            loop, shape_of(box), [*feed.views, buffer.at(corner).strided(spread)], scalars=feed.scalar_bits
        )

    feed, inside = Feed((variables,), (buffer,), ()), []
    for axis, (window, span) in enumerate(zip(sweeps.windows, padded, strict=True)):
        cells = window.cells(span)
        is_cell = np.zeros(len(span), BOOL)
        if len(cells) < len(span):
            is_cell[
                max(0, window.low + cells.start * window.base_dilation - span.start) :: window.base_dilation
            ][: len(cells)] = True
            inside.append(var(f"inside{axis}", BOOL))
            feed = feed.reading(inside[-1], device.upload(along(axis, len(padded), is_cell)))
    return _redefined(feed, VALID, reduce(and_, inside, valid))


def with_positions(device: Device, sweeps: Sweeps, padded: Box, feed: Feed) -> Feed:
    """Give `index` a value that is the tap's number plus a constant of the window: see `window_origins`."""
    terms = []
    for axis, (window, weight) in enumerate(zip(sweeps.windows, tap_numbers(sweeps), strict=True)):
        if window.size > 1:
            terms.append(var(f"position{axis}", I64))
            positions = np.arange(padded[axis].start, padded[axis].stop) // window.dilation * weight
            feed = feed.reading(terms[-1], device.upload(along(axis, len(padded), positions)))
    return _redefined(feed, INDEX, reduce(add, terms))


def window_origins(sweeps: Sweeps, outputs: Box) -> Array:
    """What `with_positions` adds to the tap numbers of each output."""
    total = np.zeros((), I64)
    for axis, (window, weight) in enumerate(zip(sweeps.windows, tap_numbers(sweeps), strict=True)):
        starts = np.arange(outputs[axis].start, outputs[axis].stop) * window.stride // window.dilation
        positions = (starts if window.size > 1 else starts[:1] * 0) - window.first_tap
        total = total + along(axis, len(outputs), positions) * weight
    return total


def along(axis: int, rank: int, values: Array) -> Array:
    return values.reshape([-1 if each == axis else 1 for each in range(rank)])


def _redefined(feed: Feed, variable: Expr, value: Expr) -> Feed:
    return feed._replace(substitutions=tuple((dict(feed.substitutions or ()) | {variable: value}).items()))
