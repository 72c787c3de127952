"""`groupby`: from a key's labels to each element's group."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

import numpy as np

from treefold_engine.arrays.in_memory import array_source
from treefold_engine.binding.arrays import Arrays, needs_a_reduction
from treefold_engine.binding.indexing import PositionAmong
from treefold_engine.binding.times import DURATION, PARTS, clock_of, in_micros, micros_of
from treefold_engine.binding.values import Value
from treefold_engine.chunking import ceil_div
from treefold_engine.dimensions import MadeDim
from treefold_engine.dtypes import I32, I64, Array
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.job.specs import GroupSpec
from treefold_engine.labels.calendars import canonical
from treefold_engine.labels.classes import Classes, Lookup, by_bins, by_value, too_many_groups
from treefold_engine.labels.comparing import LabelValues
from treefold_engine.labels.dates import MICROS_IN_DAY
from treefold_engine.labels.periods import DatePart, by_period, check_dates
from treefold_engine.logical import elementwise
from treefold_engine.logical.nodes import Apply, Map, Node, applied, table
from treefold_engine.logical.reductions import Key
from treefold_engine.logical.step_input import Grouped
from treefold_engine.logical.takes import take
from treefold_engine.metadata.model import Coordinate, descriptive

CIRCLES = {
    "dayofyear": 365,
    "month": 12,
    "quarter": 4,
    "dayofweek": 7,
    "hour": 24,
    "minute": 60,
    "second": 60,
}


def check_key(spec: GroupSpec, field: str) -> None:
    if spec.shapes is not None:
        for name in ("freq", "bins", "values", "labels", "axis", "closed", "window"):
            if getattr(spec, name) is not None:
                raise invalid(f"A key with 'shapes' takes 'by', 'as' and 'cover', and no {name!r}.", field)
        return
    if spec.cover is not None:
        raise invalid("'cover' is for 'shapes'. Leave it out.", f"{field}.cover")
    rules = [name for name in ("freq", "bins", "values") if getattr(spec, name) is not None]
    if len(rules) > 1:
        raise invalid(f"'groupby' takes {rules[0]!r} or {rules[1]!r}, not both.", field)
    if (spec.by is None) == (spec.labels is None):
        raise invalid("'groupby' takes either 'by', a variable's name, or 'labels', a source.", field)
    if spec.closed is not None and spec.bins is None:
        raise invalid("'closed' is for 'bins'. Leave it out.", f"{field}.closed")
    if spec.window is not None and spec.window % 2 == 0:
        raise invalid(f"A key's 'window' is an odd number of groups, not {spec.window}.", f"{field}.window")


def find_groups(spec: GroupSpec, key: Value, field: str, arrays: Arrays) -> tuple[Grouped, Coordinate]:
    name = (key.name or "group").rpartition("/")[2] if spec.by else "group"
    if not key.node.dims:
        raise invalid(f"{brief(name)} is a single label here, so there is nothing to group.", field)
    key = key.by_period if spec.freq else key
    made_by = key.node
    key = replace(key, node=arrays.settled(key.node), attrs=descriptive(key.attrs))
    rule = key.node, key.name, repr(key.attrs), spec.model_dump_json()
    try:
        classes = arrays.classes[rule] = arrays.classes.get(rule) or _classes(spec, key, field, arrays)
    except TreefoldError as error:  # Labels do not know which of several keys they are.
        error.field = error.field and re.sub(r"^groupby(?!\[)", field, error.field)
        raise
    codes: Node = applied(key.node, classes.number, I32, -1)
    if spec.window is not None and spec.window > 1:
        along = MadeDim("neighbour", field)
        neighbours = _neighbours(spec, key, classes, field)
        if days := _days_around(made_by, classes, along, spec.window):
            codes = applied(days, classes.number, I32, -1)
        else:
            codes = applied(take(table((along, ""), neighbours), {"": codes}), np.asarray, I32, -1)
    is_period = spec.bins is None and (_is_part(made_by) or clock_of(key) not in (None, DURATION))
    name = spec.as_ or (f"{name}_bins" if spec.bins is not None and spec.by else name)
    grouped = Grouped(name, Key(arrays.settled(codes), len(classes.labels)), key.node.dims, is_period)
    bounds = classes.bounds if spec.window in (None, 1) else None
    return grouped, Coordinate(array_source(classes.labels), attrs=classes.attrs, bounds=bounds)


def _classes(spec: GroupSpec, key: Value, field: str, arrays: Arrays) -> Classes:
    most, subject = arrays.limits.max_groups, brief(key.name or "labels")
    clock = clock_of(key)
    if spec.bins is not None:
        if key.node.dtype.kind in "cmMU" or (clock and clock.calendar):
            raise invalid(
                f"'bins' needs numbers, and {subject} holds none. For dates use 'freq'.", f"{field}.bins"
            )
        return by_bins(spec.bins, spec.closed or "right", key.attrs, most)
    if spec.values is not None:
        return _by_given_values(spec.values, key, f"{field}.values", most)
    if needs_a_reduction(key.node):
        raise invalid(
            "This key comes from another step, so its groups are not known before the job runs. "
            "Give its 'values' or 'bins'.",
            field,
        )
    source = arrays.source(key.node)
    if spec.freq is None:
        return by_value(source, key.attrs, most)
    if key.name in PARTS and not clock:
        raise invalid(f"'freq' needs dates, and {brief(spec.by)} is a part of one.", f"{field}.by")
    check_dates(source, key.attrs, subject)
    return by_period(source, key.attrs, spec.freq, most)


def _by_given_values(values: list[bool | int | float | str], key: Value, field: str, most: int) -> Classes:
    if len(values) > most:
        raise too_many_groups(f"{len(values):,}", most)
    clock = clock_of(key)
    is_text = clock is not None or key.node.dtype.kind == "U"
    for value in values:
        if isinstance(value, str) != is_text:
            raise invalid(
                f"Give these labels as {'text' if is_text else 'numbers'}, not {brief(value)}.", field
            )
    labels = np.array([micros_of(str(value), clock) for value in values] if clock else values)
    if len(np.unique(labels)) < len(labels):
        raise invalid("'values' names a group twice. Name each once.", field)
    if clock is None:
        return Classes(labels, key.attrs, PositionAmong(LabelValues(labels, {}), {}, None))
    return Classes(labels, clock.attrs, PositionAmong(LabelValues(labels, clock.attrs), key.attrs, None))


def _is_part(node: Node) -> bool:
    """Whether it is made of parts of dates alone, as `time.month` and `time.year // 10` are."""
    if isinstance(node, Map):
        return bool(node.terms) and all(map(_is_part, node.terms))
    return isinstance(node, Apply) and isinstance(node.function, DatePart)


def _days_around(key: Node, classes: Classes, along: str, window: int) -> Node | None:
    """The days of the year of the dates around each, since New Year follows day 365 or 366 by the year."""
    if not (
        isinstance(key, Apply) and isinstance(key.function, DatePart) and key.function.part == "dayofyear"
    ):
        return None
    if classes.labels.dtype.kind != "i" or np.gcd.reduce(np.diff(classes.labels)) > 1:
        return None
    dates = Value(key.operand, attrs=key.function.attrs)
    clock = clock_of(dates)
    assert clock is not None
    offsets = table((along,), np.arange(-(window // 2), window // 2 + 1) * MICROS_IN_DAY)
    around = elementwise.as_node(elementwise.operate(ast.Add(), offsets, in_micros(dates)))
    return applied(around, DatePart("dayofyear", clock.attrs), I64)


def _neighbours(spec: GroupSpec, key: Value, classes: Classes, field: str) -> Array:
    """For each offset from the window's centre, every group's neighbour, or -1."""
    assert spec.window is not None
    labels = classes.labels
    if labels.dtype.kind == "U" and spec.values is None and spec.bins is None:
        raise invalid(
            "Text has no natural order. Give the groups' 'values' with a 'window'.", f"{field}.window"
        )
    places, circle = _on_a_circle(key, labels)
    if spec.window > circle:
        raise invalid(
            f"A 'window' of {spec.window} is longer than its circle of {circle} groups.", f"{field}.window"
        )
    order = np.argsort(places % circle)
    find = Lookup((places % circle)[order], order)
    return find((places + np.arange(-(spec.window // 2), spec.window // 2 + 1)[:, None]) % circle).astype(I32)


def _on_a_circle(key: Value, labels: Array) -> tuple[Array, int]:
    """Each group's place, and how many places there are.

    Where the data lack some days or months, those on either side of the gap are not neighbours. Where
    they step evenly, as six-hourly data do, a place is one step.
    """
    if labels.dtype.kind != "i" or key.name not in CIRCLES:
        return np.arange(len(labels)), len(labels)
    circle = CIRCLES[str(key.name)]
    if key.name == "dayofyear":
        is_short = key.origin and canonical(key.origin.attrs.get("calendar")) == "360_day"
        circle = 360 if is_short or len(labels) == labels.max() == 360 else max(circle, int(labels.max()))
    offsets = labels.astype(I64) - labels.min()
    step = int(np.gcd.reduce(offsets)) or 1
    return offsets // step, ceil_div(circle, step)
