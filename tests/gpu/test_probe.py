"""Finding out whether there is a GPU, and that the stand-in speaks CuPy's own language."""

import inspect
import sys
from types import SimpleNamespace

import pytest

from tests.gpu import cupy_stand_in as stand_in
from treefold_workers.compute.compiler.targets import PTX
from treefold_workers.compute.devices import cuda_probe, gpu_count, gpu_problem


@pytest.mark.parametrize(
    ("capabilities", "count", "words"),
    [
        (["70", "120"], 2, None),
        ([], 0, "CUDA_VISIBLE_DEVICES"),
        (["90", "61"], 0, "GPU 1 has compute capability 6.1"),
    ],
)
def test_gpus_are_counted_if_the_kernels_run_on_them(gpu, capabilities, count, words):
    gpu.capabilities = capabilities
    assert gpu_count() == count
    assert words in gpu_problem() if words else gpu_problem() is None
    assert PTX.cpu == f"sm_{cuda_probe.LEAST_CAPABILITY}"


def test_no_driver(gpu):
    def fail():
        raise stand_in.CUDARuntimeError(35)

    gpu.module.cuda.runtime.getDeviceCount = fail
    assert "(status 35). Check the NVIDIA driver" in gpu_problem()


def test_no_cupy(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert 'pip install ".[gpu]"' in gpu_problem()


def test_a_broken_cupy_is_not_called_missing(gpu, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('Advice') from ImportError('no libcudart')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy")
    assert "CuPy does not load (no libcudart)" in gpu_problem()


def test_the_stand_in_has_only_names_that_cupy_has():
    cupy = pytest.importorskip("cupy", reason="CuPy is not installed", exc_type=ImportError)

    def compare(ours, real):
        for name in (name for name in vars(ours) if not name.startswith("_")):
            theirs, mine = getattr(real, name), getattr(ours, name)
            if isinstance(mine, SimpleNamespace):
                compare(mine, theirs)
            elif inspect.isclass(mine) and issubclass(mine, Exception):
                assert issubclass(theirs, MemoryError if issubclass(mine, MemoryError) else RuntimeError)

    compare(stand_in.Gpu().module, cupy)
    for ours in (stand_in.Event, stand_in.Stream, stand_in.MemoryPointer, stand_in.PinnedMemoryPointer):
        compare(ours, getattr(cupy.cuda, ours.__name__))
    for ours in (stand_in.Event, stand_in.Stream):
        theirs = inspect.signature(getattr(cupy.cuda, ours.__name__).__init__)
        assert set(inspect.signature(ours).parameters) <= set(theirs.parameters)
    assert hasattr(cupy.cuda.Device, "compute_capability") and hasattr(cupy.RawModule, "get_function")
    assert "out of memory" in str(cupy.cuda.runtime.CUDARuntimeError(2))
