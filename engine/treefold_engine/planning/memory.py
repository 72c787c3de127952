"""The memory that computing one block takes."""

import math

from treefold_engine.chunking import Box, shape_of
from treefold_engine.logical.nodes import Along, Node, Shape, Table, Take
from treefold_engine.logical.reductions import Ranks, Reduce, Reduction, Result, Window
from treefold_engine.logical.regions import visit
from treefold_engine.logical.sparse import Sparse
from treefold_engine.planning import windows
from treefold_engine.planning.reading import Reading
from treefold_engine.planning.sparse import BYTES_PER_SORTED
from treefold_engine.planning.stored import bytes_in, runs_of
from treefold_engine.planning.tuning import SORT_BATCH

BYTES_PER_RANK = 64
"""Each wanted rank has a position, a key and a fraction, and temporaries of the same."""

_MANY_ARRAYS = 8


def block_memory(reading: Reading, block: Shape | None = None) -> int:
    """At the frame's start and in its middle, since windows and shifts need less at the edges."""
    block = reading.block if block is None else block
    middle = (max(0, length - side) // 2 for length, side in zip(reading.shape, block, strict=True))
    boxes = {tuple(map(range, block)), tuple(range(at, at + n) for at, n in zip(middle, block, strict=True))}
    return max(_at(reading, box) for box in boxes)


def decoder_memory(reading: Reading) -> int:
    """A chunk of each array, both compressed and not."""
    sizes = sorted((2 * each.info.chunk_bytes for each in reading.stored.values()), reverse=True)
    if len(sizes) > _MANY_ARRAYS:  # Of those that lie end to end, a task meets few at a time.
        sizes = sizes[: max(_MANY_ARRAYS, 2 * len(reading.needs(tuple(map(range, reading.block)))))]
    return sum(sizes)


def _at(reading: Reading, box: Box) -> int:
    total, reductions = 0, {}
    for node, need in visit(reading.roots, reading.dims, box, reading.stored) if all(box) else ():
        if node in reading.stored:
            info = reading.stored[node].info
            spans = runs_of([need], info)
            is_assembled = any(
                len(c.by_file(along[0])) > 1 or along[1:] for along, c in zip(spans, info.chunks, strict=True)
            )
            # Files that are packed differently are unpacked on the way.
            copies = 1 + is_assembled * (1 + node.dtype.itemsize / info.stored_itemsize)
            total += round(bytes_in(spans, info) * copies)
        elif isinstance(node, Result):
            reductions[node.reduction] = shape_of(node.cells_of(tuple(range(len(each)) for each in need)))
        else:
            total += math.prod(map(len, need)) * _bytes_per_element(node)
    return total + sum(reduction_memory(*each) for each in reductions.items())


def _bytes_per_element(node: Node) -> int:
    if isinstance(node, Table):
        return 0
    if isinstance(node, Take) and all(isinstance(each, Along) and not each.has_gaps for each in node.index):
        return 0
    return 2 * node.dtype.itemsize + 2


def reduction_memory(reduction: Reduction, cells: Shape) -> int:
    """The bytes that reducing these cells takes, beside the elements themselves."""
    count, method = math.prod(cells), reduction.method
    if isinstance(method, Ranks) and isinstance(reduction, Window):
        slab = windows.slab_of(reduction, cells)
        keys = 2 * windows.padded_size(reduction, cells) * (_key_bytes(reduction) + 2)
        sorting = min(math.prod(slab) * math.prod(w.size for w in reduction.windows), SORT_BATCH)
        working = max(sorting, windows.padded_size(reduction, slab)) * 96
        ranks = math.prod(slab) * rank_bytes(method)
        per_cell = sum(2 * op.dtype.itemsize * max(1, len(op.picks)) for op in method.ops)
        return keys + working + ranks + count * per_cell
    if isinstance(method, Ranks):
        assert isinstance(reduction, Reduce)
        return sort_memory(reduction, cells, reduction.reduced_size)
    outputs = count * 2 * output_bytes(reduction)
    if isinstance(reduction, Window):
        return outputs + windows.working_memory(reduction, cells)
    return outputs + (1 + isinstance(reduction, Reduce)) * count * reduction.reducer.state_bytes


def sort_memory(reduction: Reduce, cells: Shape, length: int) -> int:
    """`length` is how many elements are gathered for each kept position."""
    method, keys = reduction.method, reduction.keys
    assert isinstance(method, Ranks)
    gathered = math.prod(cells[len(keys) :]) * length
    is_weighted = reduction.elements.weights is not None
    reduced = {reduction.elements.dims[axis] for axis in reduction.axes}
    has_own_labels = any(set(key.node.dims) - reduced for key in keys)
    per_key = _key_bytes(reduction) + 8 * is_weighted + 4 * has_own_labels
    per_key = BYTES_PER_SORTED if isinstance(reduction, Sparse) else per_key
    is_elaborate = is_weighted or any(op.statistic for op in method.ops)
    in_batch = 48 if is_elaborate else _key_bytes(reduction) * bool(keys)
    labels = 16 * length * bool(keys)
    batch = min(gathered, max(length, SORT_BATCH))
    return gathered * per_key + batch * in_batch + labels + math.prod(cells) * rank_bytes(method)


def rank_bytes(method: Ranks) -> int:
    """The bytes that one cell's wanted ranks take."""
    return 2 * max(1, len({pick for op in method.ops for pick in op.picks})) * BYTES_PER_RANK


def output_bytes(reduction: Reduction) -> int:
    return sum(value.dtype.itemsize for value in reduction.reducer.finish)


def _key_bytes(reduction: Reduction) -> int:
    return reduction.elements.operands[0].dtype.itemsize
