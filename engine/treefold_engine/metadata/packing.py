"""Labels and attributes in JSON, with the dtypes and the bits that they have in their file."""

import base64
import io
from typing import Any

import numpy as np


def packed(value: Any) -> Any:
    """Text stays as it is. NumPy's values become `{"npy": base64}`, and any others `{"json": value}`."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if not isinstance(value, np.ndarray | np.generic):
        return {"json": value}
    if value.dtype.kind in "OT":
        return {"json": [packed(each) if isinstance(each, bytes) else str(each) for each in np.ravel(value)]}
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return {"npy": base64.b64encode(file.getbuffer()).decode()}


def unpacked(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if "json" in value:
        return value["json"]
    return np.load(io.BytesIO(base64.b64decode(value["npy"])), allow_pickle=False)[()]
