"""Rules that sort labels into groups: by value, or into intervals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np

from treefold_engine.dtypes import F64, I32, I64, Array
from treefold_engine.errors import TreefoldError, brief, invalid, too_large
from treefold_workers.binding.derived import present_labels
from treefold_workers.data.sources.protocol import Source

Key: TypeAlias = Callable[[Array], Array] | None
"""What of a label counts, such as a date's month; None for all of it."""

_LONGEST_TABLE = 2**18


@dataclass(frozen=True)
class Classes:
    labels: Array
    """One for each group, in order."""
    attrs: Mapping[str, str]
    number: Callable[[Array], Array]
    """Each label's group, or -1. Picklable, since tasks call it for labels that are too many to hold."""


def too_many_groups(count: str, most: int) -> TreefoldError:
    return too_large(
        f"'groupby' gives {count} groups, and the limit is {most:,}. Group more coarsely.", "groupby"
    )


@dataclass(frozen=True, eq=False)
class Lookup:
    """The group of each of the sorted `known` labels is its position, or its entry in `numbers`."""

    known: Array
    key: Key = None
    numbers: Array | None = None

    def __call__(self, labels: Array) -> Array:
        keys = self.key(labels) if self.key else labels
        places = np.searchsorted(self.known, keys).clip(max=len(self.known) - 1)
        return np.where(
            self.known[places] == keys, places if self.numbers is None else self.numbers[places], -1
        )


@dataclass(frozen=True, eq=False)
class _Table:
    """For whole numbers that lie close together, where indexing is far quicker than searching."""

    known: Array
    numbers: Array

    @classmethod
    def of(cls, known: Array) -> Self:
        numbers = np.full(int(known[-1]) - int(known[0]) + 1, -1, I32)
        numbers[np.subtract(known, known[0], dtype=I64, casting="unsafe")] = np.arange(len(known))
        return cls(known, numbers)

    def __call__(self, labels: Array) -> Array:
        offsets = np.subtract(labels, self.known[0], dtype=I64, casting="unsafe")
        inside = (labels >= self.known[0]) & (labels <= self.known[-1])
        return np.where(inside, self.numbers.take(offsets, mode="clip"), -1)


def by_value(source: Source, key: Key, attrs: Mapping[str, str], most: int) -> Classes:
    if source.info.dtype.kind == "c":
        raise invalid("Complex numbers have no order, so they cannot label groups.", "groupby")
    found: list[Array] = []
    for labels in present_labels(source):
        if labels.size:
            found.append(np.unique(key(labels) if key else labels))
        # Merging only when the new labels outnumber the known keeps the sorting near-linear.
        if len(found) > 1 and sum(map(len, found[1:])) >= len(found[0]):
            found = [np.unique(np.concatenate(found))]
        if found and len(found[0]) > most:
            break
    if not found:
        raise invalid("There are no groups: every label is missing, or the selection is empty.", "groupby")
    distinct = np.unique(np.concatenate(found))
    if len(distinct) > most:
        raise too_many_groups(f"at least {len(distinct):,}", most)
    is_dense = distinct.dtype.kind in "iu" and int(distinct[-1]) - int(distinct[0]) < _LONGEST_TABLE
    return Classes(distinct, attrs, _Table.of(distinct) if is_dense and not key else Lookup(distinct, key))


@dataclass(frozen=True, eq=False)
class _Interval:
    edges: Array
    key: Key

    def __call__(self, labels: Array) -> Array:
        above = np.searchsorted(self.edges, (self.key(labels) if self.key else labels).astype(F64))
        return np.where(above < len(self.edges), above - 1, -1)


def by_bins(bins: Sequence[float | str], key: Key, attrs: Mapping[str, str], most: int) -> Classes:
    if len(bins) - 1 > most:
        raise too_many_groups(f"{len(bins) - 1:,}", most)
    edges = np.array(list(map(float, bins)))
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise invalid(f"'bins' must be two or more increasing edges, not {brief(bins)}.", "groupby.bins")
    texts = [repr(edge).removesuffix(".0") for edge in edges.tolist()]
    labels = np.array([f"({low}, {high}]" for low, high in pairwise(texts)])
    units = {"units": attrs["units"]} if "units" in attrs else {}
    return Classes(labels, units | {"treefold_intervals": "right"}, _Interval(edges, key))
