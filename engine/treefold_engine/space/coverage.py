"""How much of each cell of a lattice polygons cover.

Each side is cut at the lattice's lines. A piece covers what lies to its right in its row, or uncovers it if
it runs the other way, so a running total along the row gives every cell. Heights are whole numbers, so
that the total is exactly 0 outside, and no cell's share depends on which others were asked for.

exactextract does this for one polygon at a time, in float32, and only on even grids.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import I64, Array
from treefold_engine.logical.pairs import PairList, spread_out
from treefold_engine.space.grids import Lattice
from treefold_engine.space.rings import Rings

_WHOLE = 2**48
"""A cell's height."""
_SLIVER = 1e-10
"""Of a cell. So little comes from rounding, where a side lies on a line."""


class _Sides(NamedTuple):
    """`y0` is below `y1`."""

    x0: Array
    y0: Array
    x1: Array
    y1: Array
    owners: Array
    signs: Array
    """1 if the polygon lies to its right, and else -1."""

    def x_at(self, numbers: Array, y: Array) -> Array:
        x0, y0, x1, y1 = (each[numbers] for each in self[:4])
        return np.where(y == y1, x1, x0 + (x1 - x0) * ((y - y0) / (y1 - y0)))


class _Pieces(NamedTuple):
    sides: Array
    rows: Array
    columns: Array
    heights: Array
    areas: Array
    """To its right within its own cell."""


def covered(
    rings: Rings, lattice: Lattice, box: Box, most: int, by_centres: bool = False
) -> Iterator[PairList]:
    """Each owner's cells in the box, with the part that it covers. `by_centres`, that is all or nothing."""
    (ys, y_step), (xs, x_step) = lattice.y.lines, lattice.x.lines
    if by_centres:
        ys, xs, y_step, x_step = lattice.y.rising.labels, lattice.x.rising.labels, 1, 1
    rows = range(box[0].start * y_step, (box[0].stop - 1) * y_step + 1)
    columns = range(box[1].start * x_step, (box[1].stop - 1) * x_step + 1)
    sides = _sides(rings, lattice, ys[rows.start], ys[min(rows.stop, len(ys) - 1)])
    pieces = (_at_centres if by_centres else _in_cells)(sides, ys, xs, rows)
    owners, row, firsts, counts, parts = _runs(sides, pieces, rows, columns)
    if not len(counts):
        return
    ends = np.cumsum(counts)
    borders = np.unique([0, *ends.searchsorted(range(most, ends[-1], most)), len(ends)])
    for part in map(slice, borders[:-1], borders[1:]):
        run, at = spread_out(firsts[part], counts[part])
        own_rows = row[part][run]
        pairs = PairList(
            owners[part][run], own_rows // y_step * len(lattice.x) + at // x_step, parts[part][run]
        )
        yield pairs if x_step == y_step == 1 else pairs.at((own_rows % y_step == 0) & (at % x_step == 0))


def _sides(rings: Rings, lattice: Lattice, bottom: float, top: float) -> _Sides:
    """Those that may matter between two heights, mirrored so that the lattice's lines rise."""
    x, y, following = rings.x * lattice.x.direction, rings.y * lattice.y.direction, rings.following
    turning = np.sign(rings.areas()).astype(I64) * rings.signs * lattice.x.direction * lattice.y.direction
    ahead = y[following]
    starts = np.flatnonzero((y != ahead) & (np.maximum(y, ahead) >= bottom) & (np.minimum(y, ahead) <= top))
    ends = following[starts]
    falls = y[ends] < y[starts]
    low, high = np.where(falls, ends, starts), np.where(falls, starts, ends)
    signs = rings.each(turning)[starts] * np.where(falls, 1, -1)
    return _Sides(x[low], y[low], x[high], y[high], rings.each(rings.owners)[starts].astype(I64), signs)


def _at_centres(sides: _Sides, ys: Array, xs: Array, rows: range) -> _Pieces:
    """A centre on the border between two polygons lies in one of them."""
    firsts, ends = (ys.searchsorted(y).clip(rows.start, rows.stop) for y in (sides.y0, sides.y1))
    side, row = spread_out(firsts, ends - firsts)
    heights = np.full(len(side), _WHOLE)
    return _Pieces(side, row, xs.searchsorted(sides.x_at(side, ys[row])), heights, heights.astype(float))


def _in_cells(sides: _Sides, ys: Array, xs: Array, rows: range) -> _Pieces:
    firsts = (ys.searchsorted(sides.y0, "right") - 1).clip(rows.start, rows.stop)
    side, row = spread_out(firsts, ys.searchsorted(sides.y1).clip(rows.start, rows.stop) - firsts)
    has_height = ys[row + 1] > ys[row]
    side, row = side[has_height], row[has_height]
    ya, yb = np.maximum(sides.y0[side], ys[row]), np.minimum(sides.y1[side], ys[row + 1])
    va, vb = (np.rint((y - ys[row]) / (ys[row + 1] - ys[row]) * _WHOLE) for y in (ya, yb))
    xa, xb = sides.x_at(side, ya), sides.x_at(side, yb)
    left, right = np.minimum(xa, xb), np.maximum(xa, xb)

    firsts = xs.searchsorted(left, "right") - 1
    part, column = spread_out(firsts, np.maximum(xs.searchsorted(right) - firsts, 1))
    lines = np.concatenate([[-np.inf], xs, [np.inf]])
    west, east, left, right, height = (
        lines[column + 1],
        lines[column + 2],
        left[part],
        right[part],
        (vb - va)[part],
    )
    start, stop = np.maximum(left, west), np.minimum(right, east)
    with np.errstate(invalid="ignore", divide="ignore"):
        below = np.where(start == left, 0, np.rint(height * ((start - left) / (right - left))))
        heights = np.where(stop == right, height, np.rint(height * ((stop - left) / (right - left)))) - below
        to_the_right = np.nan_to_num(((east - start) + (east - stop)) / (2 * (east - west)), posinf=0)
    return _Pieces(side[part], row[part], column, heights.astype(I64), heights * to_the_right)


def _runs(sides: _Sides, pieces: _Pieces, rows: range, columns: range) -> tuple[Array, ...]:
    """Cells of one row that an owner covers alike: the owner, row, first column, count, and part covered."""
    width = len(columns) + 2  # A place on either side for all that lies beyond.
    places = (sides.owners[pieces.sides] * len(rows) + pieces.rows - rows.start) * width
    places += (pieces.columns - columns.start + 1).clip(0, width - 1)
    order = np.argsort(places, kind="stable")
    places, signs = places[order], sides.signs[pieces.sides[order]]
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    heights, areas = (np.add.reduceat(each[order] * signs, firsts) for each in pieces[3:])
    places, after = places[firsts], np.cumsum(heights)
    # Each place that a side passes through, and then those before the next such.
    starts = np.stack([places, places + 1], axis=1).ravel()
    is_within = (places % width > 0) & (places % width < width - 1)
    counts = np.stack([is_within, np.diff(places, append=places[-1:] + 1) - 1], axis=1).ravel()
    parts = np.stack([after - heights + areas, after], axis=1).ravel() / _WHOLE
    kept = np.flatnonzero((parts > _SLIVER) & (counts > 0))
    lines, at = np.divmod(starts[kept], width)
    owners, row = np.divmod(lines, len(rows))
    return owners, row + rows.start, at - 1 + columns.start, counts[kept], parts[kept].clip(max=1)
