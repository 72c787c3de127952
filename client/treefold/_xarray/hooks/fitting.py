"""`polyfit`, as sums in one pass and a small system of equations for each cell."""

import functools
import itertools
from typing import Any

import numpy as np

from treefold._array.array import LazyArray, in_numpy, node_of
from treefold._array.numpy_reductions import sum_of_products
from treefold._xarray.hooks.attaching import hook
from treefold._xarray.variables import is_lazy

_MOST_COEFFICIENTS = 7
_NUDGE = 1e-10
"""Where too few values are valid, this much of the coefficients' size picks the least exact fit."""


@hook("xarray.computation.fit.polyfit", lambda obj, *_: is_lazy(obj))
def polyfit(
    original: Any, obj: Any, dim: Any, deg: int, skipna: Any = None, *rest: Any, **options: Any
) -> Any:
    """xarray would first run a job to see whether anything is missing."""
    return original(obj, dim, deg, skipna is not False, *rest, **options)


@hook("xarray.computation.fit.least_squares", lambda _, rhs, *__: is_lazy(rhs))
def least_squares(original: Any, lhs: Any, rhs: Any, rcond: Any = None, skipna: bool = False) -> Any:
    order = lhs.shape[1]
    sizes = np.linalg.svd(lhs, compute_uv=False)
    if (
        not len(sizes) == order <= _MOST_COEFFICIENTS
        or sizes[-1] <= sizes[0] * (rcond or 0)
        or rhs.dtype.kind == "c"
    ):
        return in_numpy(original, (lhs, rhs, rcond, skipna), {}, "A fit of this degree")
    # In an orthonormal basis the equations are well conditioned, even for dates in nanoseconds.
    basis, triangle = np.linalg.qr(lhs)
    back = np.linalg.inv(triangle)
    columns = [column.reshape(-1, *[1] * (rhs.ndim - 1)) for column in basis.T]
    is_valid = ~np.isnan(rhs) if skipna else np.ones_like(rhs, bool)
    values, count = np.where(is_valid, rhs, 0).astype(float), is_valid.sum(0)

    def total(of: Any, weights: Any) -> LazyArray:
        return LazyArray(sum_of_products([node_of(of), node_of(weights)], (0,)))

    nudges = _NUDGE * back.T @ back / np.linalg.norm(back, -2) ** 2 / np.linalg.cond(back)
    matrix = {
        (i, j): total(is_valid, columns[i] * columns[j]) + (count < order) * nudges[i, j]
        for i, j in itertools.combinations_with_replacement(range(order), 2)
    }
    solution = _solved(matrix, [total(values, column) for column in columns])
    coefficients = np.stack([np.where(count > 0, _combined(row, solution), np.nan) for row in back])
    misses = np.where(is_valid, values - _combined(columns, solution), 0)
    return coefficients, np.where(count > order, (misses**2).sum(0), np.nan)


def _combined(factors: Any, terms: Any) -> Any:
    return functools.reduce(np.add, map(np.multiply, factors, terms))


def _solved(matrix: dict[tuple[int, int], Any], right: list[Any]) -> list[Any]:
    """Gaussian elimination on the upper half of a positive definite matrix."""
    order = len(right)
    for pivot, row in itertools.combinations(range(order), 2):
        factor = matrix[pivot, row] / matrix[pivot, pivot]
        right[row] = right[row] - factor * right[pivot]
        for column in range(row, order):
            matrix[row, column] = matrix[row, column] - factor * matrix[pivot, column]
    for row in reversed(range(order)):
        for column in range(row + 1, order):
            right[row] = right[row] - matrix[row, column] * right[column]
        right[row] = right[row] / matrix[row, row]
    return right
