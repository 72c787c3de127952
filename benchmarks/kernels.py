"""Ops x dtypes x layouts beside NumPy on one core. A cell is NumPy's time over Treefold's."""

import os
import warnings
from functools import partial

import numpy as np
import scipy.special

from benchmarks.in_memory import Job
from benchmarks.measure import heading, in_turns, row

SIZE = 2**24
LAYOUTS = {
    "all": ((SIZE,), (0,)),
    "rows": ((4096, 4096), (1,)),
    "columns": ((4096, 4096), (0,)),
    "middle": ((64, 512, 512), (1,)),
    "(N,3) down": ((SIZE // 3, 3), (0,)),
    "(N,3) across": ((SIZE // 3, 3), (1,)),
    "five runs": ((16, 32, 32, 32, 32), (0, 2, 4)),
    "Fortran": ((4096, 4096), (1,)),
    "big-endian": ((4096, 4096), (0,)),
}
DTYPES = ("int8", "int32", "int64", "float16", "float32", "float64", "complex128")
CUSTOM_SUM = {"name": "total", "init": "s = 0", "merge": "s = a.s + b.s"}


def _argmax(values, axis):
    if len(axis) == 1:
        return np.argmax(values, axis[0])
    moved = np.moveaxis(values, axis, range(-len(axis), 0))
    return moved.reshape(*moved.shape[: -len(axis)], -1).argmax(-1)


PLAIN = {name: getattr(np, name) for name in ("sum", "mean", "prod", "max", "all", "var")}
PLAIN |= {"argmax": _argmax, "norm": np.linalg.vector_norm, "logsumexp": scipy.special.logsumexp}
SKIPPING = {name: getattr(np, f"nan{name}") for name in ("sum", "mean", "max", "var")}


def sample(dtype, skipna, op):
    """No zeros, so that `all` reads everything; and for `prod`, values that do not overflow."""
    random = np.random.default_rng(0)
    if dtype.kind == "i":
        # Bytes get more elements, to outgrow the cache as the others do, unless the peer takes seconds.
        size = SIZE * (4 if dtype.itemsize == 1 and op in ("max", "argmax", "all") else 1)
        return (random.choice([-1, 1], size) if op == "prod" else random.integers(1, 100, size)).astype(dtype)
    values = (
        np.exp(random.standard_normal(SIZE) / 1000) if op == "prod" else random.standard_normal(SIZE) + 0.01
    )
    values[values.astype(dtype) == 0] = 1
    if skipna:
        values[random.random(SIZE) < 0.08] = np.nan
    return (values * (1 + 1e-4j) if dtype.kind == "c" else values).astype(dtype)


def arranged(flat, layout):
    shape, axes = LAYOUTS[layout]
    shape = (shape[0] * len(flat) // SIZE, *shape[1:])
    values = flat[: np.prod(shape)].reshape(shape, order="F" if layout == "Fortran" else "C")
    return values.astype(values.dtype.newbyteorder()) if layout == "big-endian" else values, axes


def ratio(values, axes, op, peer, skipna):
    as_numpy = {"min_count": 0} if skipna and op == "sum" else {}  # Its sum of nothing is 0.
    ours = Job(values, op, axis=list(axes), skipna=skipna, **as_numpy)
    wide = (
        values.astype("float64")
        if values.dtype.kind == "f" or (op in ("norm", "logsumexp") and values.dtype.kind == "i")
        else values
    )
    got = ours.result()
    np.testing.assert_allclose(
        got,
        np.asarray(peer(wide, axis=axes)).astype(got.dtype),
        2e-3 if got.dtype == "float16" else 1e-6,
        1e-7,
    )
    theirs, taken = in_turns(partial(peer, values, axis=axes), ours, runs=3)
    return theirs / taken


def table(title, peers, dtypes, skipna):
    heading(title, "Op", "Dtype", *LAYOUTS)
    for op, peer in peers.items():
        for dtype in map(np.dtype, dtypes):
            if (op, dtype.kind) != ("logsumexp", "c") and os.environ.get(
                "TREEFOLD_BENCH_ROWS", ""
            ) in f"{op} {dtype}":
                flat = sample(dtype, skipna, op)
                row(
                    op,
                    dtype,
                    *(f"{ratio(*arranged(flat, layout), op, peer, skipna):.2g}" for layout in LAYOUTS),
                )


def against_memory():
    values = np.random.default_rng(0).standard_normal(2**27)
    words = values.view("int64")
    heading("A sum of 1 GiB on one core", "Kernel", "GB/s", "Reading alone", "Share", "Time over NumPy's sum")
    for name, data, op in (
        ("Exact float64 sum", values, "sum"),
        ("Custom float64 sum", values, CUSTOM_SUM),
        ("Custom float32 sum", np.tile(values.astype("float32"), 2), CUSTOM_SUM),
    ):
        np.testing.assert_allclose(Job(data, op).result(), data.sum(dtype="float64"), rtol=1e-3)
        # The read speed is the fastest that NumPy or Treefold can find the maximum of as many bytes.
        taken, numpys, *reads = in_turns(Job(data, op), data.sum, words.max, values.max, Job(words, "max"))
        row(
            name,
            data.nbytes / taken / 1e9,
            data.nbytes / min(reads) / 1e9,
            min(reads) / taken,
            taken / numpys,
        )


def main():
    warnings.simplefilter("ignore")
    against_memory()
    table("Kernels beside NumPy", PLAIN, DTYPES, skipna=False)
    table(
        "Kernels that skip NaN, beside NumPy's nan-functions", SKIPPING, ("float32", "float64"), skipna=True
    )
