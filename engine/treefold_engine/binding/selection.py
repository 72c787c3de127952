"""`isel` and `sel`, resolved to positions."""

import numpy as np

from treefold_engine.arrays.views import Positions, compact
from treefold_engine.binding.joint import Joint
from treefold_engine.dimensions import axis_of
from treefold_engine.dtypes import I64
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.model import Reducing
from treefold_engine.job.selection import ByPosition, PositionRange
from treefold_engine.labels.bounds import MIDPOINT
from treefold_engine.labels.by_label import by_label
from treefold_engine.labels.labelled import LabelledArray


def selection_of(step: Reducing, joint: Joint) -> dict[str, Positions]:
    """What a step's own selection takes of each dimension that it names."""
    wanted: dict[str, Positions] = {}
    for key, positions in (step.isel or {}).items():
        field = f"isel.{key}"
        dim = joint.dims[axis_of(joint.dims, key, field)]
        if dim in wanted:
            raise selected_twice(dim, field)
        wanted[dim] = by_position(positions, dim, joint.sizes[dim], field)
    for key, labels in (step.sel or {}).items():
        field = f"sel.{key}"
        dim, coordinate = labelled_dim(joint, key, field)
        if dim in wanted:
            raise selected_twice(dim, field)
        wanted[dim] = by_label(labels, coordinate, field)
    return wanted


def selected_twice(dim: str, field: str) -> TreefoldError:
    return invalid(f"{brief(dim)} is selected twice. Select each dimension once.", field)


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


def labelled_dim(joint: Joint, key: str, field: str) -> tuple[str, LabelledArray]:
    """The dimension that a key, or any coordinate along one, stands for, and the labels to select by."""
    if key not in joint.coords and key.removesuffix(MIDPOINT) in joint.coords:
        raise invalid(f"A step cannot select by {brief(key)}. Select by it on the job.", field)
    name = key if key in joint.coords else joint.dims[axis_of(joint.dims, key, field)]
    if name not in joint.coords:
        raise invalid(f"The dimension {brief(name)} has no coordinate to select by. Use 'isel'.", field)
    coord = joint.coordinate(name, field)
    if len(coord.dims) != 1:
        raise invalid(f"{brief(key)} does not lie along one dimension. Use 'isel' or 'where'.", field)
    return coord.dims[0], coord.labelled
