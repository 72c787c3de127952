"""Which cells each target of a sparse reduction takes in, and by what share.

Pairs may be far too many to list. So they come in patches whose reach is known, which is all that a plan
needs, and a task asks for those of one block at a time.
"""

from __future__ import annotations

import hashlib
import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from treefold_engine.chunking import Box, box_of, ceil_div
from treefold_engine.dtypes import I32, I64, Array
from treefold_engine.errors import too_large
from treefold_engine.logical.nodes import Shape

MOST_LISTED = 2**25
"""Pairs that travel with a plan."""
_MOST_PATCHES_OF_A_LIST = 2**16


class PairList(NamedTuple):
    """Targets and cells are numbered in C order."""

    targets: Array
    cells: Array
    shares: Array

    def at(self, index: Array | slice) -> PairList:
        return PairList(self.targets[index], self.cells[index], self.shares[index])

    def cut(self, most: int) -> Iterator[PairList]:
        return (self.at(slice(start, start + most)) for start in range(0, len(self.cells), most))


def concatenated(lists: Iterator[PairList] | Sequence[PairList]) -> PairList:
    parts, count = [PairList(np.zeros(0, I64), np.zeros(0, I64), np.zeros(0))], 0
    for each in lists:
        parts.append(each)
        check_listed(count := count + len(each.cells))
    return PairList(*map(np.concatenate, zip(*parts, strict=True)))


def check_listed(count: int) -> None:
    if count > MOST_LISTED:
        raise too_large(
            f"This needs a list of over {MOST_LISTED:,} pairs of cells, the limit. Select a smaller region."
        )


def spread_out(starts: Array, counts: Array) -> tuple[Array, Array]:
    """For each member of some ranges: the number of its range, and the member."""
    numbers = np.repeat(np.arange(len(counts)), counts)
    return numbers, np.arange(len(numbers)) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def numbers_in(box: Box, shape: Shape) -> Array:
    return np.ravel(np.ravel_multi_index(np.ix_(*(np.arange(r.start, r.stop) for r in box)), shape))


def lie_in(numbers: Array, box: Box, shape: Shape) -> Array:
    places = zip(np.unravel_index(numbers, shape), box, strict=True)
    return np.asarray(np.logical_and.reduce([(at >= span.start) & (at < span.stop) for at, span in places]))


class Reach(NamedTuple):
    """A box for each patch: a row for each axis of the targets, then of the cells. The first row ascends."""

    starts: Array
    stops: Array

    def meeting(self, box: Box) -> Array:
        """The patches that meet a box in its first axes."""
        first = int(self.stops[0].searchsorted(I32.type(box[0].start), "right"))
        end = max(first, int(self.starts[0].searchsorted(I32.type(box[0].stop))))
        meets = np.ones(end - first, bool)
        for starts, stops, span in zip(self.starts[1:], self.stops[1:], box[1:], strict=False):
            meets &= (starts[first:end] < span.stop) & (stops[first:end] > span.start)
        return first + np.flatnonzero(meets)


