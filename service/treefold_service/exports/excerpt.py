"""A box of an output: the part that someone is looking at."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treefold_engine.arrays.boxes import slabs, slices_of
from treefold_engine.chunking import Box, box_of, ceil_div, shape_of
from treefold_engine.dtypes import Array
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.labels.dates import is_cf_time
from treefold_engine.labels.label_text import as_text
from treefold_service.exports.landmarks import axes_of, labelling, telling
from treefold_workers.results.layout import ResultArray
from treefold_workers.results.stored_output import StoredOutput

MOST_CELLS = 20_000

_SPAN = re.compile(r"([0-9]{1,19}):([0-9]{1,19})")


@dataclass(frozen=True)
class Excerpt:
    output: StoredOutput
    box: Box

    @classmethod
    def of(cls, output: StoredOutput, box: str | None = None) -> Excerpt:
        """`box` has `start:stop` for each dimension. Without it, the excerpt is the whole."""
        if not box:
            return cls(output, box_of(output.shape))
        spans = [_SPAN.fullmatch(part.strip()) for part in box.split(",")]
        ranges = tuple(range(int(span[1]), int(span[2])) for span in spans if span)
        is_complete = len(ranges) == len(spans) == len(output.shape)
        if not is_complete or not all(
            r.start < r.stop <= n for r, n in zip(ranges, output.shape, strict=True)
        ):
            whole = ",".join(f"0:{length}" for length in output.shape)
            raise invalid(
                f"The box {brief(box)} is no part of {brief(output.name)}, the whole of which is {whole!r}. "
                "Give start:stop for each dimension.",
                "box",
            )
        return cls(output, ranges)

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.box)

    def labels(self, axis: int, name: str | None) -> list[str]:
        return list(map(str, self.box[axis])) if name is None else self._texts(name)

    def _texts(self, name: str) -> list[str]:
        """A coordinate's labels in the box, in the order of the output's cells."""
        axes, coordinate = axes_of(self.output, name), self.output.coordinates[name]
        labels = coordinate.read(tuple(self.box[axis] for axis in axes))
        return as_text(labels.transpose(np.argsort(axes)), coordinate.attrs)

    def table(self) -> dict[str, Any]:
        if (cells := math.prod(max(1, length) for length in self.shape)) > MOST_CELLS:
            raise too_large(
                f"The box has {cells:,} cells, and a table holds {MOST_CELLS:,}. "
                "Give a smaller `box`, or download the output."
            )
        output, array = self.output, self.output.array
        names = [labelling(output, axis) for axis in range(len(self.box))]
        others = [name for name in telling(output) if name not in names]
        return {
            "names": [name or dim for name, dim in zip(names, output.dims, strict=True)],
            "labels": [self.labels(axis, name) for axis, name in enumerate(names)],
            "others": {
                name: {"axes": sorted(axes_of(output, name)), "labels": self._texts(name)} for name in others
            },
            "cells": as_text(array.read(self.box), array.attrs),
            "units": None if is_cf_time(array.attrs) else array.attrs.get("units"),
        }


def sampled(array: ResultArray, box: Box, steps: Sequence[int]) -> Array:
    """`array[box][::step, ...]`, read in bounded memory."""
    shape = shape_of(box)
    sample = np.empty([ceil_div(n, step) for n, step in zip(shape, steps, strict=True)], array.dtype)
    for slab in slabs(shape, 2**21):
        places = [range(ceil_div(r.start, s), ceil_div(r.stop, s)) for r, s in zip(slab, steps, strict=True)]
        if all(places):
            taken = tuple(slice(-r.start % s, None, s) for r, s in zip(slab, steps, strict=True))
            sample[slices_of(tuple(places))] = array.read(within(box, slab))[taken]
    return sample


def within(box: Box, part: Box) -> Box:
    """The array's positions for a part that is counted from the box's corner."""
    return tuple(whole[span.start : span.stop] for whole, span in zip(box, part, strict=True))
