"""The outputs that users see: their names, sizes and stored chunks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from treefold_engine.chunking import ceil_div
from treefold_engine.errors import brief, invalid, too_large
from treefold_engine.logical.nodes import Shape
from treefold_engine.logical.products import Product
from treefold_engine.outputs import Output
from treefold_engine.settings import MIB, Limits

RESULT_CHUNK_BYTES = 16 * MIB


def output_of(product: Product, piece: Shape) -> Output:
    """`piece` is what a task stores of it at once."""
    node = product.node
    chunks = _stored_chunks(node.shape, list(piece), node.dtype.itemsize)
    dims = product.dims
    return Output(
        product.name,
        product.op,
        node.dtype,
        node.shape,
        dims,
        product.origins,
        chunks,
        product.unit_power,
    )


def _stored_chunks(shape: Shape, tile: list[int], itemsize: int) -> Shape:
    """Chunks of a handy size that never straddle two tiles."""
    chunks = list(tile)
    for axis, size in enumerate(tile):
        parts = ceil_div(math.prod(chunks) * itemsize, RESULT_CHUNK_BYTES)
        if size < shape[axis]:
            parts = next(
                (k for k in range(parts, min(size, 64 * parts)) if size % k == 0),
                size if size <= 64 * parts else 1,
            )
        chunks[axis] = ceil_div(size, max(1, parts))
    return tuple(chunks)


def check_outputs(products: Sequence[Product], limits: Limits) -> None:
    names = [product.name for product in products]
    outputs = [product.node for product in products]
    dims = {dim for product in products for dim in product.dims}
    folded = Counter(name.casefold() for name in names)  # Each is a folder, and some disks ignore case.
    for name in names:
        if folded[name.casefold()] > 1:
            raise invalid(f"Two outputs are named {brief(name)}. Rename one with 'as'.", "op")
        if name in dims:
            raise invalid(
                f"An output and a dimension are both named {brief(name)}. Rename it with 'as'.", "op"
            )
        is_reserved = name.startswith((".", "__")) or name == "zarr.json"
        is_long = len(name.encode(errors="replace")) > 200
        if is_reserved or is_long or not name.isprintable() or set(name) & set("/\\"):
            raise invalid(
                f"An output cannot be named {brief(name)}: names are printable, up to 200 bytes, "
                "have no slashes, and do not start with '.' or '__'.",
                "op",
            )
    # An empty axis counts as 1, since the others still have coordinates.
    size = sum(math.prod(filter(None, output.shape)) * output.dtype.itemsize for output in outputs)
    if size > limits.max_result_bytes:
        raise too_large(
            f"The result would take {size:,} bytes; the limit is {limits.max_result_bytes:,}. "
            "Select less, or raise the setting max_result_bytes."
        )