@dataclass(frozen=True, eq=False)
class FieldsOnly:
    """It is pickled without what it has cached since, which would change its digest."""

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True, eq=False)
class Pairs(FieldsOnly, ABC):
    targets: Shape
    cells: Shape

    @abstractmethod
    def within(self, targets: Box, cells: Box, most: int) -> Iterator[PairList]:
        """Those of these targets and cells, about `most` at a time. No share depends on the boxes."""

    @abstractmethod
    def touched(self, targets: Box, borders: Sequence[Array]) -> Array:
        """Which of the boxes between these borders the targets may take from. None lies outside them."""

    @abstractmethod
    def met(self, targets: Box) -> list[Array]:
        """Along each axis, whether they may take from each position."""

    @abstractmethod
    def count(self, targets: Box) -> int:
        """About how many pairs they have, and rather more."""

    @cached_property
    def digest(self) -> bytes:
        """Pairs that have the same one are the same."""
        digest = hashlib.sha256()
        digest.update(pickle.dumps(self, 5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Patched(Pairs):
    reach: Reach

    def _of_cells(self, targets: Box) -> tuple[Array, Array]:
        chosen, rank = self.reach.meeting(targets), len(self.targets)
        return self.reach.starts[rank:, chosen], self.reach.stops[rank:, chosen]

    def touched(self, targets: Box, borders: Sequence[Array]) -> Array:
        sides = zip(borders, *self._of_cells(targets), strict=True)
        ends = [
            ((at.searchsorted(starts, "right") - 1).clip(0), at.searchsorted(stops).clip(max=len(at) - 1))
            for at, starts, stops in sides
        ]
        return _covered(ends, [len(at) - 1 for at in borders])

    def met(self, targets: Box) -> list[Array]:
        return self._met_by_all if targets == box_of(self.targets) else self._met(targets)

    @cached_property
    def _met_by_all(self) -> list[Array]:
        return self._met(box_of(self.targets))

    def _met(self, targets: Box) -> list[Array]:
        sides = zip(*self._of_cells(targets), self.cells, strict=True)
        return [_covered([(starts, stops)], [length]) for starts, stops, length in sides]

    def count(self, targets: Box) -> int:
        starts, stops = self._of_cells(targets)
        return int((stops - starts).prod(axis=0, dtype=I64).sum()) + 4 * math.prod(map(len, targets))


def _covered(ends: Sequence[tuple[Array, Array]], shape: Sequence[int]) -> Array:
    """Where any of some boxes lies. Each adds one at its first corner, and takes it back at the next."""
    padded = [length + 1 for length in shape]
    counts = np.zeros(padded, I64)
    for corner in np.ndindex(*[2] * len(shape)):
        places = np.ravel_multi_index([each[side] for each, side in zip(ends, corner, strict=True)], padded)
        counts += (-1) ** sum(corner) * np.bincount(places, minlength=counts.size).reshape(padded)
    for axis in range(len(shape)):
        counts = counts.cumsum(axis)
    return counts[(slice(-1),) * len(shape)] > 0


@dataclass(frozen=True, eq=False)
class Listed(Patched):
    pairs: PairList
    """By target."""

    @classmethod
    def of(cls, targets: Shape, cells: Shape, pairs: PairList) -> Listed:
        check_listed(len(pairs.cells))
        pairs = pairs.at(np.argsort(pairs.targets, kind="stable"))
        firsts = np.arange(0, len(pairs.cells), _patch_length(pairs))
        places = (*np.unravel_index(pairs.targets, targets), *np.unravel_index(pairs.cells, cells))
        starts, lasts = (
            np.array([pick.reduceat(at, firsts) for at in places], I32) for pick in (np.minimum, np.maximum)
        )
        return cls(targets, cells, Reach(starts, lasts + 1), pairs)

    def _near(self, box: Box) -> tuple[Array, Array]:
        """Where the patches that meet the box begin, and their lengths."""
        length = _patch_length(self.pairs)
        firsts = self.reach.meeting(box) * length
        return firsts, np.minimum(length, len(self.pairs.cells) - firsts)

    def within(self, targets: Box, cells: Box, most: int) -> Iterator[PairList]:
        for near in self.pairs.at(spread_out(*self._near((*targets, *cells)))[1]).cut(most):
            yield near.at(lie_in(near.targets, targets, self.targets) & lie_in(near.cells, cells, self.cells))

    def count(self, targets: Box) -> int:
        return int(self._near(targets)[1].sum())


def _patch_length(pairs: PairList) -> int:
    return max(1, ceil_div(len(pairs.cells), _MOST_PATCHES_OF_A_LIST))


@dataclass(frozen=True, eq=False)
class Separable(Pairs):
    """Each factor has axes of its own. Their product is only ever formed for a block."""

    factors: tuple[Listed, ...]

    @classmethod
    def of(cls, *factors: Listed) -> Separable:
        return cls(sum((f.targets for f in factors), ()), sum((f.cells for f in factors), ()), factors)

    def _shared_out(self, targets: Box) -> Iterator[tuple[Listed, Box, slice]]:
        """Each factor, its targets, and its axes of the cells."""
        theirs = pairwise(accumulate((len(each.targets) for each in self.factors), initial=0))
        axes = pairwise(accumulate((len(each.cells) for each in self.factors), initial=0))
        for factor, own, along in zip(self.factors, theirs, axes, strict=True):
            yield factor, targets[slice(*own)], slice(*along)

    def within(self, targets: Box, cells: Box, most: int) -> Iterator[PairList]:
        lists = [concatenated(f.within(own, cells[at], most)) for f, own, at in self._shared_out(targets)]
        return self._products(lists, most) if all(len(each.cells) for each in lists) else iter(())

    def _products(self, lists: Sequence[PairList], most: int) -> Iterator[PairList]:
        *outer, inner = lists
        if not outer:
            yield from inner.cut(most)
            return
        last = self.factors[len(outer)]
        for rows in self._products(outer, max(1, most // len(inner.cells))):
            for row in inner.cut(most):
                yield PairList(
                    np.add.outer(rows.targets * math.prod(last.targets), row.targets).ravel(),
                    np.add.outer(rows.cells * math.prod(last.cells), row.cells).ravel(),
                    np.multiply.outer(rows.shares, row.shares).ravel(),
                )

    def touched(self, targets: Box, borders: Sequence[Array]) -> Array:
        each = (factor.touched(own, borders[at]) for factor, own, at in self._shared_out(targets))
        return reduce(np.logical_and.outer, each)

    def met(self, targets: Box) -> list[Array]:
        return [along for factor, own, _ in self._shared_out(targets) for along in factor.met(own)]

    def count(self, targets: Box) -> int:
        return math.prod(factor.count(own) for factor, own, _ in self._shared_out(targets))
