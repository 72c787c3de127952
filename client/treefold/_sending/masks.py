"""Masked arrays. A `.npy` has no mask, so each field says "left out" in its own way."""

import sys
from typing import Any

import numpy as np

from treefold_engine.errors import invalid


def has_mask(value: Any) -> bool:
    # `numpy.ma` takes a while to load, and if it is not loaded there are no masked arrays.
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def unmask(operands: list[Any], job: dict[str, Any]) -> list[Any]:
    """The operands without their masks, whose meaning moves into `job`. So do the other fields' masks."""
    for field in ("weights", "where"):
        if has_mask(job.get(field)):
            job[field] = job[field].filled(0)
    return [_operand(operand, job) if has_mask(operand) else operand for operand in operands]


def _with_nan(array: Any) -> Any:
    missing = np.array("NaT" if array.dtype.kind in "mM" else np.nan).astype(array.dtype)
    return np.where(array.mask, missing, array.data)


def _operand(array: Any, job: dict[str, Any]) -> Any:
    """Masked cells are treated as a file's missing cells are."""
    job.setdefault("skipna", True)
    if array.dtype.kind not in "biu":
        return _with_nan(array)
    if not job["skipna"]:
        raise invalid(f"Masked {array.dtype} cells cannot count as NaN. Leave 'skipna' out.", "skipna")
    where = job.get("where", np.True_)
    if not isinstance(where, np.ndarray | np.generic):
        detail = f"A masked {array.dtype} array goes with 'where' only if that is a NumPy array too."
        raise invalid(detail, "where")
    try:
        job["where"] = ~array.mask & (where != 0) & (where == where)
    except ValueError:
        raise invalid(
            f"'where' has shape {where.shape}, which does not fit {array.shape}.", "where"
        ) from None
    return array.data


def with_gaps(array: Any, field: str) -> Any:
    """A masked array with NaN or NaT for its masked cells. Anything else stays as it is."""
    if not has_mask(array):
        return array
    if array.dtype.kind in "fcmM":
        return _with_nan(array)
    if array.dtype.kind in "biu" and np.abs(array.compressed().astype(np.float64)).max(initial=0) < 2**53:
        return _with_nan(array.astype(np.float64))
    raise invalid(f"{field}: these masked {array.dtype} values have none for 'missing'. Fill them.", field)
