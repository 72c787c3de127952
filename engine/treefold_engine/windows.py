"""The geometry of StableHLO's `reduce_window`, one axis at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from treefold_engine.chunking import ceil_div
from treefold_engine.dimensions import axes_of
from treefold_engine.dtypes import Array
from treefold_engine.errors import invalid, too_large
from treefold_engine.job.specs import WindowSpec
from treefold_engine.outputs import Kept, Origin, Windowed

Padding: TypeAlias = str | list[int]

MOST_WRAPPED = 2**22
MOST_WEIGHTED_TAPS = 2**20


@dataclass(frozen=True)
class AxisWindow:
    """Tap `k` of output `o` is padded position `o * stride + k * dilation`.

    The source's position `i` is padded position `low + i * base_dilation`. Taps that meet only padding in
    every output are left out, so a window that dwarfs the array costs no more than one that covers it.
    """

    length: int
    outputs: int
    size: int
    stride: int
    dilation: int
    base_dilation: int
    low: int
    first_tap: int
    """How many leading taps were left out."""
    full_size: int
    origin: Origin
    wraps: bool = False
    """Its padding holds the elements from the other end."""

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def may_be_empty(self) -> bool:
        """Whether an output may have only padding and holes."""
        last_start = (self.outputs - 1) * self.stride
        has_holes = self.base_dilation > 1 or self.dilation > self.length
        return has_holes or self.low >= self.span or last_start >= self.low + self.length

    def taps(self, outputs: range) -> range:
        """The padded positions from these outputs' first tap to their last."""
        return range(outputs.start * self.stride, (outputs.stop - 1) * self.stride + self.span)

    def cells(self, padded: range) -> range:
        """The source's positions that lie among these padded ones."""
        start, stop = (ceil_div(end - self.low, self.base_dilation) for end in (padded.start, padded.stop))
        return range(max(0, start), max(0, min(self.length, stop)))


def resolve_window(spec: WindowSpec, dims: tuple[str, ...], shape: tuple[int, ...]) -> tuple[AxisWindow, ...]:
    steps = {name: _per_axis(getattr(spec, name), 1, dims, name) for name in _STEPS}
    for name, values in steps.items():
        for dim, value in zip(dims, values, strict=True):
            if value < 1:
                raise invalid(
                    f"window.{name} is {value} along {dim!r}; it must be at least 1.", f"window.{name}"
                )
    named = isinstance(spec.padding, str)
    padding: list[Any] = (
        [spec.padding] * len(shape) if named else _per_axis(spec.padding, "valid", dims, "padding")
    )
    windows = tuple(
        _axis_window(axis, n, padding[axis], *(steps[name][axis] for name in _STEPS))
        for axis, n in enumerate(shape)
    )
    # A centred window of even size is labelled as in xarray, and not half a step off.
    windows = tuple(
        replace(window, origin=Kept(axis))
        if padding[axis] in ("wrap", "same", "same_lower") and steps["stride"][axis] == 1
        else window
        for axis, window in enumerate(windows)
    )
    if math.prod(w.outputs * w.stride + w.full_size * w.dilation for w in windows) >= 2**62:
        raise too_large("The padded array has 2**62 positions or more. Use a smaller window.", "window")
    return windows


def unit_window(axis: int, length: int) -> AxisWindow:
    """It keeps an axis as it is."""
    return _axis_window(axis, length, "valid", 1, 1, 1, 1)


def unwrapped(window: AxisWindow) -> AxisWindow:
    """The window over an axis that has its padding in it, if it wraps."""
    if not window.wraps:
        return window
    return replace(window, length=len(window.taps(range(window.outputs))), low=0, wraps=False)


def tap_weights(spec: WindowSpec, dims: tuple[str, ...], windows: tuple[AxisWindow, ...]) -> Array | None:
    """The product of the weights along each dimension, for the taps that are not left out."""
    if not spec.weights:
        return None
    field = "window.weights"
    if (count := math.prod(window.size for window in windows)) > MOST_WEIGHTED_TAPS:
        raise too_large(f"A weighted window has {count:,} taps; the limit is {MOST_WEIGHTED_TAPS:,}.", field)
    product = np.ones(())
    given = _per_axis(spec.weights, None, dims, "weights")
    for dim, window, taps in zip(dims, windows, given, strict=True):
        if taps is not None and len(taps) != window.full_size:
            raise invalid(
                f"{field} has {len(taps)} along {dim!r}, where the window's size is {window.full_size}. "
                "Give one for each tap.",
                field,
            )
        kept = np.ones(window.size) if taps is None else taps[window.first_tap :][: window.size]
        product = np.multiply.outer(product, kept)
    return product


_STEPS = ("size", "stride", "dilation", "base_dilation")


def _per_axis(given: Any, default: Any, dims: tuple[str, ...], name: str) -> list[Any]:
    field, rank = f"window.{name}", len(dims)
    if isinstance(given, list):
        if len(given) != rank:
            raise invalid(
                f"{field} has {len(given)} entries, but the selection has rank {rank}. "
                "Give one for each axis, or a map from dimension to entry.",
                field,
            )
        return list(given)
    by_axis = dict(zip(axes_of(dims, given or {}, field), (given or {}).values(), strict=True))
    return [by_axis.get(axis, default) for axis in range(rank)]


def _axis_window(
    axis: int, n: int, padding: Padding, size: int, stride: int, dilation: int, base: int
) -> AxisWindow:
    dilated = (n - 1) * base + 1 if n else 0
    span = (size - 1) * dilation + 1
    if padding in ("same", "same_lower", "wrap"):
        if base != 1:
            raise invalid(
                f"The padding {padding!r} is not defined with base_dilation. Give pairs.", "window.padding"
            )
        total = max(0, (ceil_div(n, stride) - 1) * stride + span - n)
        low = total // 2 if padding == "same" else total - total // 2
        high = total - low
    elif isinstance(padding, list):
        low, high = padding
    else:
        low, high = (span - 1 if padding == "trailing" else 0), 0
    outputs = max(0, (low + dilated + high - span) // stride + 1)

    reach = span - 1
    origin: Origin = Windowed(
        axis, (2 * reach if padding == "trailing" else reach) - 2 * low, 2 * stride, 2 * base
    )
    if (size, stride, base, low, high) == (1, 1, 1, 0, 0):
        origin = Kept(axis)
    if padding == "wrap" and n and (low or high):
        if n + span > MOST_WRAPPED:
            raise too_large(
                f"A window that wraps covers {n + span:,} positions; the limit is {MOST_WRAPPED:,}.", "window"
            )
        return AxisWindow(n, outputs, size, stride, dilation, base, low, 0, size, origin, wraps=True)
    first = min(size - 1, max(0, ceil_div(low - (outputs - 1) * stride, dilation)))
    last = max(first, min(size - 1, (dilated - 1 + low) // dilation))
    dilation, low = (dilation if last > first else 1), low - first * dilation
    return AxisWindow(
        n, outputs, last - first + 1, stride if outputs > 1 else 1, dilation, base, low, first, size, origin
    )
