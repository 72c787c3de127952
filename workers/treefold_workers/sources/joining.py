"""How a source's files are joined: along which dimension, and by which labels."""

import difflib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from treefold_engine.dimensions import axis_of, placeholders
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.job.sources import StoredSource
from treefold_engine.labels.bounds import bounds_of, intervals
from treefold_engine.labels.variable import Variable
from treefold_workers.sources.fitting import check_coordinates, first_differing, in_each, units_of
from treefold_workers.sources.joined_variable import JoinedVariable, Picks
from treefold_workers.sources.ordering import Order, Overlap, is_dated, order_by
from treefold_workers.sources.stacked import Layer

_MAP_AXES = {"x", "y", "lat", "lon", "latitude", "longitude", "rlat", "rlon", "south_north", "west_east"}


Parts: TypeAlias = Mapping[int, Variable]
"""A variable in each file that has it, by the file's number."""


class Joining:
    """The dimension that files are joined along, and where each lies in it. All variables share it."""

    def __init__(
        self,
        dim: str,
        is_new: bool,
        given: Sequence[Variable] | None,
        guides: Sequence[Variable],
        series: Parts,
        globs: Sequence[int],
        spec: StoredSource,
    ) -> None:
        """`given` has the label that the job gives each file. The other arguments are `plan_joining`'s."""
        self.dim, self.is_new, self._given, self._overlap = dim, is_new, given, spec.overlap
        self._lead = self._layered(series)
        self._guides = self._along(guides) | self._lead
        self._guides = {file: self._guides[file] for file in sorted(self._guides)}
        self._numbers = {file: number for number, file in enumerate(self._guides)}
        self.is_one_series = len(self._guides) == len(series)
        self._known: dict[tuple[tuple[int, ...], Overlap], tuple[list[int], Picks | None]] = {}
        self._order: Order | None = None
        if len(self._guides) == 1:
            return
        lead = list(self._lead.values())
        joined = JoinedVariable(lead, dims_of(lead[0]).index(dim))
        check_coordinates(lead, dim)
        along = list(self._guides.values())
        if labels := _ordering_labels(along, dim, spec, self.is_one_series):
            own = [globs[file] for file in self._guides]
            self._order = order_by(labels, own, spec.overlap, not self.is_one_series)
            if not self.is_one_series and is_dated(labels):
                _check_stamps(labels.parts)
        picks = self._turns(self._lead, spec.overlap)[1]
        if spec.concat is None and not is_new and len(lead) > 1:
            _check_continue(joined, dim, self._order is not None, picks, spec.overlap is not None)

    def _layered(self, parts: Parts) -> dict[int, Variable]:
        if not self.is_new:
            return dict(parts)
        return {
            file: Layer(part, self.dim, self._given[file] if self._given else None)
            for file, part in parts.items()
        }

    def _along(self, guides: Sequence[Variable]) -> dict[int, Variable]:
        """A file of constants, such as the cells' areas, lacks the dimension or a label for it."""
        layered = self._layered(dict(enumerate(guides)))
        if not self.is_new:
            return {file: guide for file, guide in layered.items() if self.dim in dims_of(guide)}
        is_labelled = next(iter(self._lead.values())).find(self.dim) is not None
        return {file: guide for file, guide in layered.items() if not is_labelled or guide.find(self.dim)}

    def takes(self, parts: Parts) -> bool:
        """Whether the variable runs along it."""
        if self.is_new:
            return any(file in self._guides for file in parts)
        return any(self.dim in dims_of(part) for part in parts.values())

    def is_own(self, variable: Variable) -> bool:
        """Whether it is the dimension's labels or their bounds."""
        labels = next(iter(self._lead.values())).find(self.dim)
        attrs = labels.attrs if labels else {}
        return variable.name in (self.dim, attrs.get("bounds"), attrs.get("climatology"))

    def position_of(self, file: int) -> int:
        """Along a new dimension. Without labels, any two files may share one."""
        return self._order.position_of(self._numbers[file]) if self._order else 0

    def labels(self, guides: Parts) -> Variable | None:
        """Of a new dimension."""
        layers = self._layered({file: guides[file] for file in self._guides})
        found = {file: label for file, layer in layers.items() if (label := layer.find(self.dim))}
        return self._joined(found, are_labels=True) if len(found) == len(layers) else None

    def of(self, parts: Parts, are_labels: bool = False) -> Variable:
        """Labels may come in the files of several variables. Any other overlap is the source's to settle."""
        return self._joined(self._layered(parts), are_labels)

    def _joined(self, parts: Parts, are_labels: bool) -> Variable:
        lead = next(iter(self._lead.values()))
        for file, part in parts.items():
            if file not in self._guides or self.dim not in dims_of(part):
                raise invalid(
                    f"The files do not fit together: {part.title} has no place along {self.dim!r}, "
                    f"which {lead.title} is joined along."
                )
        files, picks = self._turns(parts, self._overlap or ("first" if are_labels else None), are_labels)
        if len(files) == 1 and picks is None:
            return parts[files[0]]
        axis = dims_of(parts[files[0]]).index(self.dim)
        return JoinedVariable([parts[file] for file in files], axis, picks, are_labels).checked()

    def _turns(
        self, parts: Parts, overlap: Overlap, are_labels: bool = False
    ) -> tuple[list[int], Picks | None]:
        if self._order is None:
            return self._by_position(parts, are_labels)
        key = tuple(parts), overlap
        if key not in self._known:
            numbers, picks = self._order.among({self._numbers[file] for file in parts}, overlap)
            files = list(self._guides)
            self._known[key] = [files[number] for number in numbers], picks
        return self._known[key]

    def _by_position(self, parts: Parts, are_labels: bool) -> tuple[list[int], Picks | None]:
        """Without labels, a variable lies in the leading one's files, or beside it at full length."""
        if are_labels and self._lead.keys() <= parts.keys():
            return list(self._lead), None
        lengths = [self._length(part) for part in self._lead.values()]
        if parts.keys() <= self._lead.keys():
            is_held = np.repeat([file in parts for file in self._lead], lengths)
            own = [length for file, length in zip(self._lead, lengths, strict=True) if file in parts]
            return list(parts), Picks.of(own, np.where(is_held, is_held.cumsum() - 1, -1))
        length = sum(map(self._length, parts.values()))
        if length != sum(lengths) or parts.keys() & self._lead.keys():
            first, lead = (next(iter(each.values())) for each in (parts, self._lead))
            raise invalid(
                f"The files do not fit together: {first.title} has {length} positions along {self.dim!r} in "
                f"its files, and {lead.title} has {sum(lengths)} in others. No labels tell how to align them."
            )
        return list(parts), None

    def _length(self, part: Variable) -> int:
        return part.shape[dims_of(part).index(self.dim)]


