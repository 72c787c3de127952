"""Window kernels on one core, beside the libraries that specialise in them."""

import os

os.environ["NUMBA_NUM_THREADS"] = "1"

import bottleneck
import jax
import numbagg
import numpy as np
import scipy.ndimage

from benchmarks.in_memory import Job
from benchmarks.measure import best, heading, row


def rolling(values, size, op="mean"):
    return Job(values, op, window={"size": {"0": size}, "padding": "trailing"}, min_count=size, skipna=True)


def xla(size, stride, padding):
    reduce = jax.jit(
        lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, size, stride, padding) / np.prod(size)
    )
    return lambda values: reduce(values).block_until_ready()


def compare(name, ours, peers):
    got = ours.result()
    for peer in peers.values():
        np.testing.assert_allclose(got[31:], np.asarray(peer())[31:], rtol=1e-4)
    taken, theirs = best(ours), {label: best(peer, runs=3) for label, peer in peers.items()}
    row(
        name,
        taken * 1e3,
        ", ".join(f"{label} {t * 1e3:.3g}" for label, t in theirs.items()),
        min(theirs.values()) / taken,
    )


def main():
    everywhere = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if everywhere:
        os.sched_setaffinity(0, {min(everywhere)})  # JAX has no setting for its threads.
    values = 280 + 10 * np.random.default_rng(0).standard_normal((8192, 4096), "float32")
    resident = jax.numpy.asarray(values)
    heading("Windows over 8192 x 4096 float32 (ms)", "Window", "Treefold", "Peers", "Speed-up over the best")
    moving, pooling = xla((31, 1), (1, 1), ((30, 0), (0, 0))), xla((2, 2), (2, 2), "VALID")
    compare(
        "Rolling mean of 31 down axis 0",
        rolling(values, 31),
        {
            "numbagg": lambda: numbagg.move_mean(values, window=31, axis=0),
            "bottleneck": lambda: bottleneck.move_mean(values, 31, axis=0),
            "JAX": lambda: moving(resident),
        },
    )
    compare(
        "2 x 2 mean pooling",
        Job(values, "mean", window={"size": [2, 2], "stride": [2, 2]}),
        {"JAX": lambda: pooling(resident)},
    )
    compare(
        "15 x 15 maximum",
        Job(values, "max", window={"size": [15, 15], "padding": "same"}),
        {"scipy.ndimage": lambda: scipy.ndimage.maximum_filter(values, 15, mode="nearest")},
    )

    heading("The cost of a longer rolling mean (ms)", "Array", "Of 15", "Of 365", "Ratio")
    for name, data in (("8192 x 4096, down axis 0", values), ("One series of 33 million", values.ravel())):
        short, long = (best(rolling(data, size)) for size in (15, 365))
        row(name, short * 1e3, long * 1e3, long / short)
    if everywhere:
        os.sched_setaffinity(0, everywhere)
