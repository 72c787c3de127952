"""How a source's files are joined: along which dimension, and by which labels."""

import difflib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treefold_engine.dimensions import axis_of, placeholders
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.variable import Variable
from treefold_workers.sources.fitting import check_coordinates, first_differing, in_each, units_of
from treefold_workers.sources.joined_variable import JoinedVariable
from treefold_workers.sources.ordering import Order, is_dated, order_by
from treefold_workers.sources.stacked import Layer, given_labels

_MAP_AXES = {"x", "y", "lat", "lon", "latitude", "longitude", "rlat", "rlon", "south_north", "west_east"}


class Joining(NamedTuple):
    """What all variables of the files have in common."""

    dim: str
    layers: Sequence[Variable | None] | None
    """If the dimension is new, the label that the job gives each file."""
    order: Order

    def of(self, parts: Sequence[Variable]) -> Variable:
        parts = _layered(parts, self.dim, self.layers)
        if len(parts) == 1:
            return parts[0]
        axis = _names(parts[0]).index(self.dim)
        joined = JoinedVariable([parts[file] for file in self.order.files], axis, self.order.picks)
        joined.source  # noqa: B018 (checks the dtypes, and has each part make its warnings)
        joined.warnings += [warning for part in parts for warning in part.warnings][:5]
        return joined

    def check_fit(self, parts: Sequence[Variable]) -> None:
        check_coordinates(_layered(parts, self.dim, self.layers), self.dim)


def plan_joining(
    parts: Sequence[Variable], files: Sequence[str], globs: Sequence[int], spec: StoredSource, field: str
) -> Joining:
    """`globs` numbers the entry of `uri` that found each file."""
    layers: Sequence[Variable | None] | None = None
    if dim := _stacking_dimension(parts, spec.concat, spec.labels is not None):
        layers = [None] * len(parts) if spec.labels is None else given_labels(spec.labels, dim, files)
    elif spec.labels is not None:
        raise invalid(f"The files have the dimension {spec.concat!r} already. Leave `labels` out.")
    elif not parts[0].shape:
        raise invalid(f"{parts[0].title} is a scalar, and has no dimension to join files along.")
    else:
        names = _names(parts[0])
        dim = names[axis_of(names, spec.concat or 0, f"{field}.concat")]
    as_named = Order(list(range(len(parts))))
    if len(parts) == 1:
        return Joining(dim, layers, as_named)
    parts = _layered(parts, dim, layers)
    joined = JoinedVariable(parts, _names(parts[0]).index(dim))
    check_coordinates(parts, dim)
    labels = _ordering_labels(joined, dim, spec)
    order = order_by(labels, globs, spec.overlap) if labels else None
    if spec.concat is None and layers is None:
        _check_continue(joined, dim, order, spec.overlap is not None)
    return Joining(dim, layers, order or as_named)


def _names(variable: Variable) -> tuple[str, ...]:
    return variable.dims or placeholders(len(variable.shape))


def _layered(
    parts: Sequence[Variable], dim: str, labels: Sequence[Variable | None] | None
) -> Sequence[Variable]:
    return parts if labels is None else [Layer(p, dim, label) for p, label in zip(parts, labels, strict=True)]


def _stacking_dimension(parts: Sequence[Variable], concat: int | str | None, is_labelled: bool) -> str | None:
    """The new dimension that files are stacked along, unless they are joined along one of their own."""
    first = parts[0]
    if isinstance(concat, str) and concat not in _names(first):
        scalar = None if concat.lstrip("-").isdecimal() else first.find(concat)
        if is_labelled or (scalar is not None and not scalar.shape):
            return concat
        is_typo = difflib.get_close_matches(concat, first.dims or (), cutoff=0.7)
        return concat if concat.isidentifier() and not is_typo else None
    if concat is not None or len(parts) < 2 or first.shape != parts[1].shape:
        return None
    coordinates = {name: first.sibling(name) for name in first.coordinate_names()}
    scalars = [name for name, each in coordinates.items() if not each.shape and _is_time(each)]
    times = sorted((name for name in scalars if _differs(parts, name)), key="time".__ne__)
    if not times or any(each.shape and _differs(parts[:2], name) for name, each in coordinates.items()):
        return None
    return times[0]


def _differs(parts: Sequence[Variable], name: str) -> bool:
    first, *others = filter(None, in_each(parts, name))
    return first_differing(first, others) is not None