def plan_joining(
    guides: Sequence[Variable],
    series: Parts,
    given: Sequence[Variable] | None,
    globs: Sequence[int],
    spec: StoredSource,
    field: str,
) -> Joining | None:
    """None if the files are only merged.

    `guides` has a variable of each file, and `series` the leading variable in files that follow each other.
    `globs` numbers the entry of `uri` that found each file.
    """
    parts = list(series.values())
    names, is_alone = dims_of(parts[0]), len(parts) == 1 and spec.concat is None
    others = [guide for guide in guides if is_alone and guide.name != parts[0].name]
    new = _stacking_dimension([*parts, *others], spec.concat, given is not None)
    if new:
        dim = new
    elif given is not None:
        raise invalid(f"The files have the dimension {spec.concat!r} already. Leave `labels` out.")
    elif is_alone:
        dim = next((name for name in names if _is_time_axis(parts[0], name)), "")
    elif not names:
        raise invalid(f"{parts[0].title} is a scalar, and has no dimension to join files along.")
    else:
        dim = names[axis_of(names, spec.concat or 0, f"{field}.concat")]
    return Joining(dim, bool(new), given, guides, series, globs, spec) if dim else None


def dims_of(variable: Variable) -> tuple[str, ...]:
    return variable.dims or placeholders(len(variable.shape))


def _check_stamps(times: Sequence[Variable]) -> None:
    """One axis cannot hold both instants and dates that stand for the period before them."""
    bounded = [each for each in times if bounds_of(each)]
    if 0 < len(bounded) < len(times):
        plain = next(each for each in times if not bounds_of(each))
        for each in bounded:
            if (found := intervals(each)) and ((found[0].micros >= found[2]) & (found[1] < found[2])).any():
                raise invalid(
                    f"The files do not fit together: {each.title} has dates at the end of their bounds, but "
                    f"{plain.title} has no bounds. Name the files of one of them in `inputs`."
                )


def _stacking_dimension(parts: Sequence[Variable], concat: int | str | None, is_labelled: bool) -> str | None:
    """The new dimension that files are stacked along, unless they are joined along one of their own."""
    first = parts[0]
    if isinstance(concat, str) and concat not in dims_of(first):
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


def _ordering_labels(
    parts: Sequence[Variable], dim: str, spec: StoredSource, is_one_series: bool
) -> JoinedVariable | None:
    """The dimension's own labels or, for a time axis whose own say nothing, the dates beside them."""
    first, along = parts[0], {}
    for name in first.coordinate_names():
        if first.sibling(name).dims == (dim,) and all(found := in_each(parts, name)):
            along[name] = JoinedVariable(list(filter(None, found)), 0, are_labels=True)
    own = along.pop(dim, None)
    if own is None and dim in first.coordinate_names() and is_dated(first.sibling(dim)):
        odd = next(part for part in parts if part.find(dim) is None)
        raise invalid(f"The files do not fit together: {odd.title} has no {dim!r}, but {first.title} has.")
    if own and isinstance(spec.labels, list) and not is_dated(own) and spec.overlap is None and is_one_series:
        return None  # Names that the job gives may repeat, to be grouped by.
    if own and not _is_counter(own):
        return own
    # Along another dimension, such as one of observations, many positions rightly have one time.
    beside = along.values() if _is_time_axis(first, dim) else ()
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


def _check_continue(
    joined: JoinedVariable, dim: str, is_ordered: bool, picks: Picks | None, may_overlap: bool
) -> None:
    """Without `concat`, files that may well be members or scenes are not laid end to end."""
    parts, kept = joined.parts, joined.coordinate_names()
    first = parts[0]
    coordinates = {name: first.sibling(name) for name in first.coordinate_names()}
    along = [name for name, each in coordinates.items() if name in kept and dim in (each.dims or ())]
    scalars = [n for n, each in coordinates.items() if not each.shape and _differs(parts, n)]
    is_map = dim.lower() in _MAP_AXES or (
        dim in along and str(coordinates[dim].attrs.get("axis")) in ("X", "Y")
    )
    if is_map and (times := [name for name in scalars if _is_time(coordinates[name])]):
        raise _doubt(parts, dim, f"differ in {times[0]!r}")
    if is_ordered:
        if is_map and picks and not may_overlap and sum(file >= 0 for file, _ in picks.runs) > len(parts):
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
