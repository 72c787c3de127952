"""The coordinates of an output, which follow from where its axes come from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import F64, Array
from treefold_engine.labels.reading import read_labels
from treefold_engine.metadata.centres import at_centres, source_span
from treefold_engine.metadata.model import Coordinate, Metadata
from treefold_engine.outputs import Bins, Groups, Kept, Origin, Quantiles, Windowed


@dataclass(frozen=True)
class OutputCoordinate:
    name: str
    axes: tuple[int, ...]
    """The output's axes that it lies along."""
    read: Callable[[Box], Array]
    attrs: Mapping[str, str] = field(default_factory=dict)
    reads_per_label: int = 1
    """About how many of the source's labels are read for each of these."""


def coordinates_of(
    dims: Sequence[str], of_axes: Sequence[Origin], labels: Metadata
) -> Iterator[OutputCoordinate]:
    survivors: dict[int, tuple[int, Kept | Windowed]] = {}
    for axis, (dim, origin) in enumerate(zip(dims, of_axes, strict=True)):
        if isinstance(origin, Kept | Windowed):
            survivors[origin.axis] = axis, origin
        elif isinstance(origin, Quantiles):
            yield OutputCoordinate(dim, (axis,), partial(_cut, np.array(origin.q, F64)))
        elif isinstance(origin, Bins):
            units = {"units": labels.attrs["units"]} if "units" in labels.attrs else {}
            attrs = {**units, "treefold_intervals": "left"}
            yield OutputCoordinate(dim, (axis,), partial(_cut, _intervals(origin.edges)), attrs)
        elif isinstance(origin, Groups) and labels.groups:
            groups = labels.groups[origin.key]
            yield OutputCoordinate(dim, (axis,), partial(read_labels, groups.source), groups.attrs)
    for name, coordinate in labels.coordinates.items():
        if not all(axis in survivors for axis in coordinate.axes):
            continue
        axes = tuple(survivors[axis][0] for axis in coordinate.axes)
        origins = tuple(survivors[axis][1] for axis in coordinate.axes)
        windows = [origin for origin in origins if isinstance(origin, Windowed)]
        if windows and 0 in coordinate.source.info.shape:
            continue
        stride = int(np.prod([max(1.0, window.step / window.scale) for window in windows]).clip(1, 2**40))
        yield OutputCoordinate(name, axes, partial(_follow, coordinate, origins), coordinate.attrs, stride)


def _intervals(edges: Sequence[float]) -> Array:
    *lefts, last = (repr(edge).removesuffix(".0") for edge in edges)
    return np.array([*(f"[{low}, {high})" for low, high in pairwise(lefts)), f"[{lefts[-1]}, {last}]"])


def _cut(values: Array, box: Box) -> Array:
    return values[box[0].start : box[0].stop]


def _follow(coordinate: Coordinate, origins: tuple[Kept | Windowed, ...], box: Box) -> Array:
    lengths = coordinate.source.info.shape
    spans = tuple(
        source_span(origin, wanted, length) if isinstance(origin, Windowed) else wanted
        for origin, wanted, length in zip(origins, box, lengths, strict=True)
    )
    values = read_labels(coordinate.source, spans)
    for axis, origin in enumerate(origins):
        if isinstance(origin, Windowed):
            values = at_centres(values, axis, origin, box[axis], spans[axis], coordinate.attrs)
    return values
