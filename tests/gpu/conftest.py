import importlib.util
import sys

import pytest

from tests.gpu.cupy_stand_in import Gpu
from treefold_workers.compute.devices import cuda_probe


@pytest.fixture
def gpu(monkeypatch):
    """The stand-in for CuPy, under a fresh copy of the module that calls it, which is `gpu.layer`."""
    gpu = Gpu()
    monkeypatch.setitem(sys.modules, "cupy", gpu.module)
    spec = importlib.util.spec_from_file_location("cuda", cuda_probe.__file__.replace("cuda_probe", "cuda"))
    gpu.layer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(gpu.layer)
    gpu.layer.ptx_kernel = gpu.ptx_kernel
    monkeypatch.setitem(sys.modules, "treefold_workers.compute.devices.cuda", gpu.layer)
    monkeypatch.setattr(cuda_probe, "_probe", cuda_probe._probe.__wrapped__)
    yield gpu
    gpu.layer._ptx_folder.cleanup()
