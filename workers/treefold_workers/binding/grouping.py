"""`groupby`: what is grouped by, along which axes, and by which rule."""

from dataclasses import dataclass

from treefold_engine.dtypes import I32
from treefold_engine.errors import TreefoldError, brief, invalid, suggest
from treefold_engine.inputs import Dimensions, Grouping
from treefold_engine.job.model import GroupSpec, as_list
from treefold_engine.job.sources import source_spec
from treefold_workers.binding.classes import by_bins, by_value
from treefold_workers.binding.derived import Derived
from treefold_workers.binding.frame import Frame
from treefold_workers.binding.labelled import LabelledArray
from treefold_workers.binding.opening import Opener
from treefold_workers.binding.periods import DATE_PARTS, DatePart, by_period, check_dates, warnings_of_stamps
from treefold_workers.binding.selection import Selection
from treefold_workers.data.results.labels import Coordinate, descriptive
from treefold_workers.data.sources import array_source
from treefold_workers.data.sources.dates import is_cf_time
from treefold_workers.data.sources.protocol import Source


@dataclass(frozen=True)
class Groups:
    grouping: Grouping
    numbers: Source
    labels: Coordinate


def find_groups(groupby: str | GroupSpec, selection: Selection, opener: Opener) -> Groups:
    spec = GroupSpec(by=groupby) if isinstance(groupby, str) else groupby
    frame, most = selection.frame, opener.access.limits.max_groups
    if spec.freq is not None and spec.bins is not None:
        raise invalid("'groupby' takes 'freq' or 'bins', not both.", "groupby")
    if spec.by is not None and spec.labels is None:
        name, array, part = _named(spec.by, frame)
    elif spec.labels is not None and spec.by is None:
        name, array, part = (
            "group",
            opener.open(source_spec(spec.labels), "groupby.labels", as_labels=True),
            None,
        )
    else:
        raise invalid("'groupby' takes either 'by', a variable's name, or 'labels', a source.", "groupby")

    axes = _axes_of(array, spec, frame)
    source = selection.cut(frame.align(array, "groupby", axes))
    spanned = [a for a, n in zip(axes, array.shape, strict=True) if a is not None and n == frame.shape[a]]
    grouped = selection.remaining(spanned)
    if not grouped:
        raise invalid(f"{brief(name)} is a single label here, so there is nothing to group.", "groupby")

    attrs = descriptive(array.attrs)
    subject = brief(array.name or "labels")
    if part is not None or spec.freq is not None:
        check_dates(source, attrs, subject)
        opener.warnings += warnings_of_stamps(array)
    if spec.freq is not None:
        if part is not None:
            raise invalid(f"'freq' needs dates, and {brief(spec.by)} is a part of one.", "groupby.by")
        classes = by_period(source, attrs, spec.freq, most)
    elif spec.bins is not None:
        if (source.info.dtype.kind in "cmMUSOT" or is_cf_time(attrs)) if part is None else part == "season":
            raise invalid(
                f"'bins' needs numbers, and {subject} holds none. For dates use 'freq'.", "groupby.bins"
            )
        classes = by_bins(spec.bins, DatePart(part, attrs) if part else None, {} if part else attrs, most)
        name = name if spec.by is None else f"{name}_bins"
    else:
        classes = by_value(source, DatePart(part, attrs) if part else None, {} if part else attrs, most)

    numbers, values = Derived(source, classes.number, I32, -1).settled()
    codes = values.ravel() if values is not None and len(grouped) == 1 else None
    labels = Coordinate(array_source(classes.labels), attrs=classes.attrs)
    return Groups(Grouping(name, grouped, len(classes.labels), codes), numbers, labels)


def _named(by: str, frame: Frame) -> tuple[str, LabelledArray, str | None]:
    """The groups' name, the variable, and the part of its dates if `by` asks for one."""
    try:
        return by.rpartition("/")[2], frame.variable(by, "groupby"), None
    except TreefoldError as error:
        name, dot, part = by.rpartition(".")
        if not dot or error.code != "invalid_request":
            raise
    array = frame.variable(name, "groupby")
    if part not in DATE_PARTS:
        raise invalid(f"Unknown date part {brief(part)}. {suggest(part, DATE_PARTS)}", "groupby")
    return part, array, part


def _axes_of(array: LabelledArray, spec: GroupSpec, frame: Frame) -> list[int | None]:
    field = "groupby.axis"
    if spec.axis is None:
        if len(array.shape) < len(frame.shape) and not frame.matches_by_name(array):
            raise invalid(
                f"Labels of shape {array.shape} have no dimension names to place them in the source {frame}. "
                "Give the 'axis' that they lie along.",
                field,
            )
        return frame.axes_of(array, "groupby")

    axes = Dimensions(frame.dims).in_selection(as_list(spec.axis), field)
    dims = [frame.dims[axis] for axis in axes]
    if frame.is_named and array.is_named and set(array.dims or ()) & set(frame.dims):
        by_name = frame.axes_of(array, "groupby") if set(array.dims or ()) >= set(dims) else []
        long = {axis for axis, length in zip(by_name, array.shape, strict=False) if length != 1}
        if not by_name or not long <= set(axes):
            raise invalid(f"The labels lie along {array.dims}, not {tuple(dims)}. Leave 'axis' out.", field)
        return by_name
    if array.shape != (expected := tuple(frame.shape[axis] for axis in axes)):
        raise invalid(
            f"The labels have shape {array.shape}, but the source has {expected} along {tuple(dims)}. "
            "Give a label for each position, before any selection.",
            "groupby.labels",
        )
    return list(axes)
