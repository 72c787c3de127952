"""`isel` and `sel`, resolved to positions and applied alike to every array of a job."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from treefold_engine.arrays.views import Positions, compact
from treefold_engine.dtypes import I64
from treefold_engine.errors import brief, invalid
from treefold_engine.inputs import Dimensions
from treefold_engine.job.model import Reducing
from treefold_engine.job.selection import ByPosition, PositionRange
from treefold_engine.labels.bounds import MIDPOINT
from treefold_engine.labels.by_label import by_label
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.logical.products import distinct


class Labelling(Protocol):
    """Dimensions, and coordinates to select by."""

    @property
    def dims(self) -> tuple[str, ...]: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def coordinate_names(self) -> list[str]: ...

    def variable(self, name: str, field: str) -> LabelledArray: ...


@dataclass(frozen=True)
class Selection:
    frame: Labelling
    index: tuple[Positions, ...]
    """The positions taken from each of the source's axes. A single one drops its axis."""

    @cached_property
    def dimensions(self) -> Dimensions:
        dropped = frozenset(axis for axis, taken in enumerate(self.index) if isinstance(taken, int))
        return Dimensions(self.frame.dims, dropped)

    @cached_property
    def wanted(self) -> dict[str, Positions]:
        """The positions along each dimension where something is left out or reversed."""
        sides = zip(distinct(self.frame.dims), self.index, self.frame.shape, strict=True)
        return {
            dim: taken
            for dim, taken, length in sides
            if not (isinstance(taken, range) and taken == range(length))
        }

    @cached_property
    def sizes(self) -> dict[str, int]:
        sides = zip(distinct(self.frame.dims), self.index, strict=True)
        return {dim: len(taken) for dim, taken in sides if not isinstance(taken, int)}


def select_from(frame: Labelling, job: Reducing) -> Selection:
    dimensions = Dimensions(frame.dims)
    chosen: dict[int, Positions] = {}

    def claim(axis: int, field: str) -> int:
        if axis in chosen:
            raise invalid(f"{brief(frame.dims[axis])} is selected twice. Select each dimension once.", field)
        return axis

    for key, positions in (job.isel or {}).items():
        field = f"isel.{key}"
        axis = claim(dimensions.in_source(key, field), field)
        chosen[axis] = by_position(positions, frame.dims[axis], frame.shape[axis], field)
    for key, labels in (job.sel or {}).items():
        field = f"sel.{key}"
        axis, coordinate = labelled_axis(frame, key, field)
        chosen[claim(axis, field)] = by_label(labels, coordinate, field)
    return Selection(frame, tuple(chosen.get(axis, range(length)) for axis, length in enumerate(frame.shape)))


def by_position(positions: ByPosition, dim: str, length: int, field: str) -> Positions:
    if isinstance(positions, PositionRange):
        if positions.step == 0:
            raise invalid("A step cannot be 0. Use 1 for every position, or -1 to reverse them.", field)
        return range(length)[positions.start : positions.stop : positions.step]
    if isinstance(positions, list):
        return compact(np.array([by_position(each, dim, length, field) for each in positions], I64))
    if not -length <= positions < length:
        remedy = f"Use {-length} to {length - 1}." if length else "It has no positions."
        raise invalid(f"Position {positions} is outside {brief(dim)}, of length {length}. {remedy}", field)
    return positions % length


def labelled_axis(frame: Labelling, key: str, field: str) -> tuple[int, LabelledArray]:
    """The axis that a dimension, or any coordinate along one, stands for, and the labels to select by."""
    if key.removesuffix(MIDPOINT) in frame.coordinate_names and key not in frame.dims:
        coordinate = frame.variable(key, field)
        axes = coordinate_axes(frame, coordinate)
        if axes is None or len(axes) != 1:
            raise invalid(f"{brief(key)} does not lie along one dimension. Use 'isel' or 'where'.", field)
        return axes[0], coordinate
    axis = Dimensions(frame.dims).in_source(key, field)
    dim = frame.dims[axis]
    if dim in frame.coordinate_names:
        coordinate = frame.variable(dim, field)
        if coordinate.shape == (frame.shape[axis],):
            return axis, coordinate
    raise invalid(f"The dimension {brief(dim)} has no coordinate to select by. Use 'isel'.", field)


def coordinate_axes(frame: Labelling, coordinate: LabelledArray) -> list[int] | None:
    """The source's axis for each of a coordinate's; None if it does not label the source."""
    dims = coordinate.dims or ()
    if len(set(dims)) != len(coordinate.shape) or not set(dims) <= set(frame.dims):
        return None
    axes = [frame.dims.index(dim) for dim in dims]
    return axes if coordinate.shape == tuple(frame.shape[axis] for axis in axes) else None
