"""The coordinates of an output, which follow from where its axes come from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from treefold_engine.chunking import Box
from treefold_engine.dtypes import BF16, F32, F64, Array, native
from treefold_engine.outputs import Groups, Kept, Output, Quantiles, Windowed
from treefold_workers.results.centres import at_centres, source_span
from treefold_workers.results.labels import Coordinate, Labels
from treefold_workers.sources import read_decoded
from treefold_workers.sources.protocol import Source


@dataclass(frozen=True)
class OutputCoordinate:
    name: str
    axes: tuple[int, ...]
    """The output's axes that it lies along."""
    read: Callable[[Box], Array]
    attrs: Mapping[str, str] = field(default_factory=dict)
    reads_per_label: int = 1
    """About how many of the source's labels are read for each of these."""


def coordinates_of(output: Output, labels: Labels) -> Iterator[OutputCoordinate]:
    survivors: dict[int, tuple[int, Kept | Windowed]] = {}
    for axis, (dim, origin) in enumerate(zip(output.dims, output.origins, strict=True)):
        if isinstance(origin, Kept | Windowed):
            survivors[origin.axis] = axis, origin
        elif isinstance(origin, Quantiles):
            yield OutputCoordinate(dim, (axis,), partial(_cut, np.array(origin.q, F64)))
        elif isinstance(origin, Groups) and labels.groups is not None:
            yield OutputCoordinate(
                dim, (axis,), partial(read_labels, labels.groups.source), labels.groups.attrs
            )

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


def read_labels(source: Source, box: Box | None = None) -> Array:
    """Decoded labels, with NaN, NaT or "" for a missing one. Integers with a gap become floats."""
    values, missing = read_with_gaps(source, box)
    if values.dtype.kind == "U" or not missing.any():
        return values
    return np.where(missing, np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.nan, values)


def read_with_gaps(source: Source, box: Box | None = None) -> tuple[Array, Array]:
    """Decoded labels in a dtype that NumPy can sort, and which of them are missing."""
    values, declared = read_decoded(source, box)
    values = np.asarray(values)
    if values.dtype.kind in "USOT":
        values = _as_text(values)
        return values, np.asarray(values == "")
    values = values.astype(F32 if values.dtype == BF16 else native(values.dtype), copy=False)
    return values, np.asarray((values != values) | (False if declared is None else declared))


def _as_text(values: Array) -> Array:
    if values.dtype.kind == "U":
        return values.astype(native(values.dtype), copy=False)
    texts = [
        label.decode(errors="replace")
        if isinstance(label, bytes)
        else label
        if isinstance(label, str)
        else ""
        for label in values.ravel().tolist()
    ]
    return np.array(texts, str).reshape(values.shape)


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
