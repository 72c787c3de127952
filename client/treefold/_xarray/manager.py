"""The chunk manager, through which xarray computes, keeps and stores lazy arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from xarray.namedarray.parallelcompat import ChunkManagerEntrypoint, list_chunkmanagers

from treefold._array import running
from treefold._array.array import LazyArray, in_numpy, node_of
from treefold._array.nodes import Node
from treefold._array.reducing import Op, Over, reduced
from treefold._xarray.tracing import call_traced
from treefold_engine.arrays.boxes import slabs, slices_of
from treefold_engine.errors import invalid

_STORED_AT_ONCE = 256 * 2**20
_FOR_DASK = ("scheduler", "num_workers", "optimize_graph", "traverse", "get", "retries", "priority")
"""Options of `compute` that programs pass, and that mean nothing here. Any others are the job's fields."""


def _with_values(data: Sequence[Any], run: Callable[..., Sequence[Any]], options: Mapping[str, Any]) -> Any:
    fields = {name: value for name, value in options.items() if name not in _FOR_DASK}
    found = iter(run([each.node for each in data if isinstance(each, LazyArray)], **fields))
    return tuple(next(found) if isinstance(each, LazyArray) else each for each in data)


class TreefoldManager(ChunkManagerEntrypoint[Any]):
    def __init__(self) -> None:
        self.array_cls = LazyArray

    def chunks(self, data: Any) -> Any:
        return data.chunks

    def normalize_chunks(self, chunks: Any, shape: Any = None, *_: Any, **__: Any) -> Any:
        return tuple((length,) for length in shape)

    def from_array(self, data: Any, chunks: Any, **options: Any) -> Any:
        """An array in memory mixes with lazy ones as it is."""
        return np.asarray(data)

    def rechunk(self, data: Any, chunks: Any, **options: Any) -> Any:
        return data

    def unify_chunks(self, *arrays_and_dims: Any, **options: Any) -> Any:
        return {}, list(arrays_and_dims[::2])

    def shuffle(self, x: Any, indexer: Any, axis: int, chunks: Any) -> Any:
        return np.take(x, np.concatenate(indexer).astype(int), axis)

    def compute(self, *data: Any, **options: Any) -> Any:
        return _with_values(data, running.compute, options)

    def persist(self, *data: Any, **options: Any) -> Any:
        def kept(nodes: Sequence[Node], **fields: Any) -> list[LazyArray]:
            return list(map(LazyArray, running.persist(nodes, **fields)))

        return _with_values(data, kept, options)

    def reduction(self, arr: Any, func: Any, *_: Any, axis: Any = None, **options: Any) -> Any:
        """xarray asks only for the first or last valid element."""
        name = func.keywords["op"].__name__.removeprefix("nan")
        return LazyArray(reduced(Op(name, skipna=True), [arr.node], Over((axis,))))

    def apply_gufunc(self, func: Any, signature: str, *args: Any, **options: Any) -> Any:
        if options.get("vectorize"):
            return in_numpy(np.vectorize(func, options.get("output_dtypes"), signature=signature), args, {})
        return call_traced(func, args)

    def map_blocks(self, func: Any, *args: Any, **options: Any) -> Any:
        of_blocks = ("dtype", "chunks", "drop_axis", "new_axis", "meta")
        return in_numpy(func, args, {name: value for name, value in options.items() if name not in of_blocks})

    def store(self, sources: Any, targets: Any, **options: Any) -> Any:
        """One job computes them. Past a size they stay on the service, and come in slabs."""
        if not options.get("compute", True):
            raise invalid(
                "Treefold writes at once. Leave out compute=False, or use .treefold.submit(output=...)."
            )
        nodes = [node_of(each) for each in sources]
        regions = options.get("regions") or [None] * len(nodes)
        if sum(node.nbytes for node in nodes) <= _STORED_AT_ONCE:
            for values, target, region in zip(running.compute(nodes), targets, regions, strict=True):
                target[region or ...] = values
            return
        for node, target, region in zip(running.persist(nodes), targets, regions, strict=True):
            starts = [each.start or 0 for each in region] if region else [0] * node.ndim
            for box in slabs(node.shape, _STORED_AT_ONCE // node.dtype.itemsize):
                moved = tuple(
                    range(at + span.start, at + span.stop) for at, span in zip(starts, box, strict=True)
                )
                (target[slices_of(moved)],) = running.compute([LazyArray(node)[slices_of(box)].node])


def register() -> None:
    """Only once a lazy array exists, so that installing Treefold changes nothing for other arrays."""
    list_chunkmanagers().setdefault("treefold", TreefoldManager())
