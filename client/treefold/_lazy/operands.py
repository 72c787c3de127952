"""Python's and NumPy's values as operands, and a user's own description of an array."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from treefold._lazy.combining import UNNAMED, Operand
from treefold._lazy.errors import Mistake, Unsupported
from treefold._lazy.nodes import Step
from treefold._lazy.value import Value, constant, from_variable
from treefold_engine.errors import brief


def as_operand(given: Any, beside: Value | None) -> Operand:
    """An array without names takes the last dimensions of `beside`, as NumPy would have it."""
    if type(given) in (bool, int, float, complex, str):
        return given  # type: ignore[no-any-return]
    if isinstance(given, xr.Variable):
        return replace(from_variable(given), name=UNNAMED)
    array = xr.Variable(range(np.ndim(given)), given).values  # Masks become NaN, and dates NumPy's.
    if array.dtype.kind == "O" and not all(
        isinstance(each, str) or hasattr(each, "calendar") for each in array.flat
    ):
        raise Unsupported(f"{brief(given)} cannot be an operand. Give a number, an array or a DataArray.")
    if array.ndim and beside is None:
        raise Mistake("Beside a dataset, an array needs names for its dimensions. Make it a DataArray.")
    sizes = list(beside.sizes.items())[len(beside.sizes) - array.ndim :] if beside and array.ndim else []
    fits = len(sizes) == array.ndim and all(
        n in (1, size) for n, (_, size) in zip(array.shape, sizes, strict=True)
    )
    if not fits:
        raise Mistake(
            f"An array of shape {array.shape} does not fit {beside and beside.sizes}. Make it a DataArray."
        )
    dims = [dim for n, (dim, _) in zip(array.shape, sizes, strict=True) if n != 1]
    return replace(constant(array.squeeze(), dims), name=UNNAMED)


def described(value: Value, name: str | None, attrs: Mapping[str, Any]) -> Value:
    """With the name and the attributes that its user has set."""
    changed = {
        key: each for key, each in attrs.items() if key not in value.attrs or value.attrs[key] is not each
    }
    plain = {key: each.item() if isinstance(each, np.generic) else each for key, each in changed.items()}
    sent = {key: each if type(each) in (str, int, float) else str(each) for key, each in plain.items()}
    node = Step("described", {"of": value.node, "attrs": sent}) if sent and value.node else value.node
    return replace(value, node=node, name=name, attrs=dict(attrs))
