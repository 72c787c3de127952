"""A real worker whose GPU, a stand-in, fails."""

import numpy as np

from tests.support.paths import IMPORT_PATH
from tests.support.servers import ServiceProcess

FAILING_CUPY = """
import pathlib, sys
from tests.gpu.cupy_stand_in import CUDARuntimeError, Gpu
from treefold_workers.compute.compiler import targets

gpu, order = Gpu(), pathlib.Path(__file__).with_name("fail")
targets.ptx_kernel, alloc = gpu.ptx_kernel, gpu.module.cuda.alloc

def fail(*_):
    raise CUDARuntimeError(700)

def failing_alloc(size):
    if not order.exists():
        return alloc(size)
    if order.read_text() == "for good":
        gpu.module.cuda.alloc = gpu.module.cuda.runtime.deviceSynchronize = fail
    order.unlink()
    fail()

gpu.module.cuda.alloc = failing_alloc
cuda, RawModule = gpu.module.cuda, gpu.module.RawModule
"""


def test_only_a_fatal_error_restarts_the_worker(tmp_path):
    (tmp_path / "cupy.py").write_text(FAILING_CUPY)
    np.save(tmp_path / "x.npy", np.arange(100, dtype="float32"))
    env = {"PYTHONPATH": f"{tmp_path}:{IMPORT_PATH}"}
    with ServiceProcess(tmp_path / "service", env, root=[str(tmp_path)], workers=1) as service:
        (first,) = service.ready().workers()

        def outcome(failing):
            (tmp_path / "fail").write_text(failing)
            job = service.submit(60, source="x.npy", op="sum", device="gpu")
            return job["status"], [worker["pid"] == first["pid"] for worker in service.workers()]

        assert outcome("once") == ("failed", [True])
        assert outcome("for good") == ("succeeded", [False])
