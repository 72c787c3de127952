"""The shape, dimensions and coordinates that a job's operands share, and fitting other arrays to them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from treefold_engine.arrays.source import Source
from treefold_engine.arrays.views import arrange, select
from treefold_engine.errors import TreefoldError, brief, invalid
from treefold_engine.labels.agreement import Agreement, compare_labels, extent
from treefold_engine.labels.dimensions import has_names, placeholders
from treefold_engine.labels.labelled import LabelledArray


class Frame:
    def __init__(self, operands: Sequence[LabelledArray]) -> None:
        self._operands = sorted(operands, key=lambda operand: not operand.is_named)
        self.is_named = self._operands[0].is_named
        self.shape = operands[0].shape
        self.dims = self._operands[0].dims or placeholders(len(self.shape))
        for number, operand in enumerate(operands[1:], start=1):
            for earlier, other in enumerate(operands[:number]):
                _check_pair(other, operand, f"source[{earlier}]", f"source[{number}]")

    def __str__(self) -> str:
        return _described(self.dims, self.shape)

    @cached_property
    def _owners(self) -> dict[str, LabelledArray]:
        """The first operand that has each coordinate."""
        owners: dict[str, LabelledArray] = {}
        for operand in self._operands:
            if (operand.dims or self.dims) == self.dims:
                owners |= {name: operand for name in operand.coordinate_names if name not in owners}
        return owners

    @property
    def coordinate_names(self) -> list[str]:
        return list(self._owners)

    def variable(self, name: str, field: str) -> LabelledArray:
        """A coordinate of an operand, or another variable of the first one's file."""
        try:
            return self._owners.get(name, self._operands[0]).sibling(name)
        except TreefoldError as error:
            raise TreefoldError(error.code, error.detail, field) from error

    def find(self, name: str) -> LabelledArray | None:
        return self._owners.get(name, self._operands[0]).find(name)

    def unknown(self, name: str) -> str:
        return self._operands[0].variable.unknown(name).detail

    def align(self, array: LabelledArray, field: str, axes: Sequence[int | None] | None = None) -> Source:
        """`array` with the frame's rank and axis order. `axes` places its own, if the job says where."""
        axes = self.axes_of(array, field) if axes is None else axes
        index: list[range | int] = []
        for own, (axis, length) in enumerate(zip(axes, array.shape, strict=True)):
            if axis is not None and length not in (1, self.shape[axis]):
                raise invalid(
                    f"{_subject(array, field)} does not fit the source {self}: it has {length} along "
                    f"{brief(self.dims[axis])}. Give it the source's length, before any selection, or 1.",
                    field,
                )
            index.append(0 if axis is None else self._order(array, own, axis, field))
        if not array.is_sibling:
            self._check_auxiliary(array, axes, index, field)
        placed = [axis for axis in axes if axis is not None]
        source = select(array.source, tuple(index))
        return arrange(source, tuple(placed.index(a) if a in placed else None for a in range(len(self.dims))))

    def _check_auxiliary(
        self, array: LabelledArray, axes: Sequence[int | None], index: Sequence[range | int], field: str
    ) -> None:
        """Coordinates that are not a dimension's own must agree too, once the array is turned to match."""
        taken = {
            dim: positions
            for dim, axis, positions in zip(array.dims or (), axes, index, strict=False)
            if axis is not None
            and self.dims[axis] == dim
            and array.shape[axes.index(axis)] == self.shape[axis]
        }
        for name in array.coordinate_names:
            if name in self.dims or name not in self._owners:
                continue
            ours = self.variable(name, field)
            theirs = array.sibling(name)
            dims = theirs.dims or ()
            if math.prod(theirs.shape) > 1 and set(dims) <= set(taken):
                turned = replace(theirs, source=select(theirs.source, tuple(taken[dim] for dim in dims)))
                _check_same(name, ours, turned, "the source", field)

    def matches_by_name(self, array: LabelledArray) -> bool:
        if self.is_named and array.is_named:
            return True
        return array.dims is not None and set(array.dims) <= set(self.dims)

    def axes_of(self, array: LabelledArray, field: str) -> list[int | None]:
        """The frame's axis for each of the array's, by name or else from the end. None if it has none."""
        rank = len(self.dims)
        if array.dims == self.dims:
            return list(range(rank))
        axes: list[int | None]
        if array.dims is not None and self.matches_by_name(array):
            axes = [self.dims.index(dim) if dim in self.dims else None for dim in array.dims]
            for dim in array.dims:
                if max(self.dims.count(dim), array.dims.count(dim)) > 1:
                    raise invalid(f"Several axes are named {brief(dim)}. Give {field} without names.", field)
            remedy = "Give it only dimensions that the source has"
        else:
            axes = [axis if axis >= 0 else None for axis in range(rank - len(array.shape), rank)]
            remedy = "Give it no more axes than the source"
        if any(axis is None and length != 1 for axis, length in zip(axes, array.shape, strict=True)):
            raise invalid(f"{_subject(array, field)} does not fit the source {self}. {remedy}.", field)
        return axes

    def _order(self, array: LabelledArray, own: int, axis: int, field: str) -> range:
        """The array's positions along its axis `own`, in the order of the frame's labels."""
        positions, dim = range(array.shape[own]), self.dims[axis]
        if array.dims is None or len(positions) != self.shape[axis] or len(positions) < 2:
            return positions
        own_dim = array.dims[own]
        if array.is_sibling or own_dim != dim or dim not in self._owners or dim not in array.coordinate_names:
            return positions
        ours, theirs = self.variable(dim, field), array.sibling(dim)
        agreement = compare_labels(ours, theirs) if ours.dims == theirs.dims == (dim,) else None
        if agreement is Agreement.DIFFERENT:
            raise invalid(
                f"The labels of {brief(dim)} differ: the source's run {extent(ours)}, and those of {field} "
                f"{extent(theirs)}. Put both on one grid, or give {field} without coordinates.",
                field,
            )
        return positions[::-1] if agreement is Agreement.REVERSED else positions


def _check_pair(first: LabelledArray, second: LabelledArray, first_field: str, field: str) -> None:
    both_named = first.is_named and second.is_named
    if first.shape != second.shape or (both_named and first.dims != second.dims):
        raise invalid(
            f"Operands must have one shape and the same dimensions, but {_subject(first, first_field)} and "
            f"{_subject(second, field)} differ.",
            field,
        )
    for name in first.coordinate_names:
        if name in second.coordinate_names:
            _check_same(name, first.sibling(name), second.sibling(name), first_field, field)


def _check_same(name: str, ours: LabelledArray, theirs: LabelledArray, our_field: str, field: str) -> None:
    """Scalar coordinates may differ, as the heights of a wind and a temperature do."""
    dims, their_dims = ours.dims or (), theirs.dims or ()
    if not dims or sorted(dims) != sorted(their_dims):
        return
    if dims != their_dims:
        theirs = replace(theirs, source=arrange(theirs.source, tuple(map(their_dims.index, dims))))
    if compare_labels(ours, theirs) is not Agreement.SAME:
        raise invalid(
            f"The labels of {brief(name)} differ: those of {our_field} run {extent(ours)}, and those of "
            f"{field} {extent(theirs)}. Put both on one grid, or give one without coordinates.",
            field,
        )


def _subject(array: LabelledArray, field: str) -> str:
    return f"{brief(array.name) if array.is_sibling else field} {_described(array.dims, array.shape)}"


def _described(dims: tuple[str, ...] | None, shape: tuple[int, ...]) -> str:
    return f"of shape {shape}" + (f" along ({', '.join(dims or ())})" if has_names(dims) else "")
