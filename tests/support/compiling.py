"""Running expressions as kernels, on each kind of x86-64, the host and a GPU's threads."""

import platform

import numpy as np

from tests.support.oracle import is_float
from tests.support.threads_on_cpu import ThreadsOnCpu
from treefold_engine.expr.nodes import var
from treefold_workers.compute.compiler.loop import Loop
from treefold_workers.compute.compiler.targets import Target, host
from treefold_workers.compute.devices.cpu import Cpu


def devices():
    yield "host", Cpu
    yield "gpu-on-cpu", ThreadsOnCpu
    if platform.machine() == "x86_64":
        yield "x86-64", lambda: Cpu(Target(host().triple, "x86-64"))
        if "+avx2" in host().features:
            yield "x86-64-v3", lambda: Cpu(Target(host().triple, "x86-64-v3", register_bytes=32))


DEVICES = dict(devices())


def compiled(device, exprs, inputs):
    shape = next(iter(inputs.values())).shape
    results = device.allocate([expr.dtype for expr in exprs], shape)
    loop = Loop(tuple((var(name, each.dtype),) for name, each in inputs.items()), emit=tuple(exprs))
    device.launch(loop, shape, [*map(device.upload, inputs.values()), results])
    return device.download(results, shape)


def assert_same(got, wanted, text):
    assert got.dtype == wanted.dtype
    for ours, numpys in zip(
        *(((x.real, x.imag) if x.dtype.kind == "c" else (x,)) for x in (got, wanted)), strict=True
    ):
        if is_float(ours.dtype):
            ours, numpys = (
                np.where(np.isnan(x), np.nan, x.astype("float64")).view("uint64") for x in (ours, numpys)
            )
        np.testing.assert_array_equal(ours, numpys, err_msg=text)
