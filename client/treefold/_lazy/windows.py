"""xarray's `rolling` and `coarsen`, as windows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from treefold._lazy import elementwise
from treefold._lazy.errors import Mistake
from treefold._lazy.positions import relabelled, take
from treefold._lazy.reducing import Op, floating, reduction, same
from treefold._lazy.value import Value, from_variable


@dataclass(frozen=True)
class Rolling:
    sizes: Mapping[str, int]
    centred: Mapping[str, bool]
    min_periods: int | None = None
    wraps: bool = False
    taps: Mapping[str, Sequence[float]] | None = None

    def reduce(self, value: Value, op: Op) -> Value | None:
        sizes = {dim: size for dim, size in self.sizes.items() if dim in value.sizes}
        if not sizes or value.dtype.kind not in op.kinds:
            return None if sizes else value
        least = self.min_periods or math.prod(sizes.values())
        window = self._window(sizes)
        value = elementwise.with_gaps(value)
        if op.dtype(op.prepare(value), list(sizes)).kind in "biu":
            result = reduction(value, op, [], window=window)
            count = reduction(value, Op("count", lambda *_: np.dtype(np.int64)), [], window=window)
            result = elementwise.masked(result, elementwise.apply("greater_equal", count, least))
        else:
            result = reduction(value, replace(op, min_count=least), [], window=window)
        for dim, size in sizes.items():
            if self.centred[dim] and size % 2 == 0 and value.labels(dim) is not None:
                result = relabelled(result, dim, value.coords[dim])  # The service's lie between two.
        return replace(result, coords={**result.coords, **value.coords})

    def _window(self, sizes: dict[str, int]) -> dict[str, Any]:
        padding = {
            dim: "wrap" if self.wraps else "same_lower" if self.centred[dim] else "trailing" for dim in sizes
        }
        taps = {dim: tuple(taps) for dim, taps in (self.taps or {}).items() if dim in sizes}
        return {"size": sizes, "padding": padding} | ({"weights": taps} if taps else {})


@dataclass(frozen=True)
class Coarsening:
    sizes: Mapping[str, int]
    boundary: str
    sides: Mapping[str, str]

    def check(self, lengths: Mapping[str, int]) -> None:
        if self.boundary not in ("exact", "trim", "pad"):
            raise Mistake(f"boundary is 'exact', 'trim' or 'pad', not {self.boundary!r}.")
        for dim, size in self.sizes.items():
            if self.sides[dim] not in ("left", "right"):
                raise Mistake(f"side is 'left' or 'right', not {self.sides[dim]!r}.")
            if self.boundary == "exact" and lengths[dim] % size:
                detail = f"The {lengths[dim]} positions of {dim!r} make no whole blocks of {size}."
                raise Mistake(f"{detail} Give boundary='trim' or boundary='pad'.")

    def reduce(self, value: Value, op: Op) -> Value | None:
        sizes = {dim: size for dim, size in self.sizes.items() if dim in value.sizes}
        if not sizes or value.dtype.kind not in op.kinds:
            return None if sizes else value
        result = self._blocks(value, op, sizes)
        coords = {name: self._labels(labels) for name, labels in value.coords.items()}
        result = replace(result, coords={**result.coords, **coords})
        for dim in sizes:
            labels = value.labels(dim)
            is_padded = self.boundary == "pad" and value.sizes[dim] % sizes[dim]
            if labels is not None and (is_padded or not _is_regular(labels)):
                result = relabelled(result, dim, coords[dim])  # The service's are centres, not means.
        return result

    def _blocks(self, value: Value, op: Op, sizes: dict[str, int]) -> Value:
        padding = {}
        for dim, size in sizes.items():
            length, is_left = value.sizes[dim], self.sides[dim] == "left"
            if self.boundary == "pad" and length % size:
                padding[dim] = [0, -length % size] if is_left else [-length % size, 0]
            elif not is_left:
                value = take(value, dim, range(length % size, length))
        window = {"size": sizes, "stride": sizes} | ({"padding": padding} if padding else {})
        result = reduction(elementwise.with_gaps(value) if padding else value, op, [], window=window)
        lengths = {dim: (value.sizes[dim] + sum(padding.get(dim, ()))) // size for dim, size in sizes.items()}
        return replace(result, sizes={**result.sizes, **lengths})

    def _labels(self, labels: Value) -> Value:
        sizes = {dim: size for dim, size in self.sizes.items() if dim in labels.sizes}
        if not sizes:
            return labels
        if labels.known is None:
            return self._blocks(labels, Op("mean", floating if labels.is_number else same), sizes)
        is_text = labels.dtype.kind == "U" or (
            labels.dtype.kind == "O" and not hasattr(labels.known.flat[0], "calendar")
        )
        if is_text:
            raise Mistake("Labels that are text or intervals have no mean. Use .drop_vars on them first.")
        is_padded = self.boundary == "pad" and any(labels.sizes[dim] % size for dim, size in sizes.items())
        if is_padded and labels.is_calendar_dates:
            raise Mistake("Dates of this calendar cannot be padded. Give boundary='trim', or use .resample.")
        sides = {dim: self.sides[dim] for dim in sizes}
        return from_variable(xr.Variable.coarsen(labels.variable, sizes, "mean", self.boundary, sides))  # type: ignore[no-untyped-call]


def _is_regular(labels: Any) -> bool:
    return len(set(np.diff(labels).tolist())) < 2
