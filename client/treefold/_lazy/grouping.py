"""Reducing in groups, and setting each element beside its group's value."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from treefold._lazy import combining, elementwise, reducing
from treefold._lazy.combining import frame_of
from treefold._lazy.errors import Mistake
from treefold._lazy.keys import Key, positions
from treefold._lazy.labels import lookup, reindexed
from treefold._lazy.positions import relabelled, transposed
from treefold._lazy.reducing import Op
from treefold._lazy.value import Value, along_itself, constant


def spanned(keys: Sequence[Key]) -> list[str]:
    return list(dict.fromkeys(dim for key in keys for dim in key.by.dims))


def grouped(
    value: Value, op: Op, dims: Sequence[str], keys: Sequence[Key], weights: Value | None, groups_first: bool
) -> Value | None:
    """`groups_first` puts the groups' dimensions where a dataset has them in xarray."""
    span, names = spanned(keys), [key.name for key in keys]
    groups = frame_of([along_itself(key.name, key.labels) for key in keys])
    if not set(span) & set(dims):
        if weights is None:
            return reducing.reduced(value, op, dims)
        return reducing.weighted(value, op, dims, weights)
    if not set(span) & set(value.dims):
        alone = reducing.reduced(
            value, replace(op, needs_dimension=op.needs_dimension or not value.is_number), dims
        )
        result = alone and elementwise.broadcast(alone, groups)
    elif value.dtype.kind in op.kinds:
        result = _in_groups(
            elementwise.broadcast(value, frame_of([key.by for key in keys])), op, dims, keys, weights
        )
    else:
        result = None
    if result is None:
        return None
    result = _without_empty_groups(result, keys)
    if len(keys) > 1 or (len(span) > 1 and not groups_first):
        return transposed(result, [*(dim for dim in result.dims if dim not in names), *names])
    in_place = [names[0] if dim == span[0] else dim for dim in value.dims]
    return reducing.in_order_of(
        result, names if groups_first else [dim for dim in in_place if dim in result.sizes]
    )


def _in_groups(
    value: Value, op: Op, dims: Sequence[str], keys: Sequence[Key], weights: Value | None
) -> Value:
    groupby = spelled(keys, value)
    if weights is None:
        result = reducing.reduction(value, op, dims, groupby=groupby)
    else:
        result = reducing.weighted(value, op, dims, weights, groupby=groupby)
    for key in keys:
        if key.name in result.sizes:
            raise Mistake(
                f"The groups and a dimension that is kept are both called {key.name!r}. Rename one."
            )
        coords = {**result.coords, key.name: key.labels}
        result = replace(result, sizes={**result.sizes, key.name: key.size}, coords=coords)
        if key.needs_labels:
            result = relabelled(result, key.name, key.labels)
    return result


def spelled(keys: Sequence[Key], value: Value) -> Any:
    """The step's `groupby`."""

    def one(key: Key) -> Any:
        if key.text is not None:
            return {"by": key.text, **key.options} if key.options else key.text
        return {"by": key.by.spelled(value.dims), "as": key.name, **key.options}

    return one(keys[0]) if len(keys) == 1 else [one(key) for key in keys]


def _without_empty_groups(result: Value, keys: Sequence[Key]) -> Value:
    """xarray gives NaN for a group without elements, also as its sum and its count."""
    if any(key.codes is None or "window" in key.options for key in keys):
        return result
    frame = frame_of([key.by for key in keys])
    codes = [combining.spread(constant(key.codes, key.by.dims), frame) for key in keys]
    numbers = np.stack([each.ravel() for each in np.broadcast_arrays(*codes)])
    is_filled = np.zeros([key.size for key in keys], bool)
    is_filled[tuple(numbers[:, (numbers >= 0).all(axis=0)])] = True
    if is_filled.all():
        return result
    return elementwise.masked(result, constant(is_filled, [key.name for key in keys]))


def scanned(value: Value, op: Op, dim: str, keys: Sequence[Key]) -> Value:
    """Starting again in each group."""
    value = elementwise.broadcast(value, frame_of([key.by for key in keys]))
    return reducing.scanned(value, op, dim, groupby=spelled(keys, value))


def spread(table: Value, keys: Sequence[Key], is_in_dataset: bool) -> Value:
    """For each element, the value that `table` has for its group."""
    for key in keys:
        if is_in_dataset:
            table = elementwise.broadcast(table, along_itself(key.name, key.labels))
        if key.name not in table.sizes:
            raise Mistake(
                f"Arithmetic with groups needs a value for each, along {key.name!r}, "
                f"but the other operand has the dimensions {table.dims}."
            )
        if table.labels(key.name) is None:
            table = relabelled(table, key.name, key.labels)
        table = _looked_up(reindexed(table, along_itself(key.name, key.labels)), key)
    return table


def _looked_up(table: Value, key: Key) -> Value:
    if (
        key.needs_labels
        or key.options.keys() & {"bins", "freq"}
        or (key.codes is not None and (key.codes < 0).any())
    ):
        numbered = relabelled(table, key.name, constant(np.arange(key.size), [key.name]))
        found = lookup(numbered, key.name, positions(key))
        return replace(
            found,
            coords={
                name: labels
                for name, labels in found.coords.items()
                if name != key.name or name in found.sizes
            },
        )
    by = key.by
    if key.codes is None and "values" in key.options:
        by = elementwise.masked(by, elementwise.isin(by, key.options["values"]))
    return lookup(table, key.name, by, key.codes)
