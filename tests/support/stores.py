"""Small chunked sources, written without the zarr library, which a bare GPU box lacks."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np


def chunked(root, values, chunks=None, order="C"):
    """An uncompressed Zarr 2 array under `root`, or a .npy file if `chunks` is None. Gives its path."""
    folder = Path(tempfile.mkdtemp(dir=root))
    if chunks is None:
        np.save(folder / "values.npy", np.asarray(values, order=order))
        return str(folder / "values.npy")
    if values.dtype.name == "bfloat16":
        (folder / ".zattrs").write_text(json.dumps({"treefold_dtype": "bfloat16"}))
        values = values.view("uint16")
    metadata = {"zarr_format": 2, "shape": values.shape, "chunks": [int(n) for n in chunks], "order": order}
    metadata |= {"dtype": values.dtype.str, "compressor": None, "filters": None, "fill_value": None}
    (folder / ".zarray").write_text(json.dumps(metadata))
    for corner in itertools.product(*map(range, [0] * values.ndim, values.shape, chunks)):
        piece = values[(*(slice(at, at + n) for at, n in zip(corner, chunks, strict=True)), ...)]
        whole = np.zeros(chunks, values.dtype)
        whole[tuple(map(slice, piece.shape))] = piece
        key = ".".join(str(at // n) for at, n in zip(corner, chunks, strict=True)) or "0"
        (folder / key).write_bytes(whole.tobytes(order))
    return str(folder)
