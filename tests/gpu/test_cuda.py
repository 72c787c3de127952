"""The layer that calls CuPy, on whole jobs, against a stand-in that shows faults of order and lifetime."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.gpu.cupy_stand_in import CUDADriverError, CUDARuntimeError
from tests.support import direct
from tests.support.oracle import same_bits
from tests.support.stores import chunked
from treefold_engine.errors import TreefoldError

RANDOM = np.random.default_rng(8)
VALUES = RANDOM.integers(-999, 999, (24, 30, 50)).astype("float32")
LABELS, WEIGHTS = RANDOM.integers(0, 4, 24), RANDOM.integers(0, 9, 50).astype("float64")
WIDE = VALUES.astype("float64")
OPS = ["sum", "argmax"]


@pytest.fixture
def run(gpu, tmp_path):
    def run(values=VALUES, op=OPS, chunks=(5, 30, 20), order="C", settings=None, **fields):
        job = {"source": chunked(tmp_path, values, chunks, order), "op": op, "device": "gpu"} | fields
        return direct.run(job, tmp_path, **{"leaf_bytes": 40_000} | (settings or {}))

    return run


@pytest.mark.parametrize(("order", "dtype"), [("C", "<f4"), ("F", "<f4"), ("C", ">f4")])
@pytest.mark.parametrize("axis", [0, 2, None])
def test_axes(gpu, run, order, dtype, axis):
    got = run(VALUES.astype(dtype), order=order, axis=axis)
    np.testing.assert_array_equal(got["sum"], WIDE.sum(axis))
    np.testing.assert_array_equal(got["argmax"], VALUES.argmax(axis))
    assert gpu.launches > 10


def test_reversed_and_strided_input(run):
    got = run(chunks=None, axis=1, isel={"0": {"step": -1}, "2": {"step": 3}})
    np.testing.assert_array_equal(got["sum"], WIDE[::-1, :, ::3].sum(1))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalars_and_empty_arrays(run, shape):
    assert run(np.full(shape, 7, "float32"), chunks=None)["sum"] == (0 if shape else 7)


def test_groups_with_weights_and_a_mask(run, tmp_path):
    groupby = {"labels": chunked(tmp_path, LABELS), "axis": [0]}
    fields = {"weights": chunked(tmp_path, WEIGHTS), "where": chunked(tmp_path, VALUES > 0, (7, 7, 50))}
    got = run(op="sum", axis=[0, 2], groupby=groupby, **fields).only
    terms = WIDE.clip(0) * WEIGHTS
    np.testing.assert_array_equal(got, [terms[label == LABELS].sum((0, 2)) for label in range(4)])


@pytest.mark.parametrize("size", [[2, 2, 1], [1, 3, 20]])
def test_windows(run, size):
    window = {"size": size, "padding": "same"}
    got, wanted = run(window=window), run(window=window, device="cpu")
    assert all(same_bits(got[op], wanted[op]) for op in OPS)


def test_doubts_and_quantiles_go_to_the_cpu(run):
    values = np.tile(np.array([1e30, 1e10, 1e-20, 2**-60, -1e30, -1e10, -1e-20], "float32"), 512)
    got = run(values, ["sum", "median"], chunks=(700,))
    assert (got["sum"], got["median"], got.stages) == (2**-51, np.float32(1e-20), 2)


def test_threads_have_their_own_streams(gpu, run):
    with ThreadPoolExecutor(3) as pool:
        sums = list(pool.map(lambda k: run(VALUES + k)["sum"], range(6)))
    assert sums == [(WIDE + k).sum().astype("float32") for k in range(6)]
    assert len({queue.stream for queue in gpu.layer._queues.values()}) > 1


def test_reading_runs_ahead_of_the_gpu_but_not_far(gpu):
    gpu.layer.BYTES_IN_FLIGHT = 4 * 4096
    device, block = gpu.layer.Cuda(), np.empty(4096, "uint8")
    views = []
    for number in range(20):
        block[:] = number
        views.append(device.upload(block))
    assert gpu.pinned_peak == 4 * 4096
    assert [set(device.download(view, block.shape)[0]) for view in views] == [{n} for n in range(20)]


def test_copies_outlive_an_abandoned_task_and_its_thread(gpu):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: bool(gpu.layer.Cuda().upload(VALUES))).result()
    assert len(gpu.pinned) == 1
    gpu.module.cuda.runtime.deviceSynchronize()


@pytest.mark.parametrize(
    "fields", [{"axis": 0}, {"axis": 2}, {"window": {"size": [1, 3, 20]}}, {"groups": 200}]
)
def test_a_task_stays_within_device_memory_and_frees_it(gpu, run, tmp_path, fields):
    if "groups" in fields:
        labels = np.arange(1500).reshape(30, 50) % fields["groups"]
        fields = {"groupby": {"labels": chunked(tmp_path, labels), "axis": [1, 2]}, "axis": [0, 1, 2]}
    got = run(settings={"device_memory": 600_000}, **fields)
    assert 0 < gpu.peak <= got.plan.task_memory <= 600_000
    assert gpu.in_use() == 0


@pytest.mark.parametrize(("limit", "words"), [("capacity", "device memory"), ("pinned_capacity", "pinned")])
def test_running_out_of_memory_is_a_clear_error_and_passes(gpu, run, limit, words):
    setattr(gpu, limit, 10_000)
    with pytest.raises(
        TreefoldError, match=f"out of memory.*{words}.*Lower the setting device_memory"
    ) as error:
        run()
    assert error.value.code == "too_large"
    setattr(gpu, limit, 2**30)
    assert run()["sum"] == WIDE.sum()


@pytest.mark.parametrize(("status", "raised"), [(2, TreefoldError), (700, RuntimeError)])
def test_only_a_lack_of_memory_is_called_that(gpu, run, status, raised):
    for owner, name, kind in [
        (gpu.module, "RawModule", CUDADriverError),
        (gpu.module.cuda, "Stream", CUDARuntimeError),
    ]:

        def fail(kind=kind, **_):
            raise kind(status)

        setattr(owner, name, fail)
        gpu.layer._queues.clear()
        with pytest.raises(raised, match=f"status {status}"):
            run()


def test_the_stand_in_notices_a_buffer_freed_too_soon(gpu, run):
    gpu.layer._Queue._make_room = lambda self, size: self._copies.clear()
    with pytest.raises(AssertionError, match="freed before its copy ran"):
        run()
