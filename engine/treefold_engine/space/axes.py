"""The cells along one axis of a grid, and the pairs between two such axes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treefold_engine.dtypes import F64, Array
from treefold_engine.errors import brief, invalid
from treefold_engine.logical.pairs import FieldsOnly, PairList, concatenated, spread_out

TURN = 360.0
_SLIVER = 1e-9
"""Of a cell. An overlap so thin comes from rounding."""
_LOOSE = 1e-2
"""Of a cell. Bounds that meet as nearly as this are meant to meet, though float32 could not say so."""
_AT_THE_POLE = 1e-5
"""Degrees. A bound that was worked out from its sine falls so far short."""


@dataclass(frozen=True, eq=False)
class Axis(FieldsOnly):
    """Its labels rise or fall throughout."""

    labels: Array
    lows: Array
    highs: Array
    period: float = 0

    @classmethod
    def of(
        cls, name: str, labels: Array, bounds: Array | None, period: float = 0, is_latitude: bool = False
    ) -> Axis:
        labels = np.unwrap(labels.astype(F64), period=period) if period else labels.astype(F64)
        steps = np.diff(labels)
        if not (len(labels) and np.isfinite(labels).all() and ((steps > 0).all() or (steps < 0).all())):
            remedy = "Sort them" + ", as longitudes from -180 to 180 if they lie across 0" * bool(period)
            raise invalid(f"The labels of {brief(name)} do not rise or fall throughout. {remedy}.")
        if is_latitude and abs(labels).max() > 90.001:
            raise invalid(f"{brief(name)} reaches {abs(labels).max():g}, so it is no latitude in degrees.")
        if bounds is None or not np.isfinite(bounds).all():
            edges = _halfway(name, labels)
            edges = _to_the_poles(edges) if is_latitude else edges
            bounds = np.stack([edges[:-1], edges[1:]], axis=1)
        elif period and len(labels) > 1:
            bounds = bounds - period * np.round((bounds - labels[:, None]) / period)
        bounds = bounds.astype(F64)
        if is_latitude:
            bounds = np.where(abs(bounds) > 90 - _AT_THE_POLE, np.copysign(90, bounds), bounds)
        return cls(labels, bounds.min(axis=1), bounds.max(axis=1), period)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def widths(self) -> Array:
        return np.asarray(self.highs - self.lows)

    @property
    def direction(self) -> int:
        return -1 if self.labels[-1] < self.labels[0] else 1

    @property
    def extent(self) -> tuple[float, float]:
        return float(self.lows.min()), float(self.highs.max())

    @property
    def goes_round(self) -> bool:
        low, high = self.extent
        return bool(self.period and high - low >= self.period - _LOOSE * self.widths.max())

    def in_sines(self) -> Axis:
        """Of latitudes. Areas on a sphere are then those of a plane."""
        labels, lows, highs = np.sin(np.deg2rad([self.labels, self.lows, self.highs]))
        return Axis(labels, lows, highs)

    def once_round(self) -> Axis:
        """A meridian that closes the grid, as 360 after 0, counts once."""
        low, high = self.extent
        if not self.period or high - low <= self.period + _LOOSE * self.widths.max():
            return self
        end = low + self.period
        return replace(self, lows=self.lows.clip(max=end), highs=self.highs.clip(max=end))

    @cached_property
    def rising(self) -> Axis:
        """The same cells, mirrored if their labels fall."""
        return self if self.direction > 0 else Axis(-self.labels, -self.highs, -self.lows, self.period)

    @cached_property
    def lines(self) -> tuple[Array, int]:
        """The borders of its `rising` cells. Cell `k` follows line `k * step`, which allows for gaps."""
        lows, highs = self.rising.lows, self.rising.highs
        if (lows[1:] - highs[:-1] <= _LOOSE * self.widths.max()).all():
            return np.maximum.accumulate(np.append(lows, highs[-1])), 1
        return np.maximum.accumulate(np.stack([lows, highs], axis=1).ravel()), 2

    def wrapped(self, points: Array) -> Array:
        """In the turn that lies around the axis."""
        if not self.period:
            return points
        return np.asarray(points - self.period * np.round((points - sum(self.extent) / 2) / self.period))

    def holding(self, points: Array) -> Array:
        """The cell that each point lies in, or -1."""
        own, points = self.rising, self.wrapped(points) * self.direction
        cells = (own.lows.searchsorted(points, "right") - 1).clip(0)
        slack = (_LOOSE if self.goes_round else _SLIVER) * self.widths[cells]
        return np.where((points >= own.lows[cells] - slack) & (points <= own.highs[cells] + slack), cells, -1)


def _halfway(name: str, labels: Array) -> Array:
    if len(labels) < 2:
        raise invalid(f"{brief(name)} has one label and no bounds, so the size of its cell is unknown.")
    middles = (labels[:-1] + labels[1:]) / 2
    return np.concatenate([2 * labels[:1] - middles[0], middles, 2 * labels[-1:] - middles[-1]])


def _to_the_poles(edges: Array) -> Array:
    """A Gaussian grid's last cell reaches the pole, though halfway falls a little short of it."""
    edges = edges.copy()
    for end, inner in ((0, 1), (-1, -2)):
        if 90 - abs(edges[end]) <= min(2, 0.51 * (abs(edges[end]) - abs(edges[inner]))):
            edges[end] = np.copysign(90, edges[end])
    return edges


