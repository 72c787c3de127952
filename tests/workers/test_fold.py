"""A fold keeps its launches between blocks, which must never carry one block's layout over to another."""

import numpy as np
import pytest

from tests.support.feeds import feed_of
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_engine.dtypes import I32
from treefold_engine.inputs import Decoding
from treefold_engine.job.specs import OpSpec
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.compute.kernels import states
from treefold_workers.compute.kernels.fold import Fold

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda values: values.astype(">i4"),
    lambda values: values.astype("i2"),
    lambda values: np.repeat(values, 2, axis=1)[:, ::2],
    lambda values: values[:, ::-1].copy()[:, ::-1],
]


@pytest.mark.parametrize("make_device", [Cpu, ThreadsOnCpu])
@pytest.mark.parametrize("length", [5, 1003])
def test_blocks_of_any_layout_and_decoding_follow_each_other(make_device, length):
    random, device = np.random.default_rng(0), make_device()
    reducer = build_reducer(Program((OpSpec(name="sum"),), ("op",), (I32,), skipna=True))
    fold, state = Fold(device, reducer, [1]), states.new_state(device, reducer, (6, 1))
    wanted = np.zeros((6, 1), int)
    for layout in random.choice(LAYOUTS, 12):
        for marker in (3, 4, None):
            values, first = random.integers(0, 9, (3, length), I32), int(random.integers(4))
            decoding = Decoding(I32, missing=() if marker is None else (marker,))
            feed = feed_of(device.upload(layout(values)), decoding, skipna=True)
            fold.add(feed, values.shape, state.at((first, 0)))
            wanted[first : first + 3] += values.sum(1, where=values != marker, keepdims=True)
    np.testing.assert_array_equal(states.finish(device, reducer, state, (6, 1))[0], wanted)
