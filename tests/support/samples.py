"""Seeded arrays that are hard in the ways that real ones are."""

import os

import ml_dtypes
import numpy as np

from tests.support.oracle import is_float

ROUNDS = int(os.environ.get("TREEFOLD_TEST_ROUNDS", "1"))
"""Multiplies the cases of every property test."""


def values(random, dtype, shape, specials=True):
    if dtype.kind == "b":
        return random.random(shape) < random.choice([0.02, 0.5, 0.98])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        low, high = [(info.min, info.max), (max(info.min, -3), 3), (info.max - 5, info.max)][
            random.integers(3)
        ]
        return random.integers(low, high, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        result = np.empty(shape, dtype)
        result.real, result.imag = (values(random, result.real.dtype, shape, specials=False) for _ in "ri")
        return np.where(random.random(shape) < 0.05 * specials * random.integers(2), np.nan, result).astype(
            dtype
        )
    assert is_float(dtype)
    noise, eps = random.normal(size=shape), float(ml_dtypes.finfo(dtype).eps)
    spread = min(100, ml_dtypes.finfo(dtype).maxexp // 2 - 2)
    kinds = [
        noise,
        np.round(noise * 2),
        1000 * (1 + 8 * eps * noise),
        noise * 2.0 ** random.integers(-spread, spread, shape),
    ]
    result = np.array(kinds[random.integers(len(kinds))])
    if specials and random.random() < 0.5:
        result[random.random(shape) < random.choice([0.01, 0.3, 0.95])] = np.nan
        result[random.random(shape) < 0.005] = random.choice([np.inf, -np.inf])
    return result.astype(dtype)


def shape_and_axes(random, size=600):
    """Often one long axis, so that vectors, lanes and their remainders are all met."""
    rank = random.choice([0, 1, 2, 3, 4, 5], p=[0.03, 0.17, 0.35, 0.25, 0.1, 0.1])
    shape = random.choice([0, 1, 2, 3, 5], rank, p=[0.03, 0.17, 0.3, 0.3, 0.2])
    if rank:
        shape[random.integers(rank)] = 1
        shape[np.argmax(shape == 1)] = random.integers(1, max(2, size // max(1, shape.prod())))
    axes = [int(axis) for axis in range(rank) if random.random() < 0.6]
    return tuple(map(int, shape)), axes


def chunks(random, shape):
    """None is a .npy file. Otherwise at most a few dozen chunks."""
    if random.random() < 0.2:
        return None
    cuts = np.ones(len(shape), int)
    for axis in random.permutation(len(shape))[:3]:
        cuts[axis] = random.integers(1, 5)
    return tuple(max(1, -(-n // int(cut))) for n, cut in zip(shape, cuts, strict=True))


def cells(array, axes):
    """One row per output, with the reduced elements in C order."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    outputs, length = (int(np.prod([array.shape[axis] for axis in each])) for each in (kept, axes))
    return array.transpose(*kept, *sorted(axes)).reshape(outputs, length)


def hard_rows(random, dtype, count, length):
    """Powers of two from anywhere in the range, most of them cancelled, beside values that make ties."""
    info = ml_dtypes.finfo(dtype)
    least, precision = info.minexp - info.nmant, info.nmant + 1
    rows = []
    for _ in range(count):
        centre = random.choice(
            [least, least + precision, 0, info.maxexp - 1, random.integers(least, info.maxexp)]
        )
        near = centre - random.choice(
            [0, 1, precision - 1, precision, precision + 1, 2 * precision, 110, 170], length
        )
        exponents = np.where(random.random(length) < 0.25, random.integers(least, info.maxexp, length), near)
        row = np.ldexp(
            random.choice([1, -1, 1.5, 1 + float(info.eps)], length),
            np.clip(exponents, least, info.maxexp - 1),
        )
        cancelled = random.integers(0, length // 2 + 1)
        row[length - cancelled :] = -row[:cancelled]
        rows.append(random.permutation(row))
    return np.array(rows).astype(dtype)