def overlaps(source: Axis, target: Axis) -> PairList:
    """Each share is the part of the target that the cell covers."""
    source = source.once_round()
    order = np.arange(len(source))[:: source.direction]
    lows, highs = source.lows[order], source.highs[order]
    turns = range(1)
    if period := source.period:
        first, last = (target.extent[0] - highs[-1]) // period, (target.extent[1] - lows[0]) // period
        turns = range(int(first), int(last) + 1)
    found = []
    for shift in (turn * period for turn in turns):
        firsts = np.maximum.accumulate(highs + shift).searchsorted(target.lows, "right")
        targets, at = spread_out(firsts, ((lows + shift).searchsorted(target.highs) - firsts).clip(0))
        common = np.minimum(highs[at] + shift, target.highs[targets])
        common -= np.maximum(lows[at] + shift, target.lows[targets])
        is_real = common > _SLIVER * np.minimum(target.widths[targets], highs[at] - lows[at])
        found.append(PairList(targets, order[at], common / target.widths[targets]).at(is_real))
    return concatenated(found)


def neighbours(
    labels: Array, points: Array, period: float = 0, goes_round: bool = False
) -> tuple[Array, Array]:
    """For each point, the two labels around it and their shares in a straight line. Outside, both are 0."""
    order = np.argsort(labels, kind="stable")
    known = labels[order]
    if period:
        is_inside = (points >= known[0]) & (points <= known[-1])
        points = np.where(is_inside, points, points - period * np.floor((points - known[0]) / period))
    if goes_round and known[-1] < known[0] + period:
        order, known = np.append(order, order[0]), np.append(known, known[0] + period)
    below = (known.searchsorted(points, "right") - 1).clip(0, max(0, len(known) - 2))
    above = np.minimum(below + 1, len(known) - 1)
    gaps = np.where(above > below, known[above] - known[below], 1)
    shares = (
        np.stack([known[above] - points + (above == below), points - known[below]], axis=-1) / gaps[:, None]
    )
    is_inside = (points >= known[0]) & (points <= known[-1])
    return order[np.stack([below, above], axis=-1)], np.where(is_inside[:, None], shares, 0)


def nearer_of(shares: Array) -> Array:
    """All of each point's share for the nearer of its two `neighbours`. Halfway, that is the lower."""
    is_second = shares[:, 1] > shares[:, 0]
    return np.asarray(np.stack([~is_second, is_second], axis=1) * shares.any(axis=1, keepdims=True), F64)


def listed(cells: Array, shares: Array, targets: Array | None = None) -> PairList:
    """From a row of cells and of shares for each target."""
    targets = np.arange(len(cells)) if targets is None else targets
    pairs = PairList(np.repeat(targets, cells.shape[1]), cells.ravel(), shares.ravel())
    return pairs.at(pairs.shares != 0)


def crossed(rows: tuple[Array, Array], columns: tuple[Array, Array], width: int) -> tuple[Array, Array]:
    """Each point's cells and shares along two axes, as those of both."""
    cells = rows[0][:, :, None] * width + columns[0][:, None, :]
    shares = rows[1][:, :, None] * columns[1][:, None, :]
    shape = len(cells), cells.shape[1] * cells.shape[2]
    return cells.reshape(shape), shares.reshape(shape)
