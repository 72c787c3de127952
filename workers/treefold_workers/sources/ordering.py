"""The order of files by their labels, and the labels that they share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from treefold_engine.dtypes import F32, F64, Array
from treefold_engine.errors import TreefoldError, invalid
from treefold_engine.labels.bounds import intervals
from treefold_engine.labels.dates import NAT, in_months, is_cf_time
from treefold_engine.labels.label_text import as_text
from treefold_engine.labels.reading import read_labels
from treefold_engine.labels.variable import Variable
from treefold_workers.sources.joined_variable import JoinedVariable, Picks
from treefold_workers.sources.patterns import natural_key

_TIME_ROUNDING = 20
"""Microseconds. Days since the year 1 in float64 are ten apart."""


Overlap: TypeAlias = Literal["first", "last"] | None


@dataclass(frozen=True, eq=False)
class Order:
    """Where the files' positions lie in the whole. They are counted through all files."""

    labels: Sequence[Variable]
    """Of each file."""
    files: list[int]
    """In turn."""
    ranks: Array
    """Equal for equal labels, and -1 for a missing one."""
    taken: Array
    """For each position of the whole, one that has its label."""

    @cached_property
    def _seams(self) -> Array:
        return np.cumsum([0, *(each.shape[0] for each in self.labels)])

    @cached_property
    def _slots(self) -> Array:
        """The position in the whole. Where files repeat a label, their seconds meet, and so on."""
        count = len(self.ranks)
        file_of = self._seams.searchsorted(np.arange(count), "right")
        _, same = np.unique(file_of * (count + 1) + self.ranks, return_inverse=True)
        rising = np.argsort(same, kind="stable")
        repeats = np.empty(count, int)
        repeats[rising] = np.arange(count) - same[rising].searchsorted(same[rising])
        _, keys = np.unique(
            np.where(self.ranks < 0, ~np.arange(count), self.ranks * count + repeats), return_inverse=True
        )
        slot_of = np.full(count, -1)
        slot_of[keys[self.taken]] = np.arange(len(self.taken))
        return slot_of[keys]

    def position_of(self, file: int) -> int:
        return int(self._slots[self._seams[file]])

    def among(self, files: Collection[int], overlap: Overlap) -> tuple[list[int], Picks | None]:
        """The files of one variable in their turn, and what is taken from them."""
        chosen = [file for file in self.files if file in files]
        lengths = np.diff(self._seams)[chosen]
        turn_of = np.repeat(np.arange(len(chosen)), lengths)
        own = np.arange(len(turn_of)) + (self._seams[chosen] - lengths.cumsum() + lengths)[turn_of]
        ranks, slots = self.ranks[own], self._slots[own]
        is_shared, counts = _shared(ranks, turn_of, overlap)
        if overlap is None and is_shared.any():
            twins = own[ranks == ranks[is_shared][slots[is_shared].argmin()]]
            raise self._sharing(twins[0], twins[-1])
        if len(extra := own[counts & (slots < 0)]):
            title, label = self._label(extra[0])
            raise invalid(f"The files do not fit together: {title} has {label} more often than others do.")
        positions = np.full(len(self.taken), -1)
        positions[slots[counts]] = np.flatnonzero(counts)
        return chosen, Picks.of(lengths.tolist(), positions)

    def _label(self, position: int) -> tuple[str, str]:
        file = int(self._seams.searchsorted(position, "right")) - 1
        labels, at = self.labels[file], int(position - self._seams[file])
        return labels.title, as_text(read_labels(labels.source, (range(at, at + 1),)), labels.attrs)[0]

    def _sharing(self, one: int, other: int) -> TreefoldError:
        (first, label), (second, _) = self._label(one), self._label(other)
        return invalid(
            f"The files overlap: {first} and {second} both have {label}. Set `overlap` to 'first' or 'last' "
            "to say whose values count, or name a new dimension in `concat` to stack members or scenes."
        )


class _Keys(NamedTuple):
    """Labels as numbers that sort."""

    values: Array
    is_known: Array
    rounding: float = 0
    """How far apart two files may store one label."""


def order_by(labels: JoinedVariable, globs: Sequence[int], overlap: Overlap, is_merged: bool) -> Order | None:
    """`globs` numbers the glob that found each file: files only change places within one.

    If `is_merged`, they are of different variables or members, and their labels are sorted even so.
    None if the labels cannot be compared.
    """
    keys = _keys(labels)
    if keys is None:
        return None
    lengths = np.array([part.shape[0] for part in labels.parts])
    file_of = np.repeat(np.arange(len(lengths)), lengths)
    known, ranks = np.flatnonzero(keys.is_known), np.full(len(file_of), -1)
    if not len(known):
        return Order(labels.parts, list(range(len(lengths))), ranks, np.arange(len(ranks)))
    ranks[known] = _ranks(labels, keys, known, file_of[known])
    starts, places = _places(ranks, file_of, len(lengths), is_dated(labels))
    files = np.lexsort((starts, np.asarray(globs)))
    turn_of = np.argsort(files)[file_of]
    taken = np.lexsort((turn_of, places, np.asarray(globs)[file_of] * (not is_merged)))
    is_shared, counts = _shared(ranks, turn_of, overlap)
    if len(shared := np.flatnonzero(is_shared[taken])):
        # The values that count stand where their label first came.
        slots = np.arange(len(taken))
        _, firsts, same = np.unique(ranks[taken[shared]], return_index=True, return_inverse=True)
        slots[shared] = shared[firsts][same]
        taken = taken[np.argsort(slots, kind="stable")]
        taken = taken[counts[taken]]
    return Order(labels.parts, files.tolist(), ranks, taken)


def _shared(ranks: Array, turn_of: Array, overlap: Overlap) -> tuple[Array, Array]:
    """Which positions have a label that is in several files, and which positions count."""
    size = ranks.max(initial=-1) + 2  # The last is for missing labels.
    earliest, latest = np.full(size, np.iinfo(int).max), np.full(size, -1)
    np.minimum.at(earliest, ranks, turn_of)
    np.maximum.at(latest, ranks, turn_of)
    is_shared = (ranks >= 0) & (earliest != latest)[ranks]
    return is_shared, ~is_shared | (turn_of == (latest if overlap == "last" else earliest)[ranks])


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
