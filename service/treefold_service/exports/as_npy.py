"""NumPy's .npy format."""

from collections.abc import Iterator, Sequence

import numpy as np

from treefold_engine.errors import invalid
from treefold_engine.npy import header_of
from treefold_workers.results.stored_output import StoredOutput

BYTES_AT_ONCE = 2**23
PIECE = 2**20
"""Sending copies a piece several times, which is quick while it stays in the cache."""


def stream(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    if len(outputs) > 1:
        names = ", ".join(output.name for output in outputs)
        raise invalid(f"An npy file holds one array, and the job has {names}. Name one, or use nc.", "format")
    array = outputs[0].array
    yield header_of(array.shape, array.dtype)
    for _, values in array.stream(BYTES_AT_ONCE // array.dtype.itemsize):
        data = values.reshape(-1).view(np.uint8)
        yield from (data[at : at + PIECE].tobytes() for at in range(0, len(data), PIECE))
