"""How blocks of a realistic size are spread over threads."""

import math

import numpy as np
import pytest

from tests.gpu.dry_run import DryRun
from tests.support import direct
from tests.support.feeds import feed_of
from tests.support.stores import chunked
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_engine.dtypes import F32
from treefold_engine.inputs import Decoding
from treefold_engine.job.specs import OpSpec
from treefold_engine.planning.reducing import LANE_BYTES
from treefold_engine.reducers.build import build_reducer
from treefold_engine.reducers.tracing import Program
from treefold_workers.compute.devices.threads import ENOUGH_THREADS, WARP
from treefold_workers.compute.kernels.fold import Fold, Slots, group_slot, labelled

BLOCKS = [
    ((2**23,), [0]),
    ((2048, 4096), [0]),
    ((2048, 4096), [1]),
    ((10_000, 800), [1]),
    ((2**19, 16), [0]),
    ((8, 2**20), [0]),
    ((8, 2**20), [1]),
    ((128, 256, 256), [1]),
    ((128, 256, 256), [0, 2]),
]


def folded(shape, axes, groups=0):
    """The device after a float32 sum of one block, with only the lanes' memory counted."""
    device, reducer = DryRun(), build_reducer(Program((OpSpec(name="sum"),), ("op",), (F32,)))
    feed = feed_of(device.allocate([F32], shape), Decoding(F32))
    cells = [1 if axis in axes else n for axis, n in enumerate(shape)]
    state, slots = device.allocate(reducer.dtypes, [max(1, groups), *cells]), None
    if groups:
        feed = labelled(feed, [device.allocate([np.dtype("int32")], shape)], (range(groups),))
        slots = Slots(group_slot(1), groups, state.strides[0])
    device.reserved = 0
    Fold(device, reducer, axes, slots).add(feed, shape, state.strided(state.strides[1:]))
    return device


@pytest.mark.parametrize(("shape", "axes"), BLOCKS, ids=str)
def test_many_threads_read_neighbouring_elements(shape, axes):
    device = folded(shape, axes)
    first = next(each for each in device.launches if each.loop.step)
    assert first.threads >= ENOUGH_THREADS // 4
    assert first.schedule.lanes.strides[0] == 1 and first.schedule.lanes.length >= WARP // 2
    assert len(device.launches) <= 12
    assert all(each.schedule.start_table.nbytes <= math.prod(shape) // 8 for each in device.launches)


@pytest.mark.parametrize("groups", [0, 12, 5000])
@pytest.mark.parametrize(("shape", "axes"), [*BLOCKS[:3], ((50_000,), [0])], ids=str)
def test_lanes_stay_within_what_the_planner_allows(shape, axes, groups):
    assert folded(shape, axes, groups).reserved <= LANE_BYTES["gpu"] * math.prod(shape)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2**20 + 77,), 0), ((1100, 801), 1), ((70_001, 12), 0), ((300, 5, 700), (0, 2))],
    ids=str,
)
def test_several_rounds_of_lanes_lose_nothing(tmp_path, shape, axis):
    values = np.random.default_rng(0).integers(-(2**20), 2**20, shape).astype("float32")
    job = {"source": chunked(tmp_path, values), "op": ["sum", "count", "max"], "device": "gpu"}
    got = direct.run(job | {"axis": np.ravel(axis).tolist()}, tmp_path, lambda name: ThreadsOnCpu())
    np.testing.assert_array_equal(got["sum"], values.sum(axis, "float64").astype("float32"))
    np.testing.assert_array_equal(got["max"], values.max(axis))
    assert (got["count"] == values.size // got["count"].size).all()
