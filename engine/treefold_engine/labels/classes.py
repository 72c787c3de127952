"""Rules that sort labels into groups: by value, or into intervals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal, Self

import numpy as np

from treefold_engine.arrays.source import Source
from treefold_engine.dtypes import F64, I32, I64, Array
from treefold_engine.errors import TreefoldError, brief, invalid, too_large
from treefold_engine.labels.bounds import between
from treefold_engine.labels.reading import read_with_gaps
from treefold_engine.logical.nodes import MOST_IN_TABLE

_LONGEST_TABLE = 2**18


@dataclass(frozen=True)
class Classes:
    labels: Array
    """One for each group, in order."""
    attrs: Mapping[str, str]
    number: Callable[[Array], Array]
    """Each label's group, or -1. Picklable, since tasks call it for labels that are too many to hold."""
    bounds: Array | None = None


def too_many_groups(count: str, most: int) -> TreefoldError:
    return too_large(
        f"'groupby' gives {count} groups, and the limit is {most:,}. Group more coarsely.", "groupby"
    )


@dataclass(frozen=True, eq=False)
class Lookup:
    """The group of each of the sorted `known` labels is its position, or its entry in `numbers`."""

    known: Array
    numbers: Array | None = None

    def __call__(self, labels: Array) -> Array:
        places = np.searchsorted(self.known, labels).clip(max=len(self.known) - 1)
        return np.where(
            self.known[places] == labels, places if self.numbers is None else self.numbers[places], -1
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


def _distinct(labels: Array) -> Array:
    """Asked for counts, NumPy sorts. Otherwise it hashes, which is far slower where most labels differ."""
    return np.unique(labels, return_counts=True)[0]


def by_value(source: Source, attrs: Mapping[str, str], most: int) -> Classes:
    if source.info.dtype.kind == "c":
        raise invalid("Complex numbers have no order, so they cannot label groups.", "groupby")
    found: list[Array] = []
    for labels in present_labels(source):
        if labels.size:
            found.append(_distinct(labels))
        # Merging only when the new labels outnumber the known keeps the sorting near-linear.
        if len(found) > 1 and sum(map(len, found[1:])) >= len(found[0]):
            found = [_distinct(np.concatenate(found))]
        if found and len(found[0]) > most:
            break
    if not found:
        raise invalid("There are no groups: every label is missing, or the selection is empty.", "groupby")
    distinct = _distinct(np.concatenate(found))
    if len(distinct) > most:
        raise too_many_groups(f"at least {len(distinct):,}", most)
    is_dense = distinct.dtype.kind in "iu" and int(distinct[-1]) - int(distinct[0]) < _LONGEST_TABLE
    return Classes(distinct, attrs, _Table.of(distinct) if is_dense else Lookup(distinct))


@dataclass(frozen=True, eq=False)
class _Interval:
    edges: Array
    side: Literal["left", "right"]

    def __call__(self, labels: Array) -> Array:
        above = np.searchsorted(self.edges, labels.astype(F64), self.side)
        return np.where(above < len(self.edges), above - 1, -1)


def by_bins(bins: Sequence[float | str], closed: str, attrs: Mapping[str, str], most: int) -> Classes:
    if len(bins) - 1 > most:
        raise too_many_groups(f"{len(bins) - 1:,}", most)
    edges = np.array(list(map(float, bins)))
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise invalid(f"'bins' must be two or more increasing edges, not {brief(bins)}.", "groupby.bins")
    texts = [repr(edge).removesuffix(".0") for edge in edges.tolist()]
    opening, closing = "[)" if closed == "left" else "(]"
    labels = np.array([f"{opening}{low}, {high}{closing}" for low, high in pairwise(texts)])
    units = {"units": attrs["units"]} if "units" in attrs else {}
    number = _Interval(edges, "right" if closed == "left" else "left")
    return Classes(labels, units | {"treefold_intervals": closed}, number, between(edges))


def present_labels(source: Source) -> Iterator[Array]:
    """Every label that is not missing, in pieces of whole stored chunks."""
    info = source.info
    if not all(info.shape):
        return
    room, cuts = MOST_IN_TABLE, []
    for chunks, length in reversed(list(zip(info.chunks, info.shape, strict=True))):
        if info.chunk_bytes:
            spans = list(chunks.cut(range(length), max(1, room // chunks.width)))
        else:
            spans = [range(start, min(length, start + room)) for start in range(0, length, room)]
        room = max(1, room // max(map(len, spans)))
        cuts.append(spans)
    for box in product(*reversed(cuts)):
        labels, missing = read_with_gaps(source, box)
        yield labels[~missing]
