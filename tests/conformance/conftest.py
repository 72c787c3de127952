"""The whole suite runs on the CPU, on the GPU's kernels without a GPU, and on a GPU if there is one."""

import zlib

import numpy as np
import pytest

from tests.support import direct
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_workers.compute.devices import gpu_problem
from treefold_workers.compute.devices.cpu import Cpu
from treefold_workers.tasks.dispatch import open_device

REAL_GPU = pytest.param(
    "gpu", marks=[pytest.mark.gpu, pytest.mark.skipif(bool(gpu_problem()), reason=gpu_problem() or "")]
)


def _without_a_gpu(name):
    return ThreadsOnCpu() if name == "gpu" else Cpu()


@pytest.fixture(params=["cpu", "gpu-on-cpu", REAL_GPU])
def compute(request, tmp_path):
    """`compute(source, op, settings=..., **fields)` runs a job on the device under test."""
    devices = open_device if request.param == "gpu" else _without_a_gpu

    def run(source, op, settings=None, **fields):
        job = {"source": source, "op": op, "device": request.param[:3]} | fields
        return direct.run(job, tmp_path, devices, **settings or {})

    return run


@pytest.fixture
def random(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