def _is_time(coordinate: Variable) -> bool:
    return is_dated(coordinate) or coordinate.name == "time" or str(coordinate.attrs.get("axis")) == "T"


def _is_time_axis(variable: Variable, dim: str) -> bool:
    own = variable.find(dim) if dim in variable.coordinate_names() else None
    return "time" in dim.lower() or dim == "t" or (own is not None and _is_time(own))


def _ordering_labels(joined: JoinedVariable, dim: str, spec: StoredSource) -> JoinedVariable | None:
    """The dimension's own labels or, for a time axis whose own say nothing, the dates beside them."""
    found = {name: joined.sibling(name) for name in joined.coordinate_names()}
    along = {n: each for n, each in found.items() if isinstance(each, JoinedVariable) and each.dims == (dim,)}
    own, first = along.pop(dim, None), joined.parts[0]
    if dim not in found and dim in first.coordinate_names() and is_dated(first.sibling(dim)):
        odd = next(part for part in joined.parts if part.find(dim) is None)
        raise invalid(f"The files do not fit together: {odd.title} has no {dim!r}, but {first.title} has.")
    if own and isinstance(spec.labels, list) and not is_dated(own) and spec.overlap is None:
        return None  # Names that the job gives may repeat, to be grouped by.
    if own and not _is_counter(own):
        return own
    # Along another dimension, such as one of observations, many positions rightly have one time.
    beside = along.values() if _is_time_axis(joined, dim) else ()
    if dates := [each for each in beside if is_dated(each) and not _is_forecast_start(each)]:
        return min(dates, key=lambda each: each.attrs.get("standard_name") != "time")
    return own if spec.overlap else None


def _is_forecast_start(dates: Variable) -> bool:
    return str(dates.attrs.get("standard_name")) == "forecast_reference_time"


def _is_counter(labels: JoinedVariable) -> bool:
    """Whether they are bare numbers that start again in each file, from 0 or 1, or never move from there."""
    if (
        not labels.same_units
        or units_of(labels) not in ("", "1")
        or labels.source.info.dtype.kind not in "iuf"
    ):
        return False
    values = labels.labels().values
    if not len(values) or values[0] not in (0, 1):
        return False
    lengths = np.array([part.shape[0] for part in labels.parts])
    counted = np.arange(len(values)) - np.repeat(lengths.cumsum() - lengths, lengths)
    return bool((values == values[0]).all() or (values == values[0] + counted).all())


def _check_continue(joined: JoinedVariable, dim: str, order: Order | None, may_overlap: bool) -> None:
    """Without `concat`, files that may well be members or scenes are not laid end to end."""
    parts, kept = joined.parts, joined.coordinate_names()
    first = parts[0]
    coordinates = {name: first.sibling(name) for name in first.coordinate_names()}
    along = [name for name, each in coordinates.items() if name in kept and dim in (each.dims or ())]
    scalars = [
        n for n, each in coordinates.items() if not each.shape and n not in kept and _differs(parts, n)
    ]
    is_map = dim.lower() in _MAP_AXES or (
        dim in along and str(coordinates[dim].attrs.get("axis")) in ("X", "Y")
    )
    if is_map and (times := [name for name in scalars if _is_time(coordinates[name])]):
        raise _doubt(parts, dim, f"differ in {times[0]!r}")
    if order is not None:
        if is_map and order.picks and not may_overlap and len(order.picks.runs) > len(parts):
            raise _doubt(parts, dim, f"cover the same stretch of {dim!r}")
    elif along:
        # NEMO's `time_counter` may count a file's records. A `time` of 0, 1, 2 is as likely a run's steps.
        counts_records = _is_time_axis(first, dim) and not (
            dim == "time" and dim in along and first.shape[0] > 1
        )
        if not counts_records and not any(_differs(parts[:2], name) for name in along if name != dim):
            raise _doubt(parts, dim, f"have the same labels along {dim!r}")
    elif others := [name for name in scalars if not _is_time(coordinates[name])]:
        raise _doubt(parts, dim, f"differ in {others[0]!r}")
    elif is_map and len(first.shape) > 1:
        raise _doubt(parts, dim, f"have no labels along {dim!r}")


def _doubt(parts: Sequence[Variable], dim: str, cause: str) -> TreefoldError:
    return invalid(
        f"The files, starting with {parts[0].title} and {parts[1].title}, {cause}, so they may be members or "
        "scenes that overlap. Set `concat` to a new dimension to stack them, "
        f"or to {dim!r} to join them along it."
    )
