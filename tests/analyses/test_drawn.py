"""Random expressions, steps, dtypes, gaps and chunkings."""

import numpy as np
import pytest

from tests.support import direct, samples
from tests.support.drawn import Analysis
from tests.support.oracle import same_bits
from tests.support.threads_on_cpu import ThreadsOnCpu
from tests.support.weather import analyse, assert_agrees
from treefold_workers.compute.devices.cpu import Cpu

SMALL = {"leaf_bytes": 2000, "task_memory": 400_000}


def without_a_gpu(name):
    return ThreadsOnCpu() if name == "gpu" else Cpu()


def drawn(random):
    shape = random.permutation([random.integers(2, 25), random.integers(1, 5), random.integers(2, 5)])
    return Analysis(random, shape.tolist(), steps=3)


@pytest.mark.parametrize("seed", range(10 * samples.ROUNDS))
def test_an_analysis_agrees_with_numpy(tmp_path, seed):
    random = np.random.default_rng(seed)
    analysis = drawn(random)
    job = {"source": analysis.write(tmp_path / "a.zarr", random), "steps": analysis.steps}
    result = analyse(job, tmp_path, **SMALL if seed % 2 else {})
    for name, values in result.data_vars.items():
        assert_agrees(values, analysis.values[name], rtol=1e-15, atol=0)


@pytest.mark.parametrize("seed", range(3 * samples.ROUNDS))
def test_bits_do_not_depend_on_chunks_settings_device_or_fusing(tmp_path, seed):
    random = np.random.default_rng([1, seed])
    analysis = drawn(random)
    first, second = (analysis.write(tmp_path / name, random) for name in ("a.zarr", "b.zarr"))
    fused = direct.run({"source": first, "steps": analysis.steps}, tmp_path)
    stored = {"source": second, "steps": analysis.steps, "outputs": list(analysis.steps), "device": "gpu"}
    apart = direct.run(stored, tmp_path, without_a_gpu, **SMALL)
    assert all(same_bits(values, apart[name]) for name, values in fused.values.items())


def test_a_fused_step_is_rounded_as_a_stored_one(stores):
    steps = {
        "zonal": {"of": "tas", "op": "mean", "axis": "lon"},
        "eddies": {"of": "(tas - zonal) ** 2", "op": "mean", "axis": ["time", "lon"]},
    }
    fused = direct.run({"source": "daily.zarr", "steps": steps}, stores)
    apart = direct.run({"source": "daily.zarr", "steps": steps, "outputs": list(steps)}, stores)
    assert (len(fused.plan.passes), len(apart.plan.passes)) == (1, 2)
    assert same_bits(fused["eddies"], apart["eddies"])
