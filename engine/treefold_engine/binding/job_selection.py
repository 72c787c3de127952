"""A job's `sel` and `isel`, which cut every source before any step sees it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TypeVar

from treefold_engine.binding.selection import selected_twice
from treefold_engine.dimensions import MadeDim, axis_of, distinct, has_names, is_number, placeholders
from treefold_engine.job.model import Reducing
from treefold_engine.labels.labelled import LabelledArray
from treefold_engine.logical.nodes import Dims

T = TypeVar("T")


def dims_of(array: LabelledArray) -> Dims:
    return distinct(array.dims or placeholders(len(array.shape)))


class JobSelection:
    """Numbers, and arrays without names, go by `widest`: the array of highest rank that the job reduces."""

    def __init__(self, job: Reducing, widest: Callable[[], LabelledArray | None]) -> None:
        self._widest = widest
        self.given = {field: getattr(job, field) for field in job.given("isel", "sel")}
        self.isel = self._by_name(job.isel or {}, "isel")
        self.sel = self._by_name(job.sel or {}, "sel")

    @cached_property
    def _frame(self) -> dict[str, int]:
        array = self._widest() if self.given else None
        return dict(zip(dims_of(array), array.shape, strict=True)) if array else {}

    def _by_name(self, entries: Mapping[str, T], kind: str) -> dict[str, T]:
        named: dict[str, T] = {}
        for key, entry in entries.items():
            dims = tuple(self._frame) if is_number(key) else ()
            name = dims[axis_of(dims, key, f"{kind}.{key}")] if dims else key
            if name in named:
                raise selected_twice(name, f"{kind}.{key}")
            named[name] = entry
        return named

    def dims_to_cut(self, array: LabelledArray, is_beside: bool) -> Dims:
        """The dimensions whose selection serves for each of the array's axes."""
        own = dims_of(array)
        if array.dims is not None and not is_beside:
            return own
        frame = tuple(self._frame)
        has_other_kind = has_names(own) != has_names(frame) and set(own).isdisjoint(frame)
        last = frame[len(frame) - len(own) :]
        fits = len(own) <= len(frame) and all(
            length == self._frame[dim] or 1 in (length, self._frame[dim])
            for dim, length in zip(last, array.shape, strict=True)
        )
        if fits and (array.dims is None or has_other_kind):
            return last
        # Cutting its first axis as the data's `dim_0` could make it fit their last.
        return tuple(MadeDim("unplaced", dim) for dim in own) if is_beside and array.dims is None else own
