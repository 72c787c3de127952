"""The order of files by their labels, and the labels that they share."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from treefold_engine.dtypes import F32, F64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.labels.bounds import intervals
from treefold_engine.labels.dates import NAT, in_months, is_cf_time
from treefold_engine.labels.label_text import as_text
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import Variable
from treefold_workers.sources.globs import natural_key
from treefold_workers.sources.joined_variable import JoinedVariable, Picks

_TIME_ROUNDING = 20
"""Microseconds. Days since the year 1 in float64 are ten apart."""


class Order(NamedTuple):
    files: list[int]
    picks: Picks | None = None
    """From the files once they are in that order."""


class _Keys(NamedTuple):
    """Labels as numbers that sort."""

    values: Array
    is_known: Array
    rounding: float = 0
    """How far apart two files may store one label."""


def order_by(
    labels: JoinedVariable, globs: Sequence[int], overlap: Literal["first", "last"] | None
) -> Order | None:
    """`globs` numbers the glob that found each file: files only change places within one.

    None if the labels cannot be compared.
    """
    keys = _keys(labels)
    if keys is None:
        return None
    lengths = np.array([part.shape[0] for part in labels.parts])
    file_of = np.repeat(np.arange(len(lengths)), lengths)
    known = np.flatnonzero(keys.is_known)
    if not len(known):
        return Order(list(range(len(lengths))))
    ranks = np.full(len(file_of), -1)
    ranks[known] = _ranks(labels, keys, known, file_of[known])
    starts, places = _places(ranks, file_of, len(lengths), is_dated(labels))
    files = np.lexsort((starts, np.asarray(globs)))
    turn_of = np.argsort(files)[file_of]
    taken = np.lexsort((turn_of, places, np.asarray(globs)[file_of]))

    earliest, latest = np.full(ranks.max() + 1, len(files)), np.full(ranks.max() + 1, -1)
    np.minimum.at(earliest, ranks[known], turn_of[known])
    np.maximum.at(latest, ranks[known], turn_of[known])
    shared = np.flatnonzero((keys.is_known & (earliest != latest)[ranks])[taken])
    if len(shared):
        if overlap is None:
            twins = np.flatnonzero(ranks == ranks[taken[shared[0]]])
            raise _sharing(labels.parts, file_of, twins[np.argsort(turn_of[twins], kind="stable")])
        counts = turn_of == (earliest if overlap == "first" else latest)[ranks]
        # The values that count stand where their label first came.
        slots = np.arange(len(taken))
        _, firsts, same = np.unique(ranks[taken[shared]], return_index=True, return_inverse=True)
        slots[shared] = shared[firsts][same]
        taken = taken[np.argsort(slots, kind="stable")]
        taken = taken[(counts | ~keys.is_known)[taken]]

    positions = np.argsort(np.argsort(turn_of, kind="stable"), kind="stable")[taken]
    are_whole = np.array_equal(positions, np.arange(len(file_of)))
    return Order(files.tolist(), None if are_whole else Picks(lengths[files].tolist(), positions))


def is_dated(labels: Variable) -> bool:
    return is_cf_time(labels.attrs) or labels.source.info.dtype.kind == "M"


def _keys(labels: JoinedVariable) -> _Keys | None:
    if not labels.same_units and labels.parts[0].times() is None:
        months = [each for part in labels.parts if (each := in_months(*part.labels())) is not None]
        if len(months) == len(labels.parts):
            values = np.concatenate(months)
            return _Keys(values, values == values)
    if (not labels.same_units or is_dated(labels)) and (times := labels.times()):
        is_known = times.micros != NAT
        if times.nanos is not None:
            return _Keys(times.in_nanos(), is_known)
        return _Keys(times.micros, is_known, _TIME_ROUNDING)
    values = labels.labels().values
    if values.dtype.kind == "U":
        texts, numbers = np.unique(values, return_inverse=True)
        natural = sorted(range(len(texts)), key=lambda number: natural_key(texts[number]))
        return _Keys(np.argsort(natural)[numbers], values != "")
    if values.dtype.kind != "f":
        return _Keys(values, values == values) if values.dtype.kind != "c" else None
    is_known = np.isfinite(values)
    largest = float(abs(values[is_known]).max(initial=0))
    return _Keys(values.astype(F64), is_known, 4 * float(np.finfo(F32).eps) * largest)


def _ranks(labels: JoinedVariable, keys: _Keys, known: Array, file_of: Array) -> Array:
    """Of the known labels. Files give one rank to labels that differ by rounding, or that have one period."""
    values = keys.values[known]
    rising = np.argsort(values, kind="stable")
    gaps = np.diff(values[rising])
    is_same = ~gaps.astype(bool)
    if keys.rounding:
        differences = abs(np.diff(values))[np.diff(file_of) == 0]
        spacing = differences[differences > 0].min() if differences.any() else None
        at_seam = np.diff(file_of[rising]) != 0
        if spacing is not None:
            is_same |= at_seam & (gaps <= min(keys.rounding, spacing / 100))
        is_close = at_seam & ~is_same & (spacing is None or gaps < spacing)
        if is_close.any() and is_dated(labels) and (found := intervals(labels)):
            stamps, starts, stops = (each[known[rising]] for each in (found[0].micros, *found[1:]))
            is_sound = (starts <= stamps) & (stamps <= stops)
            is_same |= (
                is_close & is_sound[1:] & is_sound[:-1] & (np.diff(starts) == 0) & (np.diff(stops) == 0)
            )
    ranks = np.empty(len(values), int)
    ranks[rising] = np.cumsum(np.append(0, ~is_same))
    return ranks


def _places(ranks: Array, file_of: Array, count: int, are_dates: bool) -> tuple[Array, Array]:
    """What the files, and their positions, are sorted by. A rank of -1 is a missing label."""
    is_known = ranks >= 0
    owners, differences = file_of[is_known], np.diff(ranks[is_known])
    is_inner = np.diff(owners) == 0
    rises, falls = (
        np.bincount(owners[1:][is_inner & (s > 0)], minlength=count) > 0 for s in (differences, -differences)
    )
    if (rises | falls).any():
        descends = (falls & ~rises).any() and not (rises & ~falls).any()
    else:  # Single levels may be named from the ground up.
        descends = not are_dates and (differences <= 0).all()
    if descends:
        ranks, rises, falls = ranks.max() - ranks, falls, rises
    starts = np.full(count, len(ranks))
    np.minimum.at(starts, owners, ranks[is_known])
    # A file without labels stays behind the one before it.
    has_labels = np.bincount(owners, minlength=count) > 0
    starts = np.where(has_labels, starts, -1)[np.maximum.accumulate(has_labels * np.arange(count))]
    # One whose own labels are in no order stays in one piece, and a missing label stays behind its neighbour.
    before = np.maximum.accumulate(is_known * np.arange(len(ranks)))
    is_placed = is_known[before] & (file_of[before] == file_of) & ~(rises & falls)[file_of]
    return starts, np.where(is_placed, ranks[before], starts[file_of])


def _sharing(parts: Sequence[Variable], file_of: Array, twins: Array) -> TreefoldError:
    first, second = parts[file_of[twins[0]]], parts[file_of[twins[-1]]]
    at = int(twins[0] - file_of.searchsorted(file_of[twins[0]]))
    (label,) = as_text(read_labels(first.source, (range(at, at + 1),)), first.attrs)
    return invalid(
        f"The files overlap: {first.title} and {second.title} both have {label}. Set `overlap` to 'first' or "
        "'last' to say whose values count, or name a new dimension in `concat` to stack members or scenes."
    )
