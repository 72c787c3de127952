"""`isel` and `sel`, resolved to positions and applied alike to every array of a job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treefold_engine.dtypes import I64
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.inputs import Dimensions
from treefold_engine.job import JobRequest
from treefold_engine.job.selection import ByPosition, PositionRange
from treefold_workers.binding.by_label import by_label
from treefold_workers.binding.frame import Frame
from treefold_workers.binding.labelled import LabelledArray
from treefold_workers.data.results.labels import Coordinate, descriptive
from treefold_workers.data.sources import arrange, select
from treefold_workers.data.sources.bounds import MIDPOINT
from treefold_workers.data.sources.protocol import Source
from treefold_workers.data.sources.views import Positions, compact


@dataclass(frozen=True)
class Selection:
    frame: Frame
    index: tuple[Positions, ...]
    """The positions taken from each of the source's axes. A single one drops its axis."""

    @cached_property
    def dimensions(self) -> Dimensions:
        dropped = frozenset(axis for axis, taken in enumerate(self.index) if isinstance(taken, int))
        return Dimensions(self.frame.dims, dropped)

    def cut(self, source: Source) -> Source:
        """Select from an array of the source's rank. Axes along which it broadcasts keep length 1."""
        index = tuple(
            taken if length == full else 0 if isinstance(taken, int) else range(1)
            for taken, length, full in zip(self.index, source.info.shape, self.frame.shape, strict=True)
        )
        return select(source, index)

    def remaining(self, axes: list[int]) -> tuple[int, ...]:
        """The selection's numbers for those of the source's axes that it keeps, ascending."""
        return self.dimensions.in_selection(sorted(set(axes) - self.dimensions.dropped), "isel")

    def coordinates(self, warnings: list[str]) -> dict[str, Coordinate]:
        coordinates = {}
        for name in self.frame.coordinate_names:
            try:
                array = self.frame.variable(name, "source")
            except TreefoldError as error:  # The numbers are still worth having.
                warnings.append(f"The result lacks the coordinate {brief(name)}. {error}")
                continue
            if (axes := _coordinate_axes(self.frame, array)) is not None:
                ordered = arrange(array.source, tuple(axes.index(axis) for axis in sorted(axes)))
                source = select(ordered, tuple(self.index[axis] for axis in sorted(axes)))
                coordinates[name] = Coordinate(source, self.remaining(axes), descriptive(array.attrs))
        return coordinates


def select_from(frame: Frame, job: JobRequest) -> Selection:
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
        axis, coordinate = _labelled_axis(frame, key, field)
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


def _labelled_axis(frame: Frame, key: str, field: str) -> tuple[int, LabelledArray]:
    """The axis that a dimension, or any coordinate along one, stands for, and the labels to select by."""
    if key.removesuffix(MIDPOINT) in frame.coordinate_names and key not in frame.dims:
        coordinate = frame.variable(key, field)
        axes = _coordinate_axes(frame, coordinate)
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


def _coordinate_axes(frame: Frame, coordinate: LabelledArray) -> list[int] | None:
    """The source's axis for each of a coordinate's; None if it does not label the source."""
    dims = coordinate.dims or ()
    if len(set(dims)) != len(coordinate.shape) or not set(dims) <= set(frame.dims):
        return None
    axes = [frame.dims.index(dim) for dim in dims]
    return axes if coordinate.shape == tuple(frame.shape[axis] for axis in axes) else None
