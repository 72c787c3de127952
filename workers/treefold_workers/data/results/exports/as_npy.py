"""NumPy's .npy format."""

import io
from collections.abc import Iterator, Sequence

from numpy.lib import format as npy

from treefold_engine.dtypes import BF16
from treefold_engine.errors import invalid
from treefold_workers.data.results.stored_output import StoredOutput

BYTES_AT_ONCE = 2**23


def stream(outputs: Sequence[StoredOutput]) -> Iterator[bytes]:
    if len(outputs) > 1:
        names = ", ".join(output.name for output in outputs)
        raise invalid(f"An npy file holds one array, and the job has {names}. Name one, or use nc.", "format")
    array = outputs[0].array
    header = io.BytesIO()
    descr = "|V2" if array.dtype == BF16 else array.dtype.str
    npy.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": array.shape})
    yield header.getvalue()
    for _, values in array.stream(BYTES_AT_ONCE // array.dtype.itemsize):
        yield values.tobytes()
